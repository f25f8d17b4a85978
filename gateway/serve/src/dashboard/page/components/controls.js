// Buttons and the fields of forms. Each field is drawn from its value, and reports each change.

import { h, inputValue } from '../lib/dom.js';
import { icon } from './icons.js';

/** @import { Action } from '../lib/action.js' */
/** @import { IconName } from './icons.js' */

/**
 * @typedef {object} ButtonOptions
 * @property {'primary' | 'danger' | 'quiet'} [kind]
 * @property {IconName} [icon]
 * @property {boolean} [isIconOnly]
 * @property {boolean} [isSmall]
 * @property {boolean} [isBusy] It keeps the focus, which a disabled button would lose.
 * @property {boolean} [isDisabled]
 */

/**
 * @param {string} label
 * @param {(() => unknown) | { href: string } | 'submit'} effect
 * @param {ButtonOptions} options
 */
export function button(label, effect, options = {}) {
  const { kind, isIconOnly, isSmall, isBusy, isDisabled } = options;
  const content = [options.icon && icon(options.icon), !isIconOnly && label];
  const props = {
    class: [kind, isSmall && 'small', isIconOnly && 'icon-only'].filter(Boolean).join(' '),
    ...(isIconOnly && { 'aria-label': label, title: label }),
  };
  if (typeof effect === 'object') return h('a.button', { ...props, href: effect.href }, content);

  const behavior = effect === 'submit' ? { type: 'submit' } : { type: 'button', onclick: () => isBusy || effect() };
  return h('button.button', { ...props, ...behavior, disabled: isDisabled, 'aria-busy': isBusy || undefined }, content);
}

/**
 * @param {Action} submission
 * @param {(signal: AbortSignal) => Promise<unknown>} submit
 * @param {...Child} children
 */
export function form(submission, submit, ...children) {
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    submission.run(submit);
  };
  return h('form.form', { onsubmit }, children);
}

/**
 * @param {Child} label
 * @param {Child} control
 * @param {Child} [hint]
 */
export function field(label, control, hint) {
  return h('div.field', {}, h('label', {}, h('span.field-label', {}, label), control), hint && h('p.hint', {}, hint));
}

/**
 * @param {string} value
 * @param {(value: string) => void} change
 * @param {Props} props
 */
export function textInput(value, change, props = {}) {
  return h('input.input', { type: 'text', ...typing(value, change), ...props });
}

/**
 * @param {string} value
 * @param {(value: string) => void} change
 * @param {Props} props
 */
export function textArea(value, change, props = {}) {
  return h('textarea.input', { rows: 4, ...typing(value, change), ...props });
}

/**
 * `/` moves the focus to it.
 * @param {string} label
 * @param {string} value
 * @param {(value: string) => void} change
 */
export function searchInput(label, value, change) {
  const input = textInput(value, change, { type: 'search', placeholder: label, 'aria-label': label });
  return h('div.search', {}, icon('search'), input);
}

/**
 * @template {string} T
 * @param {string} value
 * @param {[value: T, label: string][]} choices
 * @param {(value: T) => void} change
 * @param {Props} props
 */
export function select(value, choices, change, props = {}) {
  const options = choices.map(([choice, label]) => h('option', { key: choice, value: choice }, label));
  /** @param {Event} event */
  const oninput = (event) => change(/** @type {T} */ (inputValue(event)));
  return h('select.input', { value, oninput, ...props }, options);
}

/**
 * A few choices, side by side.
 * @template {string} T
 * @param {string} label
 * @param {string} value
 * @param {[value: T, label: string][]} choices
 * @param {(value: T) => void} change
 */
export function segmented(label, value, choices, change) {
  const buttons = choices.map(([choice, text]) =>
    h('button', { type: 'button', 'aria-pressed': choice === value, onclick: () => change(choice) }, text),
  );
  return h('div.segmented', { role: 'group', 'aria-label': label }, buttons);
}

/**
 * @param {Child} label
 * @param {boolean} checked
 * @param {(checked: boolean) => void} change
 */
export function checkbox(label, checked, change) {
  /** @param {Event} event */
  const oninput = (event) => change(/** @type {HTMLInputElement} */ (event.currentTarget).checked);
  return h('label.checkbox', {}, h('input', { type: 'checkbox', checked, oninput }), h('span', {}, label));
}

/**
 * A switch that acts at once.
 * @param {string} label
 * @param {boolean} isOn
 * @param {(isOn: boolean) => unknown} change
 */
export function toggle(label, isOn, change) {
  const props = { type: 'button', role: 'switch', 'aria-label': label, 'aria-checked': isOn };
  return h('button.toggle', { ...props, onclick: () => change(!isOn) });
}

/**
 * @param {string} value
 * @param {(value: string) => void} change
 * @returns {Props}
 */
function typing(value, change) {
  return { value, autocomplete: 'off', spellcheck: false, oninput: (event) => change(inputValue(event)) };
}
