// Tables, and moving through their pages.

import { h } from '../lib/dom.js';
import { number } from '../lib/format.js';
import { navigate } from '../lib/router.js';
import { button } from './controls.js';

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child} cell
 * @property {boolean} [isNumber]
 * @property {boolean} [isOptional] A narrow window leaves it out.
 * @property {boolean} [fills] It takes the width that the others leave, and cuts its text there.
 * @property {boolean} [isActions] Only a screen reader gets its title.
 */

/**
 * @template Row
 * @param {object} options
 * @param {string} options.label
 * @param {Column<Row>[]} options.columns
 * @param {Row[]} options.rows
 * @param {(row: Row) => string} options.key
 * @param {(row: Row) => string} [options.href] Where a click on a row goes. For keyboards, a cell needs that link too.
 * @param {(row: Row) => boolean} [options.isSelected]
 */
export function table({ label, columns, rows, key, href, isSelected }) {
  const titles = columns.map((column) =>
    h('th', { scope: 'col', class: classOf(column) }, h('span', { class: column.isActions && 'unseen' }, column.title)),
  );
  const body = rows.map((row) => {
    const classes = [href && 'clickable', isSelected?.(row) && 'selected'].filter(Boolean).join(' ');
    const cells = columns.map((column) => h('td', { class: classOf(column) }, column.cell(row)));
    return h('tr', { key: key(row), class: classes, onclick: href && ((event) => open(event, href(row))) }, cells);
  });

  const content = h('table', { 'aria-label': label }, h('thead', {}, h('tr', {}, titles)), h('tbody', {}, body));
  return h('div.table', { drawn: focusableIfScrolling }, content);
}

/**
 * @param {{ offset: number, size: number, total: number }} position
 * @param {(offset: number) => void} moveTo
 */
export function pager({ offset, size, total }, moveTo) {
  if (offset === 0 && total <= size) return null;

  const end = Math.min(offset + size, total);
  return pageButtons(
    `${number(Math.min(offset + 1, total))}–${number(end)} of ${number(total)}`,
    ['Previous', offset > 0 && (() => moveTo(Math.max(offset - size, 0)))],
    ['Next', end < total && (() => moveTo(end))],
  );
}

/**
 * For a list that is not paged by offset.
 * @param {string} position
 * @param {...[label: string, move: (() => void) | false]} moves
 */
export function pageButtons(position, ...moves) {
  const buttons = moves.map(([label, move]) => button(label, move || (() => {}), { isSmall: true, isDisabled: !move }));
  return h('nav.pager', { 'aria-label': 'Pages' }, h('span.muted', {}, position), buttons);
}

/**
 * A keyboard can scroll only what it can focus.
 * @param {HTMLElement} element
 */
function focusableIfScrolling(element) {
  if (element.scrollWidth > element.clientWidth) element.tabIndex = 0;
  else element.removeAttribute('tabindex');
}

/**
 * @param {MouseEvent} event
 * @param {string} address
 */
function open(event, address) {
  const isOnControl = event.target instanceof Element && event.target.closest('a, button, input, select, label');
  if (!isOnControl && !getSelection()?.toString()) navigate(address);
}

/** @param {Omit<Column<unknown>, 'cell'>} column */
function classOf({ isNumber, isOptional, fills, isActions }) {
  const classes = [isNumber && 'number', isOptional && 'optional', fills && 'fills', isActions && 'actions'];
  return classes.filter(Boolean).join(' ');
}
