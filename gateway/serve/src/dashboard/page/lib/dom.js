// Describing elements, and making the document match that description. No text is ever parsed as markup.

/** @typedef {{ node: VNode | string, dom: Element | Text, children: Map<string, Drawn> }} Drawn */

const SVG = 'http://www.w3.org/2000/svg';
/** The user changes these too, so they are compared with the element rather than with the last drawing. */
const PROPERTIES = ['value', 'checked'];
/** @type {Record<string, RegExp>} */
const ALLOWED_ADDRESSES = {
  href: /^(#|https?:\/\/)/i,
  src: /^(\/icon\.svg$|data:(image\/(png|jpeg|gif|webp|avif)|audio\/[\w.+-]+);base64,)/i,
};
/** Characters that hide or reorder text. Joiners are left alone, since scripts and emoji need them. */
const INVISIBLE = /(?![\t\n\r])[\p{Cc}\u200b\u202a-\u202e\u2060-\u2069\ufeff\u{e0000}-\u{e007f}]/gu;

/**
 * @param {string} tag With its classes, as in `div.card`.
 * @param {Props} props
 * @param {...Child} children
 * @returns {VNode}
 */
export function h(tag, props = {}, ...children) {
  const [name, ...classes] = tag.split('.');
  const allClasses = [...classes, props.class].filter(Boolean).join(' ');
  return { tag: name, props: { ...props, class: allClasses || undefined }, children };
}

/** Draws into one element, and changes only what differs, so that focus, selection and scrolling stay. */
export class Renderer {
  /** @type {Map<string, Drawn>} */
  #drawn = new Map();
  /** @type {(() => void)[]} */
  #callbacks = [];
  /** @type {WeakMap<EventTarget, Props>} */
  #props = new WeakMap();
  #root;
  #afterEvent;

  /**
   * @param {Element} root
   * @param {() => void} afterEvent
   */
  constructor(root, afterEvent) {
    this.#root = root;
    this.#afterEvent = afterEvent;
  }

  /** @param {Child} content */
  draw(content) {
    const focused = document.activeElement;
    this.#drawn = this.#drawChildren(this.#root, this.#drawn, [content]);
    // A row that moves in its list loses the focus.
    const hasLostFocus = focused instanceof HTMLElement && focused !== document.activeElement;
    if (hasLostFocus && focused.isConnected) focused.focus({ preventScroll: true });

    for (const callback of this.#callbacks.splice(0)) callback();
  }

  /** @param {Event} event */
  handleEvent(event) {
    const handler = event.currentTarget && this.#props.get(event.currentTarget)?.[`on${event.type}`];
    if (typeof handler === 'function') handler(event);
    this.#afterEvent();
  }

  /**
   * @param {Element} parent
   * @param {Map<string, Drawn>} before
   * @param {Child[]} children
   */
  #drawChildren(parent, before, children) {
    const nodes = withKeys(children, '', new Map());
    for (const [key, drawn] of before) {
      if (!nodes.has(key)) drawn.dom.remove();
    }

    /** @type {Map<string, Drawn>} */
    const after = new Map();
    let next = parent.firstChild;
    for (const [key, node] of nodes) {
      const drawn = this.#drawNode(parent, before.get(key), node);
      if (drawn.dom === next) next = next.nextSibling;
      else parent.insertBefore(drawn.dom, next);
      after.set(key, drawn);
    }
    return after;
  }

  /**
   * @param {Element} parent
   * @param {Drawn | undefined} before
   * @param {VNode | string} node
   * @returns {Drawn}
   */
  #drawNode(parent, before, node) {
    if (before?.node === node) return before;
    if (typeof node === 'string') {
      const dom = before?.dom ?? new Text();
      dom.textContent = node.replace(INVISIBLE, (hidden) => `\\u{${hidden.codePointAt(0)?.toString(16)}}`);
      return { node, dom, children: new Map() };
    }

    const element = /** @type {HTMLElement} */ (before?.dom ?? createElement(node.tag, parent));
    this.#setAttributes(element, node.props);
    const children = this.#drawChildren(element, before?.children ?? new Map(), node.children);

    // After the children, since a `select` takes only a value that one of them has.
    for (const name of PROPERTIES) {
      const value = node.props[name];
      if (value !== undefined && Reflect.get(element, name) !== value) Reflect.set(element, name, value);
    }
    const { drawn } = node.props;
    if (drawn) this.#callbacks.push(() => drawn(element, !before));
    return { node, dom: element, children };
  }

  /**
   * @param {HTMLElement} element
   * @param {Props} props
   */
  #setAttributes(element, props) {
    const before = this.#props.get(element) ?? {};
    this.#props.set(element, props);

    for (const name of Object.keys({ ...before, ...props })) {
      const value = props[name];
      if (value === before[name] || name === 'key' || name === 'drawn' || PROPERTIES.includes(name)) continue;

      if (name.startsWith('on')) element.addEventListener(name.slice(2), this);
      else if (name === 'style') setStyle(element, props.style ?? {});
      else setAttribute(element, name, value);
    }
  }
}

/**
 * A node's key has its position and its tag, so one that comes or goes does not disturb its siblings.
 * @param {Child[]} children
 * @param {string} prefix
 * @param {Map<string, VNode | string>} nodes
 */
function withKeys(children, prefix, nodes) {
  for (const [index, child] of children.entries()) {
    if (child === null || child === undefined || typeof child === 'boolean') continue;

    const position = `${prefix}${index}`;
    if (Array.isArray(child)) {
      withKeys(child, `${position}.`, nodes);
    } else if (typeof child === 'object') {
      const ownKey = `${prefix}${child.tag}=${child.props.key}`;
      const hasOwnKey = child.props.key !== undefined && !nodes.has(ownKey);
      nodes.set(hasOwnKey ? ownKey : `${position} ${child.tag}`, child);
    } else {
      nodes.set(position, String(child));
    }
  }
  return nodes;
}

/**
 * @param {string} tag
 * @param {Element} parent
 */
function createElement(tag, parent) {
  const isSvg = tag === 'svg' || (parent.namespaceURI === SVG && parent.localName !== 'foreignObject');
  return isSvg ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {unknown} value
 */
function setAttribute(element, name, value) {
  const isFlag = typeof value === 'boolean' && !name.startsWith('aria-') && name !== 'spellcheck';
  const isRefused = ALLOWED_ADDRESSES[name]?.test(String(value)) === false;

  if (value === undefined || value === null || isRefused) element.removeAttribute(name);
  else if (isFlag) element.toggleAttribute(name, value);
  else element.setAttribute(name, String(value));
}

/**
 * The content security policy refuses the `style` attribute, but not this.
 * @param {HTMLElement} element
 * @param {Record<string, string | number>} style
 */
function setStyle(element, style) {
  element.style.cssText = '';
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, String(value));
}

/**
 * The text of the field that an event came from.
 * @param {Event} event
 */
export function inputValue(event) {
  return /** @type {HTMLInputElement} */ (event.currentTarget).value;
}
