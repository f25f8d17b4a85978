// The list of tools, with its search.

import { button, searchInput, select } from '../../components/controls.js';
import { empty, loaded, notice } from '../../components/feedback.js';
import { page, toolbar } from '../../components/layout.js';
import { pager, table } from '../../components/table.js';
import { message } from '../../components/text.js';
import { h } from '../../lib/dom.js';
import { count, number } from '../../lib/format.js';
import { query } from '../../lib/query.js';
import { href, param, setParams } from '../../lib/router.js';
import { ruleBadge, ruleSource } from './rules.js';

/** @import { Column } from '../../components/table.js' */

const BUILT_IN = 'built-in';

/** @type {Column<ToolRow>[]} */
const COLUMNS = [
  { title: 'Tool', cell: (tool) => h('a.mono', { href: addressOf(tool), title: tool.name }, tool.name) },
  { title: 'Description', fills: true, isOptional: true, cell: (tool) => h('span.muted', {}, tool.summary) },
  { title: 'Server', isOptional: true, cell: serverLink },
  { title: 'Rule', cell: ruleCell },
  { title: 'Tokens', isNumber: true, cell: (tool) => costCell(tool.cost) },
];

export function toolList() {
  const offset = Math.max(Number.parseInt(param('offset').slice(0, 9), 10) || 0, 0);
  const params = { query: param('q'), server: param('server') || null, offset };
  const found = query('tools/page', params, ['servers', 'config'], 'list');

  return page(
    { title: 'Tools', summary: 'What your models and clients can call, and what each tool costs in context.' },
    toolbar(
      searchInput('Search tools', params.query, (q) => setParams({ q, offset: null })),
      serverFilter(found.data?.servers ?? []),
      found.data && totals(found.data),
    ),
    h(
      'div.stack.tool-results',
      { 'aria-busy': found.isStale },
      loaded(found, (data) => [problems(data), data.total > 0 ? results(data) : nothingFound()]),
    ),
  );
}

/** @param {{ server: string | null }} tool */
export function serverLink({ server }) {
  return server === null ? h('span.muted', {}, BUILT_IN) : h('a', { href: href(['servers', server]) }, server);
}

/** @param {ToolPage['servers']} servers */
function serverFilter(servers) {
  const chosen = param('server');
  const counts = new Map(servers);
  if (chosen && !counts.has(chosen)) counts.set(chosen, 0);

  /** @type {[string, string][]} */
  const choices = [...counts].map(([name, tools]) => [name, `${name} (${number(tools)})`]);
  const change = (/** @type {string} */ server) => setParams({ server, offset: null });
  return select(chosen, [['', 'All servers'], ...choices], change, { 'aria-label': 'Server' });
}

/** @param {ToolPage} data */
function totals({ total, total_tokens }) {
  const text = total > 0 ? `${count(total, 'tool')} · about ${count(total_tokens, 'token')}` : 'No tools';
  return h('p.muted.tool-totals', { role: 'status', title: 'Tools that no model is given are not counted' }, text);
}

/** @param {ToolPage} data */
function problems({ missing, servers }) {
  if (missing.length > 0) {
    const title = h('summary', {}, `Some tools may be missing (${count(missing.length, 'problem')})`);
    const lines = missing.map((problem) => h('li', {}, message(problem)));
    const showServers = button('Servers', { href: '#/servers' }, { isSmall: true });
    return notice('warning', h('details.tool-problems', {}, title, h('ul', {}, lines)), showServers);
  }

  const hasOnlyBuiltIns = !param('q') && !param('server') && servers.length === 1;
  const addServer = button('Add a server', { href: '#/servers' }, { isSmall: true });
  return hasOnlyBuiltIns && notice('info', 'These are the built-in tools. A server brings more.', addServer);
}

/** @param {ToolPage} data */
function results({ tools, offset, page_size, total }) {
  /** @param {number} next */
  const moveTo = (next) => {
    setParams({ offset: next || null });
    scrollTo(0, 0);
  };
  return [
    table({ label: 'Tools', columns: COLUMNS, rows: tools, key: (tool) => tool.name, href: addressOf }),
    pager({ offset, size: page_size, total }, moveTo),
  ];
}

function nothingFound() {
  const showAll = button('Show all tools', () => setParams({ q: null, server: null, offset: null }));
  return param('q')
    ? empty('search', 'No tool matches that', 'Type part of its name, or say what it should do.', showAll)
    : empty('tools', 'That server has no tools now', 'Check its state under Servers.', showAll);
}

/** @param {ToolRow} tool */
function ruleCell({ rule, has_exceptions }) {
  const title = ruleSource(rule).replaceAll('`', '');
  return h('span.row', { title }, ruleBadge(rule), has_exceptions && h('span.hint.optional', {}, 'with exceptions'));
}

/** @param {ContextCost} cost */
function costCell({ tokens, is_offered }) {
  return is_offered ? number(tokens) : h('s.muted', { title: 'No model is given it' }, number(tokens));
}

/** @param {ToolRow} tool */
function addressOf(tool) {
  return href(['tools', tool.name]);
}
