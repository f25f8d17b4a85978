// The page is one function of its state, which is called again after each event and each reply.

import { Renderer } from './dom.js';

/** @type {Map<string, { value: unknown, dispose: () => void }>} */
const locals = new Map();
/** @type {Set<string>} */
const usedLocals = new Set();
/** @type {(() => void) | undefined} */
let draw;
let isScheduled = false;

/**
 * @param {Element} root
 * @param {() => Child} view
 */
export function mount(root, view) {
  const renderer = new Renderer(root, redraw);
  draw = () => {
    usedLocals.clear();
    renderer.draw(view());
    disposeUnusedLocals();
  };
  redraw();
}

export function redraw() {
  if (isScheduled) return;
  isScheduled = true;
  requestAnimationFrame(() => {
    isScheduled = false;
    draw?.();
  });
}

/**
 * State that lasts for as long as each drawing asks for it.
 * @template T
 * @param {string} key
 * @param {() => T} create
 * @param {(value: T) => void} [dispose]
 * @returns {T}
 */
export function local(key, create, dispose) {
  usedLocals.add(key);
  const known = locals.get(key);
  if (known) return /** @type {T} */ (known.value);

  const value = create();
  locals.set(key, { value, dispose: () => dispose?.(value) });
  return value;
}

function disposeUnusedLocals() {
  for (const [key, { dispose }] of locals) {
    if (usedLocals.has(key)) continue;
    locals.delete(key);
    dispose();
  }
}
