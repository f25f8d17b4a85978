// A few servers' names in a line of text.

import { h } from '../../lib/dom.js';
import { number } from '../../lib/format.js';
import { href } from '../../lib/router.js';

const MAX_SHOWN = 5;

/** @param {string[]} names */
export function serverLinks(names) {
  const links = names
    .slice(0, MAX_SHOWN)
    .map((name, index) => [index > 0 && ', ', h('a.link', { href: href(['servers', name]) }, name)]);
  const rest = names.slice(MAX_SHOWN);
  return [links, rest.length > 0 && h('span', { title: rest.join(', ') }, ` and ${number(rest.length)} more`)];
}
