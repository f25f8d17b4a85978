// Short reports of what an action did.

import { messageOf } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { refresh } from '../lib/query.js';
import { redraw } from '../lib/view.js';
import { button } from './controls.js';
import { notice } from './feedback.js';

/** @type {Partial<Record<Tone, number>>} */
const SHOWN_MS = { good: 4000, info: 15_000 };
const MAX_SHOWN = 4;

/** @type {{ key: number, tone: Tone, text: string }[]} */
let shown = [];
let made = 0;

/**
 * A warning or an error stays until it is dismissed.
 * @param {Tone} tone
 * @param {string} text
 */
export function toast(tone, text) {
  made += 1;
  const key = made;
  shown = [...shown, { key, tone, text }].slice(-MAX_SHOWN);
  if (SHOWN_MS[tone]) setTimeout(() => dismiss(key), SHOWN_MS[tone]);
  redraw();
}

/**
 * For a request with no form to show its error in, such as that of a switch.
 * @param {Promise<unknown>} work
 * @param {string} [success]
 */
export async function report(work, success) {
  try {
    await work;
    if (success) toast('good', success);
  } catch (error) {
    toast('bad', messageOf(error));
  }
  refresh();
}

export function toasts() {
  const notices = shown.map(({ key, tone, text }) => {
    const close = button('Dismiss', () => dismiss(key), {
      kind: 'quiet',
      icon: 'close',
      isIconOnly: true,
      isSmall: true,
    });
    return h('div', { key }, notice(tone, text, close));
  });
  return h('div.toasts', { role: 'status' }, notices);
}

/** @param {number} key */
function dismiss(key) {
  shown = shown.filter((toast) => toast.key !== key);
  redraw();
}
