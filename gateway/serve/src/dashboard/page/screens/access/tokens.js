// The list of tokens.

import { button } from '../../components/controls.js';
import { confirm } from '../../components/dialog.js';
import { empty, loaded } from '../../components/feedback.js';
import { table } from '../../components/table.js';
import { badge, copyButton, time } from '../../components/text.js';
import { toast } from '../../components/toasts.js';
import { request } from '../../lib/api.js';
import { h } from '../../lib/dom.js';
import { query } from '../../lib/query.js';
import { withEndpoint } from './endpoint.js';
import { openNewToken } from './new-token.js';
import { section } from './section.js';
import { toolsetHref } from './toolsets.js';

export function tokensView() {
  const create = () => openNewToken('');
  const endpoint = withEndpoint((url) =>
    h('p.row', {}, h('span.muted', {}, 'Endpoint'), h('code', {}, url), copyButton('Copy the endpoint', url)),
  );
  const content = loaded(query('tokens', {}, ['config']), ({ tokens }) => {
    if (tokens.length > 0) return tokenTable(tokens);

    const nextStep =
      'Create one for each client that connects over HTTP. One on this machine can use `clotho mcp connect` instead.';
    return empty('key', 'No tokens yet', nextStep, button('Create a token', create));
  });
  return section('tokens', button('New token', create, { kind: 'primary', icon: 'plus' }), endpoint, content);
}

/** @param {TokenRow[]} rows */
function tokenTable(rows) {
  return table({
    label: 'Tokens',
    columns: [
      { title: 'Token', cell: (token) => h('span.mono', {}, token.id) },
      { title: 'Grants', cell: grantsCell, fills: true },
      { title: 'Created', cell: (token) => h('span.muted', {}, time(token.created)), isOptional: true },
      { title: 'Expires', cell: expiryCell },
      { title: 'Actions', cell: revokeButton, isActions: true },
    ],
    rows,
    key: (token) => token.id,
  });
}

/** @param {TokenRow} token */
function grantsCell({ toolset, lacks_toolset: lacksToolset, read_only: isReadOnly, toolflow }) {
  const link = toolset && !lacksToolset && h('a.link', { href: toolsetHref(toolset) }, toolset);
  return h(
    'span.token-grants',
    {},
    h('span.cut', {}, link || (toolset ?? 'Every tool')),
    lacksToolset && badge('warning', 'toolset removed'),
    isReadOnly && badge('neutral', 'read-only'),
    toolflow && h('span.muted.cut', { title: toolflow }, `toolflow in ${toolflow}`),
  );
}

/** @param {TokenRow} token */
function expiryCell({ expires }) {
  if (!expires) return h('span.muted', {}, 'Never');
  return Date.parse(expires) > Date.now() ? time(expires) : badge('bad', 'expired');
}

/** @param {TokenRow} token */
function revokeButton({ id }) {
  const question = {
    title: `Revoke the token ${id}?`,
    text: `The token that starts with \`clotho_${id}\` stops working at once, and its sessions end. This cannot be undone.`,
    label: 'Revoke',
  };
  const revoke = async () => {
    await request('tokens/revoke', { id });
    toast('good', `Revoked the token ${id}.`);
  };
  return button('Revoke', () => confirm(question, revoke), { isSmall: true });
}
