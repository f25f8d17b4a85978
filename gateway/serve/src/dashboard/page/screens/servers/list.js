// Every server, with those that need attention first.

import { button, searchInput, segmented } from '../../components/controls.js';
import { empty, loaded } from '../../components/feedback.js';
import { page, stats, toolbar } from '../../components/layout.js';
import { table } from '../../components/table.js';
import { badge, message, state } from '../../components/text.js';
import { h } from '../../lib/dom.js';
import { count, number } from '../../lib/format.js';
import { query } from '../../lib/query.js';
import { href, param, setParams } from '../../lib/router.js';
import { onOffSwitch, remedyButton } from './actions.js';
import { callStats } from './calls.js';
import { accessLabel, stateLabel, warningsNotice } from './labels.js';

/** @import { Column } from '../../components/table.js' */

/** @type {[Health | '', string][]} */
const FILTERS = [
  ['', 'All'],
  ['attention', 'Need attention'],
  ['working', 'Healthy'],
  ['off', 'Off'],
];

/** @type {Column<ServerSummary>[]} */
const COLUMNS = [
  { title: 'Server', cell: (server) => h('a', { href: addressOf(server) }, h('strong', {}, server.name)) },
  { title: 'State', cell: stateLabel },
  { title: 'Detail', cell: detail, fills: true, isOptional: true },
  { title: 'Access', cell: accessLabel, isOptional: true },
  { title: 'Tools', cell: toolCount, isNumber: true, isOptional: true },
  { title: 'Actions', cell: (server) => h('div.row', {}, remedyButton(server), onOffSwitch(server)), isActions: true },
];

export function listPage() {
  const params = { query: param('q'), health: param('health') || null };
  const overview = query('servers/overview', params, ['servers', 'config'], 'list');
  const { data } = overview;

  const add = button('Add server', { href: addAddress('registry') }, { kind: 'primary', icon: 'plus' });
  const hasServers = data !== undefined && data.total > 0;
  return page(
    { title: 'Servers', summary: hasServers && verdict(data), actions: hasServers && add },
    h('div.stack.servers', {}, loaded(overview, content)),
  );
}

/** @param {ServersOverview} overview */
function content(overview) {
  if (overview.total === 0) return [warningsNotice(overview.warnings), noServers()];

  const { servers, counts, total, tools } = overview;
  const detail = [counts.starting && `${counts.starting} starting`, counts.off && `${counts.off} off`].filter(Boolean);
  const working = [number(overview.working), h('span.servers-total', {}, ` of ${number(total)}`)];
  return [
    warningsNotice(overview.warnings),
    stats([
      { label: 'Servers working', value: working, detail: detail.join(', ') },
      { label: 'Tools', value: h('a.servers-figure', { href: href(['tools']) }, number(tools)) },
      ...callStats(),
    ]),
    toolbar(
      searchInput('Filter servers', param('q'), (q) => setParams({ q })),
      segmented('Show', param('health'), FILTERS, (health) => setParams({ health })),
    ),
    servers.length === 0
      ? noMatch()
      : table({ label: 'Servers', columns: COLUMNS, rows: servers, key: (server) => server.name, href: addressOf }),
  ];
}

/** @param {ServersOverview} overview */
function verdict({ counts: { attention, starting, working }, warnings }) {
  if (attention) return state('warning', `${count(attention, 'server')} need${attention === 1 ? 's' : ''} attention`);
  if (starting) return state('info', `${count(starting, 'server')} starting`, true);
  if (warnings.length > 0) return state('warning', 'The config has a problem');
  return working ? state('good', 'Everything is working') : state('neutral', 'Every server is switched off');
}

/** @param {ServerSummary} server */
function detail({ state, cause, changes, target, warnings, login }) {
  const missing = login?.missing_scopes.join(' ');
  const problem = cause?.split('\n')[0] ?? (missing && `the login lacks ${missing}`);
  if (problem && state !== 'needs_auth') return h('p.servers-cause', { title: problem }, message(problem));
  if (changes > 0) return count(changes, 'changed tool');

  const warned = warnings.length > 0 && [badge('warning', count(warnings.length, 'warning')), ' '];
  return [warned, h('span.mono.muted', { title: target }, target)];
}

/** @param {ServerSummary} server */
function toolCount({ name, tools }) {
  return tools > 0 ? h('a', { href: href(['tools'], { server: name }) }, number(tools)) : h('span.muted', {}, '–');
}

function noServers() {
  return empty(
    'servers',
    'No servers yet',
    'Add one here, or run `clotho mcp import` to take over those of Claude, Cursor or VS Code.',
    button('Search the registry', { href: addAddress('registry') }, { kind: 'primary', icon: 'search' }),
    button('Add by hand', { href: addAddress('command') }),
  );
}

function noMatch() {
  const showAll = button('Show all servers', () => setParams({ q: '', health: '' }));
  return empty('search', 'No server matches', 'The filter looks in names, commands and addresses.', showAll);
}

/** @param {ServerSummary} server */
function addressOf({ name }) {
  return href(['servers', name]);
}

/** @param {string} add */
function addAddress(add) {
  return href(['servers'], { add });
}
