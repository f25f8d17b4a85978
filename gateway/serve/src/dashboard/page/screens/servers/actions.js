// What a user can do to one server, from the list or from its page.

import { button, toggle } from '../../components/controls.js';
import { confirm } from '../../components/dialog.js';
import { report, toast } from '../../components/toasts.js';
import { request } from '../../lib/api.js';
import { href, navigate } from '../../lib/router.js';
import { openSetSecret } from '../access/set-secret.js';
import { logIn } from './login.js';

/**
 * The next step for a server that needs attention, if the page can take it.
 * @param {ServerSummary} server
 */
export function remedyButton({ name, unset_variable, needs_login, changes, state, transport }) {
  const options = { isSmall: true };
  if (unset_variable) return button('Set secret', () => openSetSecret(unset_variable), options);
  if (needs_login) return button('Log in', () => logIn(name), options);
  if (state === 'failed' && transport) return button('Restart', () => restart(name), options);
  return changes > 0 && button('Review', { href: href(['servers', name, 'changes']) }, options);
}

/** @param {ServerSummary} server */
export function onOffSwitch({ name, is_enabled, is_editable }) {
  /** @param {boolean} enabled */
  const change = (enabled) => report(request('servers/enable', { name, enabled }));
  return is_editable && toggle(`Use ${name}`, is_enabled, change);
}

/** @param {string} name */
export function restart(name) {
  return report(request('servers/restart', { name }), `Restarting ${name}.`);
}

/** @param {ServerSummary} server */
export function remove({ name, source }) {
  const text = `Its entry is deleted from \`${source}\`, and every client loses its tools. To keep the entry, switch it off instead.`;
  confirm({ title: `Remove ${name}?`, text, label: 'Remove' }, async () => {
    const { has_login, secrets, warnings } = await request('servers/remove', { name });
    navigate(href(['servers']));

    const kept = [
      has_login && 'Its login is kept; `clotho mcp logout NAME` ends it.',
      secrets.length > 0 && `Nothing uses ${secrets.join(', ')} now; you can delete secrets under Access.`,
    ].filter(Boolean);
    toast(kept.length > 0 ? 'info' : 'good', [`Removed ${name}.`, ...kept].join(' '));
    for (const warning of warnings) toast('warning', warning);
  });
}

/** @param {string} server */
export function logOut(server) {
  const text = 'The login is revoked and deleted. Every client loses these tools until you log in again.';
  confirm({ title: `Log out of ${server}?`, text, label: 'Log out' }, async () => {
    const reply = await request('auth/logout', { server });
    if (reply.outcome === 'deleted') toast('warning', `The login is deleted, but was not revoked: ${reply.reason}.`);
    else toast('good', `Logged out of ${server}.`);
  });
}

/**
 * Shows a server that has just been added.
 * @param {string} name
 * @param {string[]} secrets
 */
export function showAdded(name, secrets) {
  const stored = secrets.length > 0 ? ` Stored ${secrets.join(', ')} in the secret store.` : '';
  toast('good', `Added ${name}.${stored}`);
  navigate(href(['servers', name]));
}
