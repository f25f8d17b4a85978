// The secrets that are stored, and those that are needed and not set.

import { button } from '../../components/controls.js';
import { confirm } from '../../components/dialog.js';
import { empty, loaded, notice } from '../../components/feedback.js';
import { table } from '../../components/table.js';
import { state } from '../../components/text.js';
import { toast } from '../../components/toasts.js';
import { request } from '../../lib/api.js';
import { h } from '../../lib/dom.js';
import { query } from '../../lib/query.js';
import { section } from './section.js';
import { serverLinks } from './server-links.js';
import { openSetSecret } from './set-secret.js';

/** @typedef {SecretRow & { isStored: boolean }} Row */

export function secretsView() {
  const create = () => openSetSecret('');
  const content = loaded(query('secrets/list', {}, ['config', 'servers']), ({ stored, missing, problem }) => {
    const rows = [
      ...missing.map((secret) => ({ ...secret, isStored: false })),
      ...stored.map((secret) => ({ ...secret, isStored: true })),
    ];
    const nextStep = `Store a key or a password here, and write \`\${NAME}\` in its place in a server's entry.`;
    return [
      problem && notice('bad', `This list may be wrong, since the secrets cannot be read: ${problem}`),
      rows.length > 0 ? secretTable(rows) : empty('key', 'No secrets yet', nextStep, button('Store a secret', create)),
    ];
  });
  return section('secrets', button('New secret', create, { kind: 'primary', icon: 'plus' }), content);
}

/** @param {Row[]} rows */
function secretTable(rows) {
  return table({
    label: 'Secrets',
    columns: [
      { title: 'Name', cell: ({ name }) => h('span.mono', { title: name }, name) },
      { title: 'State', cell: (row) => (row.isStored ? state('good', 'Stored') : state('warning', 'Not set')) },
      { title: 'Used by', cell: usersCell, fills: true, isOptional: true },
      { title: 'Actions', cell: actionsCell, isActions: true },
    ],
    rows,
    key: (row) => row.name,
  });
}

/** @param {Row} row */
function usersCell({ users }) {
  if (users.length === 0) return h('span.muted', {}, 'Nothing here');

  const servers = users.filter((user) => user.kind === 'server').map((user) => user.name);
  const profiles = users.filter((user) => user.kind === 'profile').map(describeUser);
  return [serverLinks(servers), servers.length > 0 && profiles.length > 0 && ', ', profiles.join(', ')];
}

/** @param {Row} row */
function actionsCell(row) {
  const remove = () => confirmRemoval(row);
  return h(
    'div.row',
    {},
    button(row.isStored ? 'Replace' : 'Set', () => openSetSecret(row.name), { isSmall: true }),
    row.isStored &&
      button(`Remove ${row.name}`, remove, { kind: 'quiet', icon: 'trash', isIconOnly: true, isSmall: true }),
  );
}

/** @param {SecretRow} secret */
function confirmRemoval({ name, users }) {
  const needed = users.length > 0 ? ` It is still used by ${users.map(describeUser).join(', ')}.` : '';
  confirm({ title: `Remove ${name}?`, text: `Its value cannot be recovered.${needed}`, label: 'Remove' }, async () => {
    await request('secrets', { change: 'remove', name });
    toast('good', `Removed ${name}.`);
  });
}

/** @param {SecretRow['users'][number]} user */
function describeUser({ kind, name }) {
  return `the ${kind} ${name}`;
}
