// The list of runs, which is also a job's history.

import { button, searchInput, select } from '../../components/controls.js';
import { empty, loaded } from '../../components/feedback.js';
import { toolbar } from '../../components/layout.js';
import { pager, table } from '../../components/table.js';
import { badge, state, time } from '../../components/text.js';
import { h } from '../../lib/dom.js';
import { compact } from '../../lib/format.js';
import { query } from '../../lib/query.js';
import { href, param, setParams } from '../../lib/router.js';
import { lookOf, runState, runTook } from './states.js';

/** @import { Column } from '../../components/table.js' */

const PAGE_SIZE = 50;
/** @type {RunState[]} */
const STATES = ['running', 'completed', 'failed', 'cancelled', 'interrupted'];

export function runList() {
  const text = param('q');
  const status = STATES.find((known) => known === param('state'));
  const states = STATES.map((known) => /** @type {[string, string]} */ ([known, lookOf(known).label]));
  const filters = toolbar(
    searchInput('Search by name or id', text, (q) => setParams({ q, offset: null })),
    select(status ?? '', [['', 'Any state'], ...states], (state) => setParams({ state, offset: null }), {
      'aria-label': 'State',
    }),
  );

  const clear = button('Clear the filters', () => setParams({ q: null, state: null, offset: null }));
  const none =
    text || status
      ? empty('search', 'No run matches', 'Try another name or state.', clear)
      : empty('runs', 'No runs yet', 'Start one with `clotho flow FILE` or `clotho goal TEXT`.');
  return [filters, runTable({ text, status }, none)];
}

/**
 * @param {{ text?: string, status?: RunState, job?: string }} filter
 * @param {Child} none What is shown if no run matches.
 */
export function runTable(filter, none) {
  const offset = /^\d{1,9}$/.test(param('offset')) ? Number(param('offset')) : 0;
  // A run whose process is killed ends with no change to its file, which only the clock shows.
  const found = query('runs/find', { ...filter, offset, limit: PAGE_SIZE }, ['runs', 'clock'], `of ${filter.job}`);
  return loaded(found, ({ runs, total }) => {
    if (total === 0) return none;
    if (runs.length === 0) {
      const first = button('Go to the first page', () => setParams({ offset: null }));
      return empty('runs', 'No runs on this page', 'The list is shorter than that.', first);
    }
    return [
      table({ label: 'Runs', columns: columns(!filter.job), rows: runs, key: (run) => run.id, href: addressOf }),
      pager({ offset, size: PAGE_SIZE, total }, (next) => setParams({ offset: next || null })),
    ];
  });
}

/**
 * @param {boolean} namesWorkflow
 * @returns {Column<RunRow>[]}
 */
function columns(namesWorkflow) {
  /** @type {Column<RunRow>[]} */
  const names = [
    { title: 'Workflow', cell: workflowCell },
    { title: 'Run', isOptional: true, cell: (run) => h('span.mono.muted', {}, run.id) },
  ];
  /** @type {Column<RunRow>} */
  const id = { title: 'Run', cell: (run) => h('a.mono', { href: addressOf(run) }, run.id) };
  return [
    ...(namesWorkflow ? names : [id]),
    { title: 'State', cell: stateCell },
    { title: 'Detail', fills: true, isOptional: true, cell: errorCell },
    { title: 'Took', isNumber: true, isOptional: true, cell: runTook },
    { title: 'Tokens', isNumber: true, isOptional: true, cell: (run) => run.tokens > 0 && compact(run.tokens) },
    { title: 'Started', isNumber: true, cell: (run) => h('span.muted', {}, time(run.started)) },
  ];
}

/** @param {RunRow} run */
function workflowCell(run) {
  const name = h('a.cut', { href: addressOf(run) }, h('strong', {}, run.workflow || run.id));
  return h('div.row', {}, name, run.job && badge('neutral', run.job === run.workflow ? 'Job' : `Job ${run.job}`));
}

/** @param {RunRow} run */
function stateCell({ status, undelivered }) {
  if (!status) return state('bad', 'Unreadable');
  return undelivered ? state('warning', 'Delivery problem') : runState(status);
}

/** @param {RunRow} run */
function errorCell({ error, undelivered }) {
  const text = error ?? undelivered;
  return text && h('span.muted', { title: text }, text);
}

/** @param {RunRow} run */
function addressOf(run) {
  return href(['runs', run.id]);
}
