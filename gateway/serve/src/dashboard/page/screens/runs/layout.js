// Where each step of one list goes, and the lines between them. It runs from the top down, in rows that fit the width.

/**
 * @typedef {{ step: StepNode, width: number, height: number, inside?: Layout }} Box
 * @typedef {Box & { left: number, top: number }} PlacedBox
 * @typedef {{ from: string, to: string, isOnError: boolean }} Edge
 * @typedef {{ width: number, height: number, boxes: PlacedBox[], lines: (Edge & { path: string })[] }} Layout
 * @typedef {{ key: string, width: number, x: number }} Slot A box, or a lane where lines pass a row. `x` is its middle.
 */

export const STEP_HEIGHT = 54;
export const GROUP_PADDING = 14;
const STEP_WIDTH = 196;
const LANE_WIDTH = 2;
const GAP = 14;
const ROW_GAP = 38;
const ARROW = 4;

/**
 * @param {StepNode[]} steps
 * @param {number} maxWidth
 * @returns {Layout}
 */
export function layOut(steps, maxWidth) {
  const edges = edgesOf(steps);
  const room = maxWidth - (edges.length > 0 ? 2 * (LANE_WIDTH + GAP) : 0);
  const boxes = steps.map((step) => measure(step, room));
  const rows = intoRows(boxes, edges, room);
  const routes = routesOf(edges, rows);
  const slots = placeSlots(rows, routes, maxWidth);

  const all = slots.flatMap((row) => [...row.values()]);
  const left = Math.min(...all.map((slot) => slot.x - slot.width / 2));
  const right = Math.max(...all.map((slot) => slot.x + slot.width / 2));
  /** @type {(row: number, key: string) => number} */
  const middle = (row, key) => Math.round((slots[row].get(key)?.x ?? 0) - left);

  const tops = [0];
  for (const [index, row] of rows.entries())
    tops.push(tops[index] + Math.max(...row.map((box) => box.height)) + ROW_GAP);

  const placed = rows.flatMap((row, index) =>
    row.map((box) => ({ ...box, left: middle(index, box.step.id) - box.width / 2, top: tops[index] })),
  );
  const lines = routes.map(({ edge, firstRow, keys }) => {
    const height = rows[firstRow].find((box) => box.step.id === edge.from)?.height ?? 0;
    const points = keys.map((key, index) => ({ x: middle(firstRow + index, key), top: tops[firstRow + index] }));
    return { ...edge, path: pathThrough(points, height) };
  });
  placed.sort((a, b) => a.top - b.top || a.left - b.left);
  return { width: Math.ceil(right - left), height: tops[rows.length] - ROW_GAP, boxes: placed, lines };
}

/**
 * @param {StepNode} step
 * @param {number} maxWidth
 * @returns {Box}
 */
function measure(step, maxWidth) {
  if (step.steps.length === 0) return { step, width: STEP_WIDTH, height: STEP_HEIGHT };

  const inside = layOut(step.steps, maxWidth - 2 * GROUP_PADDING);
  return { step, inside, width: inside.width + 2 * GROUP_PADDING, height: STEP_HEIGHT + inside.height + GROUP_PADDING };
}

/**
 * A handler that also depends on its step gets one line.
 * @param {StepNode[]} steps
 * @returns {Edge[]}
 */
function edgesOf(steps) {
  const byId = new Map(steps.map((step) => [step.id, step]));
  const edges = steps.flatMap(({ id, depends_on, on_error }) => [
    ...[...new Set(depends_on)]
      .filter((other) => byId.get(other)?.on_error !== id)
      .map((from) => ({ from, to: id, isOnError: false })),
    ...(on_error ? [{ from: id, to: on_error, isOnError: true }] : []),
  ]);
  return edges.filter(({ from, to }) => byId.has(from) && byId.has(to));
}

/**
 * Each step goes below all that it waits for. Steps that are ready together share as few rows as the width allows.
 * @param {Box[]} boxes
 * @param {Edge[]} edges
 * @param {number} maxWidth
 */
function intoRows(boxes, edges, maxWidth) {
  const waiting = new Map(boxes.map((box) => [box.step.id, box]));
  /** @type {Box[][]} */
  const rows = [];
  while (waiting.size > 0) {
    const blocked = new Set(edges.filter(({ from }) => waiting.has(from)).map(({ to }) => to));
    const ready = [...waiting.values()].filter((box) => !blocked.has(box.step.id));

    let used = Number.POSITIVE_INFINITY;
    // Only a damaged record has a cycle.
    for (const box of ready.length > 0 ? ready : [...waiting.values()]) {
      if (used + box.width > maxWidth) {
        rows.push([]);
        used = 0;
      }
      rows[rows.length - 1].push(box);
      used += box.width + GAP;
      waiting.delete(box.step.id);
    }
  }
  return rows;
}

