// What was spent in a period: the totals, and charts by day.

import { chart } from '../../components/chart.js';
import { button, segmented } from '../../components/controls.js';
import { empty, loaded, notice, waiting } from '../../components/feedback.js';
import { card, stats, toolbar } from '../../components/layout.js';
import { message } from '../../components/text.js';
import { h } from '../../lib/dom.js';
import { compact, number, TIME_ZONE } from '../../lib/format.js';
import { query } from '../../lib/query.js';
import { param, setParams } from '../../lib/router.js';
import { cost, dayNames, dollars, leftOutOfCost, roundDollars, tokens } from './figures.js';
import { usageTables } from './usage-tables.js';

/** @type {[string, string][]} */
const PERIODS = [
  ['1d', 'Today'],
  ['7d', '7 days'],
  ['30d', '30 days'],
  ['90d', '90 days'],
  ['all', 'All time'],
];

export function usageView() {
  const since = param('since') || '30d';
  const reply = query('usage/overview', { since, time_zone: TIME_ZONE }, ['chats'], 'usage');
  const periods = segmented('Period', since, PERIODS, (period) => setParams({ since: period }));
  return [
    toolbar(
      periods,
      reply.data && h('span.hint', {}, describePeriod(reply.data)),
      reply.data && reply.isStale && waiting('Adding up…'),
    ),
    loaded(reply, (overview) => [
      overview.report.problems.length > 0 &&
        notice('warning', `Not counted: ${overview.report.problems.slice(0, 3).join('\n')}`),
      overview.counts.models > 0 ? spending(overview) : nothing(since),
    ]),
  ];
}

/** @param {UsageOverview} overview */
function describePeriod({ report, time_zone, has_earlier_days }) {
  const first = dayNames(report.days[0].date).title;
  const period = has_earlier_days ? `The totals have it all, and the days begin on ${first}` : `Since ${first}`;
  return time_zone ? `${period} (${time_zone})` : period;
}

/** @param {string} since */
function nothing(since) {
  const nextStep = 'Tokens are counted when a chat, a workflow or a job asks a model. Run `clotho` to start a chat.';
  if (since === 'all') return empty('activity', 'No usage yet', nextStep);
  return empty(
    'activity',
    'No usage in this period',
    nextStep,
    button('Show all time', () => setParams({ since: 'all' })),
  );
}

/** @param {UsageOverview} overview */
function spending(overview) {
  const { total } = overview.report;
  const leftOut = total?.cost !== undefined && leftOutOfCost(total);
  return [
    stats([
      { label: 'Cost', value: cost(total), detail: leftOut && `Plus ${leftOut}` },
      { label: 'Input tokens', value: tokens(total, 'input', headline) },
      { label: 'Cached input', value: tokens(total, 'cached', headline) },
      { label: 'Output tokens', value: tokens(total, 'output', headline) },
    ]),
    overview.unpriced_models.length > 0 && howToPrice(overview),
    !total && notice('info', 'The provider did not report how many tokens these requests used.'),
    total &&
      h(
        'div',
        { class: total.cost !== undefined && 'columns' },
        tokenChart(overview),
        total.cost !== undefined && costChart(overview),
      ),
    usageTables(overview),
  ];
}

/** @param {number} value */
function headline(value) {
  return value < 10_000_000 ? number(value) : compact(value);
}

/** @param {UsageOverview} overview */
function howToPrice({ unpriced_models, profiles }) {
  return notice('info', [
    `Tokens were spent without a price on ${unpriced_models.join(', ')}. `,
    message('Add one to the profile, in dollars for a million tokens: `"price": { "input": 3, "output": 15 }` in '),
    h('code', {}, profiles),
    '. Earlier turns stay without a cost.',
  ]);
}

/** @param {UsageOverview} overview */
function tokenChart(overview) {
  const bars = byDay('Tokens by day', overview, (usage) => usage.input + usage.output);
  return card({ title: bars.label }, chart({ ...bars, format: number, formatAxis: compact }));
}

/** @param {UsageOverview} overview */
function costChart(overview) {
  const bars = byDay('Cost by day', overview, (usage) => usage.cost);
  const { total } = overview.report;
  const isPartial = total && leftOutOfCost(total);
  return card(
    { title: bars.label, actions: isPartial && h('span.hint', {}, 'Only what has a known cost') },
    chart({ ...bars, format: dollars, formatAxis: roundDollars, emptyText: 'No cost in this period' }),
  );
}

/**
 * A model has the same colour in each chart.
 * @param {string} label
 * @param {UsageOverview} overview
 * @param {(usage: Usage) => number | undefined} measure
 * @returns {Parameters<typeof chart>[0]}
 */
function byDay(label, { report, series }, measure) {
  const all = series.map((name, index) => ({
    name,
    color: /** @type {0 | 1 | 2 | 3 | 4} */ (index),
    values: report.days.map((day) => {
      const usage = day.models.find((row) => row.model === name)?.usage;
      return (usage && measure(usage)) ?? null;
    }),
  }));
  const known = all.filter(({ values }) => values.some((value) => value !== null));
  return { label, kind: 'bars', points: report.days.map((day) => dayNames(day.date)), series: known };
}
