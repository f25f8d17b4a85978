// The arrow keys in a set of links that is one stop for Tab: left and right in their order, up and down by position.

/** @param {KeyboardEvent} event */
export function moveFocus(event) {
  const links = [.../** @type {HTMLElement} */ (event.currentTarget).querySelectorAll('a')];
  const index = links.indexOf(/** @type {HTMLAnchorElement} */ (event.target));
  if (index < 0 || event.altKey || event.ctrlKey || event.metaKey) return;

  /** @type {Record<string, () => HTMLElement | undefined>} */
  const targets = {
    ArrowLeft: () => links[index - 1],
    ArrowRight: () => links[index + 1],
    ArrowUp: () => nearest(links, links[index], -1),
    ArrowDown: () => nearest(links, links[index], 1),
    Home: () => links[0],
    End: () => links.at(-1),
  };
  if (!(event.key in targets)) return;
  event.preventDefault();
  targets[event.key]()?.focus();
}

/**
 * @param {HTMLElement[]} links
 * @param {HTMLElement} from
 * @param {1 | -1} direction
 */
function nearest(links, from, direction) {
  const origin = from.getBoundingClientRect();
  const measured = links.map((link) => {
    const { top, left, right } = link.getBoundingClientRect();
    return { link, ahead: (top - origin.top) * direction, aside: Math.abs(left + right - origin.left - origin.right) };
  });
  return measured.filter(({ ahead }) => ahead > 1).sort((a, b) => a.ahead - b.ahead || a.aside - b.aside)[0]?.link;
}
