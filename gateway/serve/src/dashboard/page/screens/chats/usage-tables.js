// What was spent, by model and by chat, job, run or day.

import { segmented } from '../../components/controls.js';
import { card } from '../../components/layout.js';
import { table } from '../../components/table.js';
import { message } from '../../components/text.js';
import { h } from '../../lib/dom.js';
import { count, number } from '../../lib/format.js';
import { href, param, setParams } from '../../lib/router.js';
import { cost, dayNames, tokens } from './figures.js';

/** @typedef {{ key: string, name: Child, usage: Usage | null }} Row */
/** @typedef {{ title: string, rows: Row[], total: number }} Breakdown */

/** @param {UsageOverview} overview */
export function usageTables(overview) {
  const { report, counts } = overview;
  const models = report.models.map(({ model, usage }) => ({ key: model, name: model, usage }));

  const others = breakdowns(overview).filter(({ rows }) => rows.length > 0);
  const nameOf = (/** @type {Breakdown} */ { title }) => title.toLowerCase();
  const shown = others.find((other) => nameOf(other) === param('by')) ?? others[0];
  /** @type {[string, string][]} */
  const choices = others.map((other) => [nameOf(other), other.title]);
  return [
    tableCard({ title: 'Model', rows: models, total: counts.models }),
    tableCard(
      shown,
      segmented('Add up by', nameOf(shown), choices, (by) => setParams({ by })),
    ),
  ];
}

/**
 * @param {UsageOverview} overview
 * @returns {Breakdown[]}
 */
function breakdowns({ report, counts, stored_runs }) {
  const chats = report.chats.map(({ id, title, usage }) => {
    const name =
      title === null ? h('span.muted', {}, `Deleted chat ${id}`) : link(['chats', id], title || `Chat ${id}`);
    return { key: id, name, usage };
  });
  const jobs = report.jobs.map(({ name, runs, usage }) => {
    return { key: name, name: [link(['runs', 'jobs', name], name), aside(count(runs, 'run'))], usage };
  });
  const runs = report.runs.map(({ id, title, usage }) => {
    return { key: id, name: [stored_runs.includes(id) ? link(['runs', id], title || id) : title, aside(id)], usage };
  });
  const spentDays = report.days.filter((day) => day.models.length > 0).reverse();
  const days = spentDays.map(({ date, usage }) => ({ key: date, name: dayNames(date).title, usage }));
  return [
    { title: 'Chat', rows: chats, total: counts.chats },
    { title: 'Job', rows: jobs, total: counts.jobs },
    { title: 'Run', rows: runs, total: counts.runs },
    { title: 'Day', rows: days, total: days.length },
  ];
}

/**
 * @param {Breakdown} breakdown
 * @param {Child} [actions]
 */
function tableCard({ title, rows, total }, actions) {
  const label = `By ${title.toLowerCase()}`;
  const figures = table({
    label,
    rows,
    key: (row) => row.key,
    columns: [
      { title, fills: true, cell: (row) => row.name },
      { title: 'Input', isNumber: true, isOptional: true, cell: (row) => tokens(row.usage, 'input') },
      { title: 'Cached', isNumber: true, isOptional: true, cell: (row) => tokens(row.usage, 'cached') },
      { title: 'Output', isNumber: true, isOptional: true, cell: (row) => tokens(row.usage, 'output') },
      { title: 'Tokens', isNumber: true, cell: (row) => tokens(row.usage, 'total') },
      { title: 'Cost', isNumber: true, cell: (row) => cost(row.usage) },
    ],
  });
  const rest = `These are the largest ${rows.length} of ${number(total)}. \`clotho usage --json\` lists them all.`;
  return h(
    'div.usage-table',
    {},
    card({ title: label, actions }, figures),
    total > rows.length && h('p.hint', {}, message(rest)),
  );
}

/**
 * @param {string[]} path
 * @param {string} text
 */
function link(path, text) {
  return h('a', { href: href(path) }, h('strong', {}, text));
}

/** @param {string} text */
function aside(text) {
  return h('span.muted', {}, ` · ${text}`);
}
