// The dialog that makes a token and shows it once. Nothing else holds the token, so it is gone with the dialog.

import { button, checkbox, field, form, select } from '../../components/controls.js';
import { closeDialog, dialogButtons, openDialog } from '../../components/dialog.js';
import { errorNotice, notice } from '../../components/feedback.js';
import { codeBlock, message } from '../../components/text.js';
import { action } from '../../lib/action.js';
import { request } from '../../lib/api.js';
import { h } from '../../lib/dom.js';
import { dateTime } from '../../lib/format.js';
import { query } from '../../lib/query.js';
import { withEndpoint } from './endpoint.js';

/** @typedef {{ toolset: string, isReadOnly: boolean, expires: string, created?: CreatedToken }} NewToken */

/** @type {[string, string][]} */
const LIFETIMES = [
  ['1h', 'In an hour'],
  ['1d', 'In a day'],
  ['7d', 'In 7 days'],
  ['30d', 'In 30 days'],
  ['90d', 'In 90 days'],
  ['1year', 'In a year'],
  ['', 'Never'],
];

/** @param {string} toolset Empty for every tool. */
export function openNewToken(toolset) {
  /** @type {NewToken} */
  const state = { toolset, isReadOnly: false, expires: '30d' };
  openDialog('New token', () => (state.created ? createdToken(state.created) : tokenForm(state)));
}

/** @param {NewToken} state */
function tokenForm(state) {
  const creating = action('create token');
  const create = async () => {
    const limits = { toolset: state.toolset || null, read_only: state.isReadOnly, expires: state.expires || null };
    state.created = await request('tokens/create', limits);
  };

  // The choice stays if its toolset is removed meanwhile, so that it is refused rather than widened.
  const names = new Set(['', ...(query('tokens', {}, ['config']).data?.toolsets ?? []), state.toolset]);
  /** @type {[string, string][]} */
  const toolsets = [...names].map((name) => [name, name || 'Every tool']);
  const toolset = select(state.toolset, toolsets, (toolset) => Object.assign(state, { toolset }), { autofocus: true });
  const expires = select(state.expires, LIFETIMES, (expires) => Object.assign(state, { expires }));

  return form(
    creating,
    create,
    field('Toolset', toolset, 'Your rules hold for it too.'),
    checkbox('Only tools that their server marks as read-only', state.isReadOnly, (isReadOnly) =>
      Object.assign(state, { isReadOnly }),
    ),
    field('Expires', expires),
    errorNotice(creating.error),
    dialogButtons(button('Create', 'submit', { kind: 'primary', isBusy: creating.isBusy })),
  );
}

/** @param {CreatedToken} created */
function createdToken({ token, expires }) {
  const expiry = expires ? `It expires on ${dateTime(expires)}.` : 'It never expires.';
  /** @type {Props['drawn']} */
  const focusCopy = (element, isFirst) => isFirst && element.querySelector('button')?.focus();

  return h(
    'div.form',
    {},
    notice('good', `Copy it now, since it is never shown again. ${expiry}`),
    h('div.field', { drawn: focusCopy }, h('span.field-label', {}, 'Token'), codeBlock('the token', token)),
    withEndpoint((url) =>
      h(
        'div.field',
        {},
        h('span.field-label', {}, 'Endpoint'),
        codeBlock('the endpoint', url),
        h('p.hint', {}, message('A client sends the token as `Authorization: Bearer TOKEN`.')),
      ),
    ),
    h('div.dialog-buttons', {}, button('Done', closeDialog, { kind: 'primary' })),
  );
}
