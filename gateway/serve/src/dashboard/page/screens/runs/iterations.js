// Choosing which iteration of a loop the graph shows.

import { button } from '../../components/controls.js';
import { h } from '../../lib/dom.js';
import { number } from '../../lib/format.js';
import { hrefWith, navigate } from '../../lib/router.js';
import { moveFocus } from './graph-keys.js';
import { lookOf } from './states.js';

/**
 * @param {StepNode} loop
 * @param {string} chosen A step inside the loop stays chosen in another iteration.
 */
export function iterationPicker({ id, iterations }, chosen) {
  if (!iterations || iterations.begun === 0) return null;

  const { is_for_each, begun, failed, shown, page, page_start, first_failed } = iterations;
  const noun = is_for_each ? 'Item' : 'Iteration';
  const inner = chosen.slice(id.length).replace(/^\[\d+\]/, '');
  /** @param {number} index */
  const address = (index) => hrefWith({ step: `${id}[${index}]${inner}` });

  const cells = page.map((status, position) => {
    const index = page_start + position;
    const { tone, label } = lookOf(status);
    const name = `${noun} ${index}: ${label}`;
    const isShown = index === Math.min(shown, begun - 1);
    const props = { 'aria-label': name, title: name, 'aria-current': isShown, tabindex: isShown ? 0 : -1 };
    return h('a', { key: index, class: tone, href: address(index), ...props }, index);
  });

  const end = page_start + page.length;
  /** @type {(label: string, icon: 'left' | 'right', index: number) => Child} */
  const turn = (label, icon, index) =>
    button(label, () => navigate(address(index)), {
      icon,
      isIconOnly: true,
      isSmall: true,
      isDisabled: index < 0 || index >= begun,
    });
  const pages = begun > page.length && [
    h('span.hint', {}, `${page_start}–${end - 1} of ${number(begun)}`),
    turn(`Earlier ${noun.toLowerCase()}s`, 'left', page_start - 1),
    turn(`Later ${noun.toLowerCase()}s`, 'right', end),
  ];

  const failures = first_failed.map((index, at) => [at > 0 && ', ', h('a', { href: address(index) }, index)]);
  const more = failed > first_failed.length && ` and ${number(failed - first_failed.length)} more`;
  return h(
    'div.step-part',
    {},
    h('div.row', {}, h('h3', {}, `${noun}s`), pages),
    h('div.step-iterations', { role: 'group', 'aria-label': `${noun}s`, onkeydown: moveFocus }, cells),
    failed > 0 && h('p.hint', {}, 'Failed: ', failures, more),
  );
}