/**
 * The slot that each edge takes in each row that it spans. Edges that fan out of a step, or into one, share a lane.
 * @param {Edge[]} edges
 * @param {Box[][]} rows
 */
function routesOf(edges, rows) {
  const rowOf = new Map(rows.flatMap((row, index) => row.map((box) => [box.step.id, index])));
  const leaving = Map.groupBy(edges, ({ from }) => from);
  const arriving = Map.groupBy(edges, ({ to }) => to);

  return edges.flatMap((edge) => {
    const firstRow = rowOf.get(edge.from) ?? 0;
    const passed = (rowOf.get(edge.to) ?? 0) - firstRow - 1;
    if (passed < 0) return [];

    const fansOut = (leaving.get(edge.from)?.length ?? 0) >= (arriving.get(edge.to)?.length ?? 0);
    const lane = `${edge.isOnError} ${fansOut ? `from ${edge.from}` : `to ${edge.to}`}`;
    return [{ edge, firstRow, keys: [edge.from, ...Array.from({ length: passed }, () => lane), edge.to] }];
  });
}

/**
 * Each slot goes as near as it can to the middle of those that lead to it.
 * @param {Box[][]} rows
 * @param {ReturnType<typeof routesOf>} routes
 * @param {number} maxWidth
 */
function placeSlots(rows, routes, maxWidth) {
  /** @type {Map<string, Slot>[]} */
  const placed = [];
  for (const [index, row] of rows.entries()) {
    const widths = new Map(row.map((box) => [box.step.id, box.width]));
    const arrivals = routes.filter(({ firstRow, keys }) => index > firstRow && index < firstRow + keys.length);
    const bySlot = Map.groupBy(arrivals, ({ firstRow, keys }) => keys[index - firstRow]);

    const slots = [...new Set([...widths.keys(), ...bySlot.keys()])].map((key) => {
      const above = (bySlot.get(key) ?? []).map(({ firstRow, keys }) => keys[index - firstRow - 1]);
      const x = mean(above.map((other) => placed[index - 1].get(other)?.x ?? 0));
      return { key, width: widths.get(key) ?? LANE_WIDTH, x };
    });
    placed.push(new Map(spread(slots, maxWidth).map((slot) => [slot.key, slot])));
  }
  return placed;
}

/**
 * Moves slots apart, and keeps them within the width around 0 if they fit.
 * @param {Slot[]} wanted
 * @param {number} maxWidth
 */
function spread(wanted, maxWidth) {
  const slots = wanted.toSorted((a, b) => a.x - b.x).map((slot) => ({ ...slot }));
  /** @param {number} edge */
  const pushRight = (edge) => {
    let free = edge;
    for (const slot of slots) {
      slot.x = Math.max(slot.x, free + slot.width / 2);
      free = slot.x + slot.width / 2 + GAP;
    }
  };

  pushRight(Number.NEGATIVE_INFINITY);
  const drift = mean(slots.map((slot) => slot.x)) - mean(wanted.map((slot) => slot.x));
  let free = maxWidth / 2;
  for (const slot of slots.toReversed()) {
    slot.x = Math.min(slot.x - drift, free - slot.width / 2);
    free = slot.x - slot.width / 2 - GAP;
  }
  pushRight(-maxWidth / 2);
  return slots;
}

/**
 * Straight through each row, curved between rows, and with an arrow at its end.
 * @param {{ x: number, top: number }[]} points
 * @param {number} firstHeight
 */
function pathThrough([first, ...rest], firstHeight) {
  let path = `M${first.x} ${first.top + firstHeight}`;
  let x = first.x;
  for (const point of rest) {
    const end = point.top - ARROW - 2;
    const halfway = point.top - ROW_GAP / 2 - ARROW / 2;
    path += `V${point.top - ROW_GAP}C${x} ${halfway} ${point.x} ${halfway} ${point.x} ${end}`;
    x = point.x;
  }
  return `${path}v${ARROW + 1}m${-ARROW} ${-ARROW}l${ARROW} ${ARROW}l${ARROW} ${-ARROW}`;
}

/** @param {number[]} values */
function mean(values) {
  return values.reduce((sum, value) => sum + value, 0) / (values.length || 1);
}
