// The fields that the forms for rules and for toolsets share.

import { button, textInput } from '../../components/controls.js';
import { message } from '../../components/text.js';
import { h } from '../../lib/dom.js';
import { count } from '../../lib/format.js';
import { query } from '../../lib/query.js';
import { local } from '../../lib/view.js';

/**
 * Radio buttons, each with what it means.
 * @template {string} T
 * @param {string} label
 * @param {T} value
 * @param {[value: T, title: string, meaning: string][]} options
 * @param {(value: T) => void} change
 */
export function choices(label, value, options, change) {
  const labels = options.map(([option, title, meaning]) =>
    h(
      'label.checkbox',
      {},
      h('input', { type: 'radio', name: label, checked: option === value, oninput: () => change(option) }),
      explained(title, meaning),
    ),
  );
  return h('div.choices', { role: 'radiogroup', 'aria-label': label }, labels);
}

/**
 * The label of a choice.
 * @param {string} title
 * @param {string} meaning
 */
export function explained(title, meaning) {
  return h('span.explained', {}, h('strong', {}, title), ' ', h('span.hint', {}, meaning));
}

/**
 * @typedef {object} SelectorRows
 * @property {string} noun What one row is, such as `override`.
 * @property {string} placeholder
 * @property {string[]} selectors
 * @property {RowCheck[]} [checks]
 * @property {() => void} add
 * @property {(index: number, typed: string) => void} change
 * @property {(index: number) => void} remove
 * @property {(index: number) => Child} [beside]
 */

/**
 * A list of selectors, each with how many tools it picks or what is wrong with it.
 * @param {SelectorRows} list
 */
export function selectorRows({ noun, placeholder, selectors, checks, add, change, remove, beside }) {
  const id = noun.replaceAll(' ', '-');
  const state = local(`selectors ${id}`, () => ({ typed: '', focusOn: '' }));
  const names = query('selectors', { typed: state.typed }, ['config'], id).data?.names ?? [];

  const rows = selectors.map((selector, index) => {
    const label = `${noun} ${index + 1}`;
    const check = selector.trim() ? checks?.[index] : undefined;
    const problem = check?.error ?? check?.warning;

    /** @param {string} typed */
    const type = (typed) => {
      state.typed = typed;
      change(index, typed);
    };
    const input = textInput(selector, type, {
      class: 'mono',
      placeholder,
      list: `${id}-names`,
      'aria-label': label,
      'aria-invalid': Boolean(check?.error),
      'aria-describedby': problem && `${id}-${index}`,
      onfocus: () => Object.assign(state, { typed: selector }),
    });
    const removeRow = () => {
      remove(index);
      state.focusOn = ':scope > button';
    };
    return h(
      'li',
      {},
      h('div.selector', {}, input, check && !check.error && h('span.hint', {}, count(check.matches, 'tool'))),
      beside?.(index),
      button(`Remove ${label}`, removeRow, { kind: 'quiet', icon: 'close', isIconOnly: true }),
      problem && h('p.hint.toned', { id: `${id}-${index}`, class: check?.error ? 'bad' : 'warning' }, message(problem)),
    );
  });

  const addRow = () => {
    add();
    state.focusOn = 'li:last-child input';
  };
  /** @param {HTMLElement} element */
  const moveFocus = (element) => {
    if (state.focusOn) /** @type {HTMLElement | null} */ (element.querySelector(state.focusOn))?.focus();
    state.focusOn = '';
  };
  const suggestions = names.map((name) => h('option', { value: name }));
  return h(
    'div.selector-rows',
    { drawn: moveFocus },
    rows.length > 0 && h('ul', {}, rows),
    button(`Add ${noun}`, addRow, { icon: 'plus', isSmall: true }),
    h('datalist', { id: `${id}-names` }, suggestions),
  );
}
