// Where each step of one list goes. The graph runs from the top down, in rows that fit the width.

import { endsOf, LANE_GAP, lanesOf, middleOf, pathOf, ROW_GAP } from './lines.js';

/**
 * @typedef {{ step: StepNode, width: number, height: number, inside?: Layout }} Box
 * @typedef {Box & { row: number, left: number, top: number }} PlacedBox
 * @typedef {{ from: string, to: string, isOnError: boolean }} Edge
 * @typedef {{ width: number, height: number, boxes: PlacedBox[], lines: (Edge & { path: string })[] }} Layout
 * @typedef {{ top: number, bottom: number, width: number }} Row
 */

export const STEP_HEIGHT = 54;
export const GROUP_PADDING = 14;
const STEP_WIDTH = 176;
const GAP = 14;

/**
 * @param {StepNode[]} steps
 * @param {number} maxWidth
 * @returns {Layout}
 */
export function layOut(steps, maxWidth) {
  const edges = edgesOf(steps);
  const room = maxWidth - (edges.length > 0 ? 2 * LANE_GAP : 0);
  const measured = steps.map((step) => measure(step, room));
  const { boxes, rows } = place(intoRows(measured, edges, room), edges);
  const lanes = lanesOf(edges, boxes, rows);

  // Until here, 0 is the middle.
  const limits = [...rows.flatMap(({ width }) => [-width / 2, width / 2]), ...new Set(lanes.values())];
  const left = Math.min(...limits);
  for (const box of boxes.values()) box.left -= left;

  const lines = edges.map((edge) => {
    const lane = lanes.get(edge);
    const [from, to] = endsOf(edge, boxes);
    return { ...edge, path: pathOf(from, to, rows, lane === undefined ? undefined : lane - left) };
  });
  return { width: Math.max(...limits) - left, height: rows[rows.length - 1].bottom, boxes: [...boxes.values()], lines };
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
 * Centres each row, with its boxes in the order of those that lead to them, so that few lines cross.
 * @param {Box[][]} boxRows
 * @param {Edge[]} edges
 */
function place(boxRows, edges) {
  const arriving = Map.groupBy(edges, ({ to }) => to);
  /** @type {Map<string, PlacedBox>} */
  const boxes = new Map();
  /** @type {Row[]} */
  const rows = [];
  /** @param {Box} box */
  const pull = (box) => mean((arriving.get(box.step.id) ?? []).map(({ from }) => middleOf(boxes.get(from))));

  for (const [row, members] of boxRows.entries()) {
    const top = row === 0 ? 0 : rows[row - 1].bottom + ROW_GAP;
    const width = members.reduce((sum, box) => sum + GAP + box.width, -GAP);
    rows.push({ top, bottom: top + Math.max(...members.map((box) => box.height)), width });

    let left = -width / 2;
    for (const box of members.toSorted((a, b) => pull(a) - pull(b))) {
      boxes.set(box.step.id, { ...box, row, left, top });
      left += box.width + GAP;
    }
  }
  return { boxes, rows };
}

/** @param {number[]} values */
function mean(values) {
  return values.reduce((sum, value) => sum + value, 0) / (values.length || 1);
}
