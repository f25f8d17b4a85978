// The lines between a list's steps, once those are placed.

/** @import { Edge, PlacedBox, Row } from './layout.js' */

export const ROW_GAP = 42;
export const LANE_GAP = 12;
const CORNER = 7;
const ARROW = 4;

/**
 * Where each edge that skips a row runs down beside it. Those that fan out of a step share a lane on the left, and
 * those that fan into one share a lane on the right.
 * @param {Edge[]} edges
 * @param {Map<string, PlacedBox>} boxes
 * @param {Row[]} rows
 */
export function lanesOf(edges, boxes, rows) {
  /** @param {Edge} edge */
  const passedRows = (edge) => {
    const [from, to] = endsOf(edge, boxes);
    return { first: from.row + 1, last: to.row - 1 };
  };
  const long = edges.filter((edge) => passedRows(edge).first <= passedRows(edge).last);
  const leaving = Map.groupBy(long, ({ from }) => from);
  const arriving = Map.groupBy(long, ({ to }) => to);
  /** @param {Edge} edge */
  const sideOf = ({ from, to }) => ((leaving.get(from)?.length ?? 0) > (arriving.get(to)?.length ?? 0) ? -1 : 1);

  const bundles = Map.groupBy(long, (edge) => `${edge.isOnError} ${sideOf(edge) < 0 ? edge.from : `to ${edge.to}`}`);
  const lanes = [...bundles.values()].map((members) => {
    const first = Math.min(...members.map((edge) => passedRows(edge).first));
    const last = Math.max(...members.map((edge) => passedRows(edge).last));
    const isFromLeft = members.length === 1 && middleOf(boxes.get(members[0].from)) < 0;
    return { members, first, last, side: isFromLeft ? -1 : sideOf(members[0]) };
  });

  // How far each row reaches on each side. Short lanes go inside long ones.
  const reach = { left: rows.map(({ width }) => width / 2), right: rows.map(({ width }) => width / 2) };
  /** @type {Map<Edge, number>} */
  const positions = new Map();
  for (const { members, first, last, side } of lanes.sort((a, b) => a.last - a.first - (b.last - b.first))) {
    const taken = side < 0 ? reach.left : reach.right;
    const distance = Math.max(...taken.slice(first, last + 1)) + LANE_GAP;
    taken.fill(distance, first, last + 1);
    for (const edge of members) positions.set(edge, side * distance);
  }
  return positions;
}

/**
 * Straight beside rows, with rounded corners between them, and an arrow at its end.
 * @param {PlacedBox} from
 * @param {PlacedBox} to
 * @param {Row[]} rows
 * @param {number} [lane]
 */
export function pathOf(from, to, rows, lane) {
  const start = middleOf(from);
  const end = middleOf(to);
  const below = rows[from.row].bottom;
  const turns =
    lane === undefined
      ? curve(start, end, below, to.top - ARROW)
      : turn(start, lane, below + ROW_GAP * 0.3) + turn(lane, end, to.top - ROW_GAP * 0.4);
  const arrow = `m${-ARROW} ${-ARROW}l${ARROW} ${ARROW}l${ARROW} ${-ARROW}`;
  return `M${start} ${from.top + from.height}${turns}V${to.top - 1}${arrow}`;
}

/** @type {(from: number, to: number, top: number, bottom: number) => string} */
const curve = (from, to, top, bottom) => {
  const halfway = (top + bottom) / 2;
  return `V${top}C${from} ${halfway} ${to} ${halfway} ${to} ${bottom}`;
};

/** @type {(from: number, to: number, y: number) => string} */
const turn = (from, to, y) => {
  const radius = Math.min(CORNER, Math.abs(to - from) / 2);
  const across = Math.sign(to - from) * radius;
  return `V${y - radius}q0 ${radius} ${across} ${radius}H${to - across}q${across} 0 ${across} ${radius}`;
};

/**
 * @param {Edge} edge
 * @param {Map<string, PlacedBox>} boxes
 */
export function endsOf({ from, to }, boxes) {
  return /** @type {PlacedBox[]} */ ([boxes.get(from), boxes.get(to)]);
}

/** @param {PlacedBox} [box] */
export function middleOf(box) {
  return box ? box.left + box.width / 2 : 0;
}
