// Small pieces of content: states, times, code and the daemon's messages.

import { h } from '../lib/dom.js';
import { dateTime, relativeTime } from '../lib/format.js';
import { local, redraw } from '../lib/view.js';
import { button } from './controls.js';

const COPIED_MS = 1500;

/**
 * A coloured dot and a word, for the state of a row.
 * @param {Tone} tone
 * @param {Child} label
 * @param {boolean} isMoving
 */
export function state(tone, label, isMoving = false) {
  return h('span.state', {}, h('span.dot', { class: `${tone}${isMoving ? ' moving' : ''}` }), label);
}

/**
 * @param {Tone} tone
 * @param {...Child} label
 */
export function badge(tone, ...label) {
  return h('span.badge', { class: tone }, label);
}

/** @param {string | number} moment In RFC 3339, or in milliseconds since 1970. */
export function time(moment) {
  return h('time', { title: dateTime(moment) }, relativeTime(moment));
}

/**
 * A message in the daemon's style, where a command is between backticks.
 * @param {string} text
 */
export function message(text) {
  return text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? h('code', {}, part) : part));
}

/**
 * A block of code or output, which scrolls if it is long.
 * @param {string} label
 * @param {string} text
 */
export function codeBlock(label, text) {
  const block = h('pre', { tabindex: 0, role: 'group', 'aria-label': label }, text);
  return h('div.code-block', {}, block, copyButton(`Copy ${label}`, text));
}

/**
 * @param {string} label
 * @param {string} text
 */
export function copyButton(label, text) {
  const copied = local('copied', () => ({ text: /** @type {string | null} */ (null) }));
  const copy = async () => {
    await navigator.clipboard.writeText(text);
    copied.text = text;
    redraw();
    setTimeout(() => {
      copied.text = null;
      redraw();
    }, COPIED_MS);
  };
  return button(label, copy, {
    kind: 'quiet',
    icon: copied.text === text ? 'check' : 'copy',
    isIconOnly: true,
    isSmall: true,
  });
}
