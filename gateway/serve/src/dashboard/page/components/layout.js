// The parts that a screen is laid out with.

import { h } from '../lib/dom.js';
import { icon } from './icons.js';

/**
 * @typedef {object} Heading
 * @property {string} title It is the tab's title too.
 * @property {[label: string, href: string]} [parent]
 * @property {Child} [status] Beside the title.
 * @property {Child} [summary] Below it.
 * @property {Child} [actions]
 */

/**
 * @param {Heading} heading
 * @param {...Child} children
 */
export function page({ title, parent, status, summary, actions }, ...children) {
  const setTitle = () => {
    document.title = `${title} · clotho`;
  };
  const header = h(
    'header.page-header',
    {},
    h(
      'div.page-heading',
      {},
      parent && h('a.page-parent', { href: parent[1] }, icon('left'), parent[0]),
      h('div.row', {}, h('h1', { drawn: setTitle }, title), status),
      summary && h('p.muted', {}, summary),
    ),
    actions && h('div.row', {}, actions),
  );
  return h('div.page', {}, header, children);
}

/**
 * @param {string} label
 * @param {{ label: Child, href: string, isCurrent: boolean }[]} items
 */
export function tabs(label, items) {
  const links = items.map((item) =>
    h('a', { href: item.href, 'aria-current': item.isCurrent ? 'page' : null }, item.label),
  );
  return h('nav.tabs', { 'aria-label': label }, links);
}

/**
 * A bordered section. A table in it reaches its edges.
 * @param {{ title?: Child, actions?: Child }} heading
 * @param {...Child} children
 */
export function card({ title, actions }, ...children) {
  const header = title && h('header.card-header', {}, h('h2', {}, title), actions && h('div.row', {}, actions));
  return h('section.card', {}, header, h('div.card-body', {}, children));
}

/**
 * A row of filters.
 * @param {...Child} children
 */
export function toolbar(...children) {
  return h('div.toolbar', {}, children);
}

/**
 * The few figures at the top of a screen.
 * @param {{ label: string, value: Child, detail?: Child, tone?: Tone }[]} items
 */
export function stats(items) {
  const tiles = items.map(({ label, value, detail, tone }) =>
    h('div', {}, h('dt', {}, label), h('dd', { class: tone }, value), detail && h('dd.hint', {}, detail)),
  );
  return h('dl.stats', {}, tiles);
}

/**
 * Names and their values. One without a value is left out.
 * @param {[name: string, value: Child][]} pairs
 */
export function facts(pairs) {
  const rows = pairs.map(([name, value]) => (value || value === 0) && [h('dt', {}, name), h('dd', {}, value)]);
  return h('dl.facts', {}, rows);
}
