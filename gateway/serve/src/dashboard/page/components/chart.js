// A chart of stacked bars or of lines, with its legend and its values as a table.

import { h } from '../lib/dom.js';
import { number } from '../lib/format.js';
import { local } from '../lib/view.js';
import { marks, scaleFor } from './chart-marks.js';
import { button } from './controls.js';
import { table } from './table.js';

/** @import { ColoredSeries } from './chart-marks.js' */

/**
 * @typedef {object} Series
 * @property {string} name
 * @property {(number | null)[]} values One for each point. `null` is a gap.
 * @property {0 | 1 | 2 | 3 | 4 | 'bad' | 'warning' | 'neutral'} [color] By default, that of its position.
 */

/**
 * @typedef {object} Chart
 * @property {string} label No other chart in the view has it.
 * @property {'bars' | 'lines'} kind
 * @property {{ label: string, title?: string }[]} points From left to right: the axis has `label`, and values `title`.
 * @property {Series[]} series Five colours can be told apart.
 * @property {(value: number) => string} [format]
 * @property {(value: number) => string} [formatAxis] By default, `format`.
 * @property {number[]} [ticks] The points that are labelled; by default, up to six.
 * @property {number} [height] In pixels.
 * @property {string} [emptyText] Shown when there is nothing to draw.
 * @property {{ hint: string, run: (point: number) => void }} [select] What a click or Enter on a point does.
 */

/** @typedef {{ point: number | null, showsTable: boolean }} ChartState */

const COLORS = 5;
const MAX_TICKS = 6;

/** @param {Chart} options */
export function chart(options) {
  const state = local(`chart ${options.label}`, () => /** @type {ChartState} */ ({ point: null, showsTable: false }));
  const series = options.series.map((one, index) => ({ ...one, color: one.color ?? index % COLORS }));
  const keys = series.map((one) =>
    h('li', { key: one.name }, swatch(one), h('span.cut', { title: one.name }, one.name)),
  );

  const toggleTable = () => {
    state.showsTable = !state.showsTable;
  };
  const toggle = button(state.showsTable ? 'Hide table' : 'Show table', toggleTable, { kind: 'quiet', isSmall: true });
  return h(
    'figure.chart',
    { 'aria-label': options.label },
    options.points.length > 0 && drawing(options, series, state),
    h('div.chart-footer', {}, h('ul.chart-legend', {}, keys), toggle),
    state.showsTable && valueTable(options),
  );
}

/** @param {{ color: string | number }} series */
export function swatch({ color }) {
  return h('span.chart-swatch', { class: `series-${color}` });
}

/**
 * @param {Chart} options
 * @param {ColoredSeries[]} series
 * @param {ChartState} state
 */
function drawing(options, series, state) {
  const { kind, points, height = 160, formatAxis = options.format ?? number } = options;
  const { top, lines, isEmpty } = scaleFor(kind, series, height);
  const point = state.point === null ? null : Math.min(state.point, points.length - 1);
  const width = 100 / points.length;

  const stride = Math.ceil(points.length / MAX_TICKS);
  const ticks = options.ticks ?? [...points.keys()].filter((index) => (points.length - 1 - index) % stride === 0);
  const xLabels = ticks.map((index) =>
    h('span', { style: { left: `${(index + 0.5) * width}%` } }, points[index].label),
  );
  const yLabels = lines.map((value) => h('span', {}, h('span', {}, isEmpty && value > 0 ? '' : formatAxis(value))));

  const plot = h(
    'div.chart-plot',
    { ...interaction(options, state), class: options.select && 'selectable' },
    point !== null && h('div.chart-cursor', { style: { left: `${point * width}%`, width: `${width}%` } }),
    marks(kind, series, { top, lines, points: points.length, current: point }),
    isEmpty && h('p.chart-empty.hint', {}, options.emptyText ?? 'Nothing in this range'),
    point !== null && tooltip(options, series, point),
  );
  return h(
    'div.chart-drawing',
    { style: { '--height': `${height}px` } },
    h('div.chart-y', { 'aria-hidden': true }, yLabels),
    plot,
    h('div.chart-x', { 'aria-hidden': true }, xLabels),
  );
}

/**
 * As a slider, it is one stop for Tab, and a screen reader says each point's values.
 * @param {Chart} options
 * @param {ChartState} state
 * @returns {Props}
 */
function interaction(options, state) {
  const last = options.points.length - 1;
  const current = () => Math.min(state.point ?? last, last);
  /** @param {number | null} point */
  const moveTo = (point) => {
    state.point = point === null ? null : Math.max(0, Math.min(point, last));
  };
  /** @param {MouseEvent} event */
  const follow = (event) => {
    const { left, width } = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
    moveTo(Math.floor(((event.clientX - left) / width) * (last + 1)));
  };
  /** @type {Record<string, () => void>} */
  const keys = {
    ArrowLeft: () => moveTo(current() - 1),
    ArrowRight: () => moveTo(current() + 1),
    Home: () => moveTo(0),
    End: () => moveTo(last),
    Escape: () => moveTo(null),
    Enter: () => options.select?.run(current()),
  };

  const values = options.series.map((one) => `${one.name} ${valueText(options, one.values[current()])}`);
  return {
    role: 'slider',
    tabindex: 0,
    'aria-label': options.label,
    'aria-valuemin': 0,
    'aria-valuemax': last,
    'aria-valuenow': current(),
    'aria-valuetext': `${titleOf(options, current())}: ${values.join(', ')}`,
    onpointermove: follow,
    onpointerdown: follow,
    // A finger leaves as soon as it lifts, and has no other way to read a value.
    onpointerleave: (event) => event.pointerType !== 'touch' && moveTo(null),
    onclick: (event) => /** @type {PointerEvent} */ (event).pointerType !== 'touch' && keys.Enter(),
    onfocus: () => moveTo(current()),
    onblur: () => moveTo(null),
    onkeydown: (event) => {
      if (!Object.hasOwn(keys, event.key) || event.altKey || event.metaKey) return;
      event.preventDefault();
      keys[event.key]();
    },
  };
}

/**
 * @param {Chart} options
 * @param {ColoredSeries[]} series
 * @param {number} point
 */
function tooltip(options, series, point) {
  const rows = series.map((one) =>
    h('div', {}, swatch(one), h('span.cut', {}, one.name), h('strong', {}, valueText(options, one.values[point]))),
  );
  // It is on the side that has more room.
  const count = options.points.length;
  const [side, covered] = point < count / 2 ? ['left', point + 1] : ['right', count - point];
  return h(
    'div.chart-tooltip',
    { style: { [side]: `min(${(covered / count) * 100}% + 8px, 100% - var(--width))` } },
    h('p.muted', {}, titleOf(options, point)),
    rows,
    options.select && h('p.hint', {}, options.select.hint),
  );
}

/** @param {Chart} options */
function valueTable(options) {
  const columns = options.series.map((one) => ({
    title: one.name,
    isNumber: true,
    cell: (/** @type {number} */ point) => valueText(options, one.values[point]),
  }));
  return table({
    label: options.label,
    columns: [{ title: 'When', cell: (point) => titleOf(options, point) }, ...columns],
    rows: [...options.points.keys()].filter((point) => options.series.some((one) => one.values[point])),
    key: String,
  });
}

/**
 * @param {Chart} options
 * @param {number} point
 */
function titleOf({ points }, point) {
  return points[point].title ?? points[point].label;
}

/**
 * @param {Chart} options
 * @param {number | null | undefined} value
 */
function valueText({ format = number }, value) {
  return typeof value === 'number' ? format(value) : '–';
}
