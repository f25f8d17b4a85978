// Each view's address, which is in the fragment: `#/servers/github?tab=log`.

import { redraw } from './view.js';

/** @typedef {Record<string, string | number | null | undefined>} Params An empty value is left out. */

export function route() {
  const [path, ...query] = location.hash.replace(/^#\/?/, '').split('?');
  return { path: path.split('/').filter(Boolean).map(decode), params: new URLSearchParams(query.join('?')) };
}

/**
 * A parameter of the address, or an empty text.
 * @param {string} name
 */
export function param(name) {
  return route().params.get(name) ?? '';
}

/**
 * @param {string[]} path
 * @param {Params} params
 */
export function href(path, params = {}) {
  const pairs = Object.entries(params).map(([name, value]) => [name, String(value ?? '')]);
  const query = new URLSearchParams(pairs.filter(([, value]) => value !== '')).toString();
  return `#/${path.map(encodeURIComponent).join('/')}${query && `?${query}`}`;
}

/**
 * This view's address, with some parameters changed.
 * @param {Params} changes
 */
export function hrefWith(changes) {
  const { path, params } = route();
  return href(path, { ...Object.fromEntries(params), ...changes });
}

/** @param {string} address */
export function navigate(address) {
  location.hash = address;
}

/**
 * For a filter or a search, which must not add a step to the history with each key.
 * @param {Params} changes
 */
export function setParams(changes) {
  history.replaceState(null, '', hrefWith(changes));
  redraw();
}

/**
 * An address that was typed may have a `%` that escapes nothing.
 * @param {string} segment
 */
function decode(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}
