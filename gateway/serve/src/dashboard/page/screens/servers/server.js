// One server's page: its heading, what it needs from the user, and its tabs.

import { button } from '../../components/controls.js';
import { loaded, notice } from '../../components/feedback.js';
import { page, tabs } from '../../components/layout.js';
import { badge, message } from '../../components/text.js';
import { h } from '../../lib/dom.js';
import { count } from '../../lib/format.js';
import { query } from '../../lib/query.js';
import { href } from '../../lib/router.js';
import { onOffSwitch, remedyButton, remove, restart } from './actions.js';
import { changesTab } from './changes.js';
import { stateLabel, warningsNotice } from './labels.js';
import { logTab } from './log.js';
import { logIn } from './login.js';
import { overviewTab } from './overview.js';

/**
 * @param {string} name
 * @param {string} tab
 */
export function serverPage(name, tab = '') {
  const inspection = query('servers/inspect', { name }, ['servers', 'config']);
  const server = inspection.data;

  /** @param {ServerInspection} server */
  const content = (server) => [
    problem(server, tab),
    changesNotice(server, tab),
    warningsNotice([...server.warnings, ...(server.sandbox?.warnings ?? [])]),
    tabsOf(server, tab),
    tab === 'log' ? logTab(name) : tab === 'changes' ? changesTab(name) : overviewTab(server),
  ];
  return page(
    {
      title: name,
      parent: ['Servers', href(['servers'])],
      status: server && stateLabel(server),
      summary: server?.target && h('span.mono', {}, server.target),
      actions: server && actions(server),
    },
    loaded(inspection, content),
  );
}

/** @param {ServerSummary} server */
function actions(server) {
  const canRestart = server.state !== 'disabled' && server.transport !== null;
  return [
    server.is_editable && h('label.row.servers-switch', {}, onOffSwitch(server), server.is_enabled ? 'On' : 'Off'),
    canRestart && button('Restart', () => restart(server.name), { icon: 'restart' }),
    server.is_editable && button('Remove', () => remove(server), { icon: 'trash' }),
  ];
}

/**
 * @param {ServerSummary} server
 * @param {string} current
 */
function tabsOf({ name, changes }, current) {
  /** @type {[string, Child][]} */
  const views = [
    ['', 'Overview'],
    ['log', 'Log'],
    ['changes', ['Changes', changes > 0 && badge('warning', changes)]],
  ];
  const items = views.map(([tab, label]) => ({
    label,
    href: href(tab ? ['servers', name, tab] : ['servers', name]),
    isCurrent: tab === current,
  }));
  return tabs('Views of the server', items);
}

/**
 * @param {ServerSummary} server
 * @param {string} tab
 */
function problem(server, tab) {
  const { name, state, cause, unset_variable, needs_login, login } = server;
  if (unset_variable) return notice('bad', cause, remedyButton(server));
  if (needs_login) {
    const text = cause ?? `a tool needs the scopes ${login?.missing_scopes.join(' ')}, which the login lacks`;
    const logInButton = button('Log in', () => logIn(name), { kind: 'primary', isSmall: true });
    return notice('warning', text, logInButton);
  }
  if (!cause) return null;
  if (state === 'disabled') return notice('warning', cause);

  const [summary, ...output] = cause.split('\n');
  const text = [message(summary), output.length > 0 && h('pre.prose.servers-output', {}, output.join('\n'))];
  const readLog = button('Read the log', { href: href(['servers', name, 'log']) }, { isSmall: true });
  return tab === 'log' ? notice('bad', summary) : notice('bad', text, readLog);
}

/**
 * @param {ServerSummary} server
 * @param {string} tab
 */
function changesNotice({ name, changes }, tab) {
  if (changes === 0 || tab === 'changes') return null;
  const review = button('Review', { href: href(['servers', name, 'changes']) }, { isSmall: true });
  return notice('warning', `${count(changes, 'tool')} changed since you added or last approved this server.`, review);
}
