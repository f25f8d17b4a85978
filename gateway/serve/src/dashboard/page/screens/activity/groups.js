// The servers, clients or tools that calls are grouped by: their colours, and their table.

import { swatch } from '../../components/chart.js';
import { segmented } from '../../components/controls.js';
import { card } from '../../components/layout.js';
import { table } from '../../components/table.js';
import { h } from '../../lib/dom.js';
import { number } from '../../lib/format.js';
import { href, param, setParams } from '../../lib/router.js';
import { filterParams } from './filters.js';
import { latency, share } from './format.js';

/** @import { Series } from '../../components/chart.js' */
/** @import { Column } from '../../components/table.js' */

const NO_SERVER = 'No server';
/** @type {Record<string, string>} */
const TITLES = { server: 'Server', client: 'Client', tool: 'Tool' };
/** @type {[string, string][]} */
const ORDERS = [
  ['', 'Most calls'],
  ['failed', 'Most failures'],
  ['p95', 'Slowest'],
];

/**
 * They are in the order of their names, so that two which overtake each other do not swap colours.
 * @param {CallSums} sums
 */
export function chartedGroups({ groups, others }) {
  const charted = groups
    .filter((group) => group.periods.length > 0)
    .map((group) => ({ group, name: group.name ?? NO_SERVER }))
    .sort((a, b) => a.name.localeCompare(b.name))
    .map((named, index) => ({ ...named, color: /** @type {NonNullable<Series['color']>} */ (index) }));
  if (others) charted.push({ group: others, name: 'Others', color: 'neutral' });
  return charted;
}

/** @param {CallSums} sums */
export function groupTable(sums) {
  const { groups, group_count } = sums;
  const title = TITLES[param('by')] ?? 'Group';
  const colors = new Map(chartedGroups(sums).map(({ group, color }) => [group, color]));

  /** @param {CallSeries} group */
  const nameCell = (group) => h('div.row', {}, swatch({ color: colors.get(group) ?? 'neutral' }), groupLink(group));
  /** @type {Column<CallSeries>[]} */
  const columns = [
    { title, fills: true, cell: nameCell },
    { title: 'Calls', isNumber: true, cell: ({ sum }) => number(sum.calls) },
    { title: 'Failed', isNumber: true, cell: ({ sum }) => [number(sum.failed), share(sum.failed, sum.calls)] },
    { title: 'Denied', isNumber: true, isOptional: true, cell: ({ sum }) => number(sum.denied) },
    { title: 'p50', isNumber: true, isOptional: true, cell: ({ sum }) => latency(sum.p50_ms) },
    { title: 'p95', isNumber: true, cell: ({ sum }) => latency(sum.p95_ms) },
  ];

  const order = segmented('Order', param('order'), ORDERS, (order) => setParams({ order }));
  const rows = table({ label: `${title}s`, columns, rows: groups, key: ({ name }) => JSON.stringify(name) });
  return h(
    'div.stack.activity-groups',
    {},
    card({ title: `${title}s`, actions: order }, rows),
    group_count > groups.length &&
      h('p.hint', {}, `These are the first ${groups.length} of ${number(group_count)}. A filter finds the others.`),
  );
}

/** @param {CallSeries} group */
function groupLink({ name }) {
  if (name === null) return h('span.cut', {}, NO_SERVER, h('span.muted', {}, ': built-ins and unknown names'));
  return h('a.cut', { href: href(['activity'], { ...filterParams(), [param('by')]: name }), title: name }, name);
}
