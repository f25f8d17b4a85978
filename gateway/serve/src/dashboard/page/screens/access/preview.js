// The card that shows what a form's edits would do to each tool.

import { searchInput, segmented } from '../../components/controls.js';
import { empty, waiting } from '../../components/feedback.js';
import { card, toolbar } from '../../components/layout.js';
import { table } from '../../components/table.js';
import { message } from '../../components/text.js';
import { h } from '../../lib/dom.js';
import { count, number } from '../../lib/format.js';
import { href, param, setParams } from '../../lib/router.js';

/** @import { Column } from '../../components/table.js' */

/**
 * Its filters are `q` and `show` in the address.
 * @template {{ name: string }} Row
 * @param {object} preview
 * @param {[value: string, label: string, tools: number][]} preview.groups
 * @param {Column<Row>} preview.outcome
 * @param {(row: Row) => Child[]} preview.details Lines below the tool's name.
 * @param {PreviewRows<Row>} preview.tools
 * @param {(row: Row) => boolean} preview.isChanged
 * @param {string[]} preview.missing
 * @param {string} preview.whenEmpty What to do next, if there are no tools at all.
 * @param {Child} [preview.note]
 * @param {boolean} preview.isStale
 */
export function previewCard({ groups, outcome, details, tools, isChanged, missing, whenEmpty, note, isStale }) {
  /** @type {[string, string][]} */
  const counted = groups.map(([value, label, tools]) => [value, `${label} ${number(tools)}`]);
  const filters = toolbar(
    segmented('Show', param('show'), [['', 'All'], ...counted], (show) => setParams({ show })),
    searchInput('Filter tools', param('q'), (q) => setParams({ q })),
  );

  const list = table({
    label: 'Preview',
    columns: [
      { title: 'Tool', cell: (row) => toolCell(row.name, details(row)), fills: true },
      { ...outcome, isNumber: true },
    ],
    rows: tools.rows,
    key: (row) => row.name,
    isSelected: isChanged,
  });
  const nothing = groups.some(([, , tools]) => tools > 0)
    ? empty('search', 'No tool matches', 'Clear the filter, or show all.')
    : empty('tools', 'No tools', whenEmpty);

  return h(
    'div.access-preview',
    {},
    card(
      { title: 'Preview', actions: isStale && waiting('Updating…') },
      filters,
      tools.rows.length > 0 ? list : nothing,
      tools.omitted > 0 && h('p.hint', {}, `And ${count(tools.omitted, 'more tool')}. Filter by name to find one.`),
      note && h('p.hint', {}, note),
      missing.length > 0 && missingServers(missing),
    ),
  );
}

/**
 * @param {string} name
 * @param {Child[]} details
 */
function toolCell(name, details) {
  const link = h('a.mono', { href: href(['tools', name]), title: name }, name);
  return [link, details.map((detail) => h('p.hint', {}, detail))];
}

/** @param {string[]} problems */
function missingServers(problems) {
  const summary = h('summary', {}, `The tools of ${count(problems.length, 'server')} may be missing here`);
  const lines = problems.map((problem) => h('p', {}, message(problem)));
  return h('details.hint', {}, summary, lines);
}
