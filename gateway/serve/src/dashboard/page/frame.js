// What is around every screen: the navigation, and the state of the connection.

import { button } from './components/controls.js';
import { dialog } from './components/dialog.js';
import { empty, errorNotice, notice } from './components/feedback.js';
import { icon } from './components/icons.js';
import { page } from './components/layout.js';
import { state } from './components/text.js';
import { toasts } from './components/toasts.js';
import { connection, currentLogin } from './lib/api.js';
import { h } from './lib/dom.js';
import { query } from './lib/query.js';
import { href, route } from './lib/router.js';
import { otherTheme, switchTheme } from './lib/theme.js';
import { accessScreen } from './screens/access/index.js';
import { activityScreen } from './screens/activity/index.js';
import { chatsScreen } from './screens/chats/index.js';
import { runsScreen } from './screens/runs/index.js';
import { serversScreen } from './screens/servers/index.js';
import { toolsScreen } from './screens/tools/index.js';

/** @type {{ name: import('./components/icons.js').IconName, label: string, view: (path: string[]) => Child }[]} */
const SCREENS = [
  { name: 'servers', label: 'Servers', view: serversScreen },
  { name: 'tools', label: 'Tools', view: toolsScreen },
  { name: 'activity', label: 'Activity', view: activityScreen },
  { name: 'runs', label: 'Runs', view: runsScreen },
  { name: 'chats', label: 'Chats', view: chatsScreen },
  { name: 'access', label: 'Access', view: accessScreen },
];

const OFFLINE =
  'The daemon is not answering, or the dashboard was closed, so this may be out of date. ' +
  'The page reconnects by itself after a restart. Otherwise, run `clotho ui`.';

/** The page's files are those of the first daemon that it met. */
let ownVersion = '';

export function frame() {
  if (connection.state === 'logged-out') return loggedOut();

  const { path } = route();
  const [name = 'servers', ...rest] = path;
  const view = SCREENS.find((screen) => screen.name === name)?.view ?? notFound;
  const version = query('status', {}, []).data?.version ?? '';
  ownVersion ||= version;
  return [
    h('button.button.skip-link', { type: 'button', onclick: focusMain }, 'Skip to content'),
    sidebar(name, version),
    h('main', { tabindex: -1 }, banner(version), h('div', { key: name }, drawScreen(view, rest))),
    dialog(),
    toasts(),
  ];
}

export function focusMain() {
  document.querySelector('main')?.focus({ preventScroll: true });
}

/**
 * Data that a screen did not expect must leave the others usable.
 * @param {(path: string[]) => Child} view
 * @param {string[]} path
 */
function drawScreen(view, path) {
  try {
    return view(path);
  } catch (error) {
    console.error(error);
    return page({ title: 'This view cannot be drawn' }, errorNotice(`${error}; the command line shows the same data`));
  }
}

/** @param {string} version The daemon's. */
function banner(version) {
  if (connection.state === 'offline') return h('div.banner', {}, notice('bad', OFFLINE));
  if (!version || version === ownVersion) return null;

  // Reloading by itself would lose what the user has typed.
  const reload = button('Reload', () => location.reload(), { isSmall: true });
  return h(
    'div.banner',
    {},
    notice('warning', `The daemon is now ${version}, and this page is from ${ownVersion}.`, reload),
  );
}

/**
 * @param {string} current
 * @param {string} version
 */
function sidebar(current, version) {
  const links = SCREENS.map(({ name, label }) =>
    h('a', { href: href([name]), 'aria-current': name === current ? 'page' : null }, icon(name), label),
  );
  const folder = currentLogin()?.folder ?? '';

  const daemon = h(
    'div.daemon',
    {},
    connection.state === 'online' ? state('good', `Daemon ${version}`) : state('bad', 'Reconnecting', true),
    h(
      'p.hint.cut.folder',
      { title: `The servers are those of ${folder}, where clotho ui was run` },
      h('bdi', {}, folder),
    ),
  );
  const theme = button(`Use the ${otherTheme()} theme`, switchTheme, {
    kind: 'quiet',
    icon: 'theme',
    isIconOnly: true,
  });
  return h(
    'header.sidebar',
    {},
    brand(),
    h('nav', { 'aria-label': 'Screens' }, links),
    h('div.sidebar-end', {}, daemon, theme),
  );
}

function brand() {
  return h('div.brand', {}, h('img', { src: '/icon.svg', alt: '' }), 'clotho');
}

function loggedOut() {
  const nextStep = 'Run `clotho ui` in a terminal. It opens this page with a new login, which lasts for a day.';
  const content = empty('access', 'This page is not logged in', nextStep);
  return h('main.logged-out', {}, h('h1', {}, brand()), content, errorNotice(connection.refusal));
}

function notFound() {
  const back = button('Go to Servers', { href: href(['servers']) });
  return page(
    { title: 'Not found' },
    empty('search', 'There is no such view', 'Check the address, or pick a screen.', back),
  );
}
