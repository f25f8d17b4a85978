// A server's first tab: its calls, tools and recent errors, and how it is set up.

import { button } from '../../components/controls.js';
import { loaded } from '../../components/feedback.js';
import { card, facts, stats } from '../../components/layout.js';
import { table } from '../../components/table.js';
import { codeBlock, message, time } from '../../components/text.js';
import { h } from '../../lib/dom.js';
import { count } from '../../lib/format.js';
import { query } from '../../lib/query.js';
import { href } from '../../lib/router.js';
import { logOut } from './actions.js';
import { callStats } from './calls.js';
import { logIn } from './login.js';

const RECENT_ERRORS = 5;
const TRANSPORTS = { stdio: 'stdio', streamable_http: 'Streamable HTTP', sse: 'SSE' };
const SANDBOX_MODES = {
  pending: 'On, from its next start',
  namespace: 'On, in namespaces',
  landlock: 'On, with Landlock',
  seatbelt: 'On, with Seatbelt',
  unconfined: 'Asked for, but this system has none',
};

/** @param {ServerInspection} server */
export function overviewTab(server) {
  const figures = stats(callStats(server.name));
  return h(
    'div.columns.with-aside',
    {},
    h('div.stack', {}, figures, recentErrors(server.name), tools(server), entry(server)),
    h('div.stack', {}, login(server), sandbox(server), setup(server)),
  );
}

/** @param {string} server */
function recentErrors(server) {
  const log = query('servers/log', { server, limit: RECENT_ERRORS, only_problems: true }, ['clock']);
  /** @param {ServerLog} log */
  const content = ({ lines }) => {
    if (lines.length === 0) return h('p.muted', {}, 'None in the recent log.');
    // What follows a ` | ` is the server's last output, which the log's tab has.
    const items = lines.map((line) =>
      h(
        'li',
        {},
        h('span.muted', {}, time(line.time)),
        h('p', { title: line.text }, message(line.text.split(' | ')[0])),
      ),
    );
    return h('ul.servers-errors', {}, items.reverse());
  };
  return card({ title: 'Recent errors' }, loaded(log, content));
}

/** @param {ServerInspection} server */
function tools({ name, tools, first_tools, health }) {
  if (first_tools.length === 0) {
    const text = health === 'working' ? 'It offers no tools.' : 'Its tools are listed here once they can be used.';
    return card({ title: 'Tools' }, h('p.muted', {}, text));
  }

  const label = tools > first_tools.length ? 'Show all' : 'Open in Tools';
  const list = table({
    label: `Tools of ${name}`,
    columns: [
      { title: 'Name', cell: ([tool]) => h('a.mono', { href: href(['tools', tool]) }, tool) },
      { title: 'Description', cell: ([, description]) => h('span.muted', {}, description), fills: true },
    ],
    rows: first_tools,
    key: ([tool]) => tool,
    href: ([tool]) => href(['tools', tool]),
  });
  const actions = button(label, { href: href(['tools'], { server: name }) }, { isSmall: true });
  return card({ title: count(tools, 'tool'), actions }, list);
}

/** @param {ServerInspection} server */
function login({ name, login, can_log_in, needs_login }) {
  if (!can_log_in) return null;
  if (!login) {
    const actions = !needs_login && button('Log in', () => logIn(name), { isSmall: true });
    return card({ title: 'Login', actions }, h('p.muted', {}, 'Not logged in.'));
  }

  const expiry = login.expires_at === null ? 'Never' : time(login.expires_at * 1000);
  return card(
    { title: 'Login', actions: button('Log out', () => logOut(name), { isSmall: true }) },
    facts([
      ['Scopes', login.scopes.join(', ')],
      ['Expires', [expiry, login.renews && ', and renews by itself']],
      ['Token', login.dpop && 'Bound to a key (DPoP)'],
    ]),
  );
}

/** @param {ServerInspection} server */
function sandbox({ sandbox, limits, is_editable }) {
  if (!sandbox) return null;
  if (sandbox.mode === 'off') {
    const remedy = is_editable ? 'run `clotho mcp sandbox NAME`' : 'put `"sandbox": true` in its entry';
    const text = `None, so it can read all that you can, your logins included. To add one, ${remedy}.`;
    return card({ title: 'Sandbox' }, h('p.muted', {}, message(text)));
  }

  /** @type {NamedValue[]} */
  const rows = limits.map(([label, text]) => [label[0].toUpperCase() + label.slice(1), text]);
  return card({ title: 'Sandbox' }, facts([['State', SANDBOX_MODES[sandbox.mode]], ...rows]));
}

/** @param {ServerInspection} server */
function setup({ name, transport, protocol, pid, prefix, source, variables, is_editable }) {
  const read = Object.entries(variables).map(([variable, place]) =>
    h('p', {}, h('code', {}, variable), place ? ` from ${place}` : h('span.toned.bad', {}, ' is not set')),
  );
  return card(
    { title: 'Setup' },
    facts([
      ['Transport', transport && TRANSPORTS[transport]],
      ['MCP', protocol],
      ['Process', pid],
      ['Prefix', prefix !== name && (prefix || 'None')],
      ['Variables', read.length > 0 && read],
      ['File', h('span.mono', {}, source)],
    ]),
    !is_editable && h('p.hint', {}, 'To switch it off or remove it, edit that file.'),
  );
}

/** @param {ServerInspection} server */
function entry({ entry }) {
  const actions = h('span.hint', {}, 'Secrets are hidden');
  return entry !== null && card({ title: 'Entry', actions }, codeBlock('Entry', JSON.stringify(entry, null, 2)));
}
