// Calls, failures and latency over time: in all, or by server, client or tool.

import { chart } from '../../components/chart.js';
import { segmented } from '../../components/controls.js';
import { card } from '../../components/layout.js';
import { h } from '../../lib/dom.js';
import { compact } from '../../lib/format.js';
import { param, setParams } from '../../lib/router.js';
import { latency } from './format.js';
import { chartedGroups, groupTable } from './groups.js';
import { timeAxis } from './time-axis.js';

/** @import { Chart, Series } from '../../components/chart.js' */

/** @type {[string, string][]} */
const GROUPINGS = [
  ['', 'Overall'],
  ['server', 'By server'],
  ['client', 'By client'],
  ['tool', 'By tool'],
];
/** @type {[string, string][]} */
const PERCENTILES = [
  ['p50', 'p50'],
  ['p95', 'p95'],
];

/** @param {CallSums} sums */
export function charts(sums) {
  const grouping = segmented('Group', param('by'), GROUPINGS, (by) => setParams({ by }));
  return [grouping, sums.groups.length > 0 ? byGroup(sums) : overall(sums)];
}

/**
 * @param {CallSums} sums
 * @param {number} [height]
 */
export function outcomeChart(sums, height) {
  const { total } = sums;
  /** @type {Series[]} */
  const series = [
    { name: 'OK', color: 0, values: valuesOf(total, 'ok') },
    { name: 'Cancelled', color: 'neutral', values: valuesOf(total, 'cancelled') },
    { name: 'Denied', color: 'warning', values: valuesOf(total, 'denied') },
    { name: 'Failed', color: 'bad', values: valuesOf(total, 'failed') },
  ];
  const isSmall = height !== undefined;
  return card({ title: !isSmall && 'Calls' }, bars(sums, { label: 'Calls over time', series, height }));
}

/** @param {CallSums} sums */
function overall(sums) {
  const { total } = sums;
  const percentiles = [
    { name: 'p50', values: valuesOf(total, 'p50_ms') },
    { name: 'p95', values: valuesOf(total, 'p95_ms') },
  ];
  return [
    outcomeChart(sums),
    h(
      'div.columns',
      {},
      failures(sums, [{ name: 'Failed', color: 'bad', values: valuesOf(total, 'failed') }]),
      latencies(sums, percentiles),
    ),
  ];
}

/** @param {CallSums} sums */
function byGroup(sums) {
  const groups = chartedGroups(sums);
  /** @param {keyof CallSum} measure */
  const seriesOf = (measure) =>
    groups.map(({ name, color, group }) => ({ name, color, values: valuesOf(group, measure) }));

  const percentile = param('latency') === 'p50' ? 'p50' : 'p95';
  const choice = segmented('Percentile', percentile, PERCENTILES, (latency) => setParams({ latency }));
  return [
    card({ title: 'Calls' }, bars(sums, { label: 'Calls over time', series: seriesOf('calls') })),
    h('div.columns', {}, failures(sums, seriesOf('failed')), latencies(sums, seriesOf(`${percentile}_ms`), choice)),
    groupTable(sums),
  ];
}

/**
 * @param {CallSums} sums
 * @param {Series[]} series
 */
function failures(sums, series) {
  return card({ title: 'Failures' }, bars(sums, { label: 'Failures over time', series, emptyText: 'No call failed' }));
}

/**
 * @param {CallSums} sums
 * @param {Series[]} series
 * @param {Child} [actions]
 */
function latencies(sums, series, actions) {
  const options = { label: 'Latency over time', series, format: latency, emptyText: 'No call ran' };
  return card({ title: 'Latency', actions }, chart({ kind: 'lines', ...timeAxis(sums), ...options }));
}

/**
 * @param {CallSums} sums
 * @param {Pick<Chart, 'label' | 'series' | 'height' | 'emptyText'>} options
 */
function bars(sums, options) {
  return chart({ kind: 'bars', formatAxis: compact, ...timeAxis(sums), ...options });
}

/**
 * @param {CallSeries} series
 * @param {keyof CallSum} measure
 */
function valuesOf({ periods }, measure) {
  return periods.map((period) => period[measure]);
}
