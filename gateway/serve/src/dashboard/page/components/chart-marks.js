// A chart's scale and shapes. They are drawn one unit to a point and stretched, so that nothing has to be measured.

import { h } from '../lib/dom.js';

/** @typedef {{ name: string, values: (number | null)[], color: string | number }} ColoredSeries */

const HEIGHT = 100;
/** So that one failure among thousands of calls still shows. */
const THINNEST_BAR = 1;
const PIXELS_BETWEEN_LINES = 40;

/**
 * The round values at which lines cross the chart, from 0 to `top`.
 * @param {'bars' | 'lines'} kind
 * @param {ColoredSeries[]} series
 * @param {number} pixels
 */
export function scaleFor(kind, series, pixels) {
  const columns = (series[0]?.values ?? []).map((_, point) => series.map((one) => one.values[point] ?? 0));
  const heights = kind === 'bars' ? columns.map((values) => values.reduce((a, b) => a + b)) : columns.flat();
  const highest = Math.max(0, ...heights);

  const wanted = (highest || 1) / Math.max(3, Math.floor(pixels / PIXELS_BETWEEN_LINES));
  const power = 10 ** Math.floor(Math.log10(wanted));
  const round = power * ([1, 2, 5].find((factor) => factor * power >= wanted) ?? 10);
  const step = heights.every(Number.isInteger) ? Math.max(round, 1) : round;

  const steps = Math.max(1, Math.ceil(highest / step));
  const lines = Array.from({ length: steps + 1 }, (_, index) => Number((index * step).toPrecision(12)));
  return { top: steps * step, lines, isEmpty: highest === 0 };
}

/**
 * @param {'bars' | 'lines'} kind
 * @param {ColoredSeries[]} series
 * @param {{ top: number, lines: number[], points: number, current: number | null }} scale
 */
export function marks(kind, series, { top, lines, points, current }) {
  const scaled = series.map((one) => one.values.map((value) => (value === null ? null : (value / top) * HEIGHT)));
  const shapes = kind === 'bars' ? bars(scaled, points) : scaled.map((values) => line(values, current));
  const grid = lines.map((value) => `M0 ${HEIGHT - (value / top) * HEIGHT}H${points}`);
  return h(
    'svg',
    { viewBox: `0 0 ${points} ${HEIGHT}`, preserveAspectRatio: 'none', 'aria-hidden': true },
    h('path.chart-grid', { d: grid.join('') }),
    shapes.map((shape, index) => h('g', { class: `series-${series[index].color}` }, shape)),
  );
}

/**
 * @param {(number | null)[][]} series
 * @param {number} points
 */
function bars(series, points) {
  // A few bars must not fill the width.
  const width = Math.min(0.76, points * 0.06);
  const tops = Array(points).fill(HEIGHT);
  return series.map((values) => {
    const rectangles = values.map((value, point) => {
      if (!value) return '';
      const height = Math.max(value, THINNEST_BAR);
      tops[point] -= height;
      return `M${point + (1 - width) / 2} ${tops[point]}h${width}v${height}h${-width}z`;
    });
    return h('path.chart-bars', { d: rectangles.join('') });
  });
}

/**
 * A value with a gap on both sides has no line, so it gets a dot.
 * @param {(number | null)[]} values
 * @param {number | null} current
 */
function line(values, current) {
  let segments = '';
  let dots = '';
  for (const [point, value] of values.entries()) {
    if (value === null) continue;
    const place = `${point + 0.5} ${HEIGHT - value}`;
    const [continues, isContinued] = [point - 1, point + 1].map((neighbor) => typeof values[neighbor] === 'number');
    segments += `${continues ? 'L' : 'M'}${place}`;
    if (point === current || !(continues || isContinued)) dots += `M${place}h0.0001`;
  }
  return [h('path.chart-line', { d: segments }), h('path.chart-dots', { d: dots })];
}
