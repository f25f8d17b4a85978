// Starts the page.

import { closeDialog } from './components/dialog.js';
import { focusMain, frame } from './frame.js';
import { logInFromAddress } from './lib/api.js';
import { refresh, startPolling } from './lib/query.js';
import { route } from './lib/router.js';
import { applyTheme } from './lib/theme.js';
import { mount, redraw } from './lib/view.js';
import { finishLoginFromAddress } from './screens/servers/login.js';

applyTheme();
await logInFromAddress();
await startPolling();
finishLoginFromAddress();
mount(/** @type {Element} */ (document.getElementById('app')), frame);

let shownPath = route().path.join('/');

addEventListener('hashchange', async () => {
  // A new login may be from another folder.
  if (await logInFromAddress()) refresh();
  closeDialog();

  const path = route().path.join('/');
  if (path === shownPath) return;
  shownPath = path;
  scrollTo(0, 0);
  // Otherwise the focus would be lost with the link that had it.
  if (!document.activeElement?.closest('nav, .sidebar')) focusMain();
});

// Another tab has logged in, perhaps from another folder, or has switched the theme.
addEventListener('storage', () => {
  applyTheme();
  refresh();
  redraw();
});

addEventListener('keydown', (event) => {
  const isTyping = event.target instanceof Element && event.target.matches('input, textarea, select');
  const search = document.querySelector('input[type=search]');
  if (event.key === '/' && !isTyping && search instanceof HTMLElement) {
    event.preventDefault();
    search.focus();
  }
});
