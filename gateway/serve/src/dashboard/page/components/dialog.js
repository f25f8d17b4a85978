// One modal dialog at a time. The browser keeps the focus in it, and gives it back.

import { action } from '../lib/action.js';
import { h } from '../lib/dom.js';
import { redraw } from '../lib/view.js';
import { button, form } from './controls.js';
import { errorNotice } from './feedback.js';
import { message } from './text.js';

/** @type {{ key: number, title: string, view: () => Child } | undefined} */
let current;
let opened = 0;

/**
 * The state that `view` keeps is gone once the dialog closes. A field with `autofocus` gets the focus.
 * @param {string} title
 * @param {() => Child} view
 */
export function openDialog(title, view) {
  opened += 1;
  current = { key: opened, title, view };
  redraw();
}

export function closeDialog() {
  document.querySelector('dialog')?.close();
  current = undefined;
  redraw();
}

/**
 * Asks before work that cannot be undone, and shows its error if it fails.
 * @param {{ title: string, text: string, label: string }} question
 * @param {() => Promise<unknown>} work
 */
export function confirm({ title, text, label }, work) {
  openDialog(title, () => {
    const confirmed = action(`confirm ${opened}`);
    return form(
      confirmed,
      () => work().then(closeDialog),
      h('p', {}, message(text)),
      errorNotice(confirmed.error),
      dialogButtons(button(label, 'submit', { kind: 'danger', isBusy: confirmed.isBusy })),
    );
  });
}

/**
 * Cancel, and then these.
 * @param {...Child} buttons
 */
export function dialogButtons(...buttons) {
  return h('div.dialog-buttons', {}, button('Cancel', closeDialog), buttons);
}

export function dialog() {
  if (!current) return null;

  const { key, title, view } = current;
  /** @type {Props} */
  const props = {
    key,
    'aria-labelledby': 'dialog-title',
    drawn: (element, isFirst) => isFirst && /** @type {HTMLDialogElement} */ (element).showModal(),
    onclose: () => current?.key === key && closeDialog(),
  };
  const close = button('Close', closeDialog, { kind: 'quiet', icon: 'close', isIconOnly: true, isSmall: true });
  return h('dialog', props, h('header', {}, h('h2', { id: 'dialog-title' }, title), close), drawContent(view));
}

/**
 * Data that a dialog did not expect must not stop the page from being drawn.
 * @param {() => Child} view
 */
function drawContent(view) {
  try {
    return view();
  } catch (error) {
    console.error(error);
    return errorNotice(`this cannot be drawn: ${error}`);
  }
}
