// What is shown instead of data, or about it: loading, nothing, and problems.

import { h } from '../lib/dom.js';
import { icon } from './icons.js';
import { message } from './text.js';

/** @import { IconName } from './icons.js' */

/**
 * @template T
 * @param {Query<T>} query
 * @param {(data: T) => Child} view
 */
export function loaded(query, view) {
  if (query.error) return errorNotice(query.error);
  if (query.data === undefined) return h('p.loading.delayed', { role: 'status' }, 'Loading…');
  return view(query.data);
}

/**
 * For a view that still shows the reply to its earlier parameters.
 * @param {string} text
 */
export function waiting(text) {
  return h('span.hint.delayed', { role: 'status' }, text);
}

/**
 * @param {IconName} iconName
 * @param {string} title
 * @param {string} nextStep What the user can do about it. A command goes between backticks.
 * @param {...Child} actions
 */
export function empty(iconName, title, nextStep, ...actions) {
  return h(
    'div.empty',
    {},
    h('div.empty-icon', {}, icon(iconName)),
    h('p.empty-title', {}, title),
    h('p.muted', {}, message(nextStep)),
    actions.length > 0 && h('div.row', {}, actions),
  );
}

/**
 * @param {Tone} tone
 * @param {Child} content A text is drawn as one of the daemon's messages.
 * @param {...Child} actions
 */
export function notice(tone, content, ...actions) {
  return h(
    'div.notice',
    { class: tone, role: tone === 'bad' ? 'alert' : undefined },
    icon(tone === 'good' ? 'check' : tone === 'bad' || tone === 'warning' ? 'warning' : 'info'),
    h('div.notice-text', {}, typeof content === 'string' ? message(content) : content),
    actions.length > 0 && h('div.row', {}, actions),
  );
}

/** @param {string | null | undefined} error */
export function errorNotice(error) {
  return error ? notice('bad', error) : null;
}
