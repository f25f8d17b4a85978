// The dialog that stores a secret. Nothing else holds the value, so it is gone with the dialog.

import { button, field, form, textArea, textInput } from '../../components/controls.js';
import { closeDialog, dialogButtons, openDialog } from '../../components/dialog.js';
import { errorNotice, notice } from '../../components/feedback.js';
import { toast } from '../../components/toasts.js';
import { action } from '../../lib/action.js';
import { request } from '../../lib/api.js';
import { query } from '../../lib/query.js';

/** @param {string} known The secret's name, or an empty text to ask for one. */
export function openSetSecret(known) {
  const secret = { name: known, value: '' };
  const store = async () => {
    await request('secrets/set', secret);
    closeDialog();
    toast('good', `Stored ${secret.name.trim()}.`);
  };

  openDialog(known ? `Set ${known}` : 'New secret', () => {
    const storing = action('set secret');
    const stored = query('secrets/list', {}, ['config', 'servers']).data?.stored ?? [];
    const replaces = !storing.isBusy && stored.some(({ name }) => name === secret.name.trim());

    const nameProps = { class: 'mono', placeholder: 'GITHUB_TOKEN', required: true, autofocus: true };
    const name = textInput(secret.name, (name) => Object.assign(secret, { name }), nameProps);
    // A password field would drop the line breaks of a pasted key, and the browser would offer to keep the value.
    const valueProps = { class: 'mono masked', rows: 2, required: true, autofocus: true, onkeydown: submitOnEnter };
    const value = textArea(secret.value, (value) => Object.assign(secret, { value }), valueProps);

    return form(
      storing,
      store,
      !known && field('Name', name),
      field('Value', value, 'It is never shown again. A pasted value may have several lines.'),
      replaces && notice('warning', 'This replaces the value that is stored under this name.'),
      errorNotice(storing.error),
      dialogButtons(button('Store', 'submit', { kind: 'primary', isBusy: storing.isBusy })),
    );
  });
}

/** @param {KeyboardEvent} event */
function submitOnEnter(event) {
  if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  /** @type {HTMLTextAreaElement} */ (event.currentTarget).form?.requestSubmit();
}
