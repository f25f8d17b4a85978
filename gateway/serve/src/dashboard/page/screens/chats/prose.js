// A model's text, with the little Markdown that makes it readable. Links and images stay as they were written.

import { copyButton } from '../../components/text.js';
import { h } from '../../lib/dom.js';

const FENCE = /^\s*(`{3,}|~{3,})([^`]*)$/;
const HEADING = /^#{1,6} +(.*)/;
const TABLE_RULE = /^[-:| ]*$/;
const INLINE = /(`[^`\n]+`|(?<![\w*])\*\*[^*\s][^*\n]*\*\*)/;

/**
 * @param {string} text
 * @param {string} search
 */
export function prose(text, search) {
  const lines = text.split(/\r?\n/);
  /** @type {Child[]} */
  const blocks = [];
  for (let start = 0; start < lines.length; ) {
    const [node, end] = blockAt(lines, start, search);
    blocks.push(node);
    start = end;
  }
  return blocks;
}

/**
 * Text as it is, which scrolls if it is long.
 * @param {string} text
 * @param {string} search
 */
export function block(text, search) {
  return h('div.code-block', {}, h('pre', { tabindex: 0 }, marked(text, search)));
}

/**
 * @param {string} text
 * @param {string} search
 * @returns {Child}
 */
export function marked(text, search) {
  if (!search) return text;
  // A common letter must not make an element for each time that it occurs.
  const parts = text.split(pattern(search));
  const first = parts.slice(0, 100).map((part, index) => (index % 2 ? h('mark', {}, part) : part));
  return [first, parts.slice(100).join('')];
}

/**
 * @param {string} text
 * @param {string} search
 */
export function contains(text, search) {
  return search !== '' && pattern(search).test(text);
}

/** @param {string} search */
function pattern(search) {
  return new RegExp(`(${search.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')})`, 'iu');
}

/**
 * @param {string[]} lines
 * @param {number} start
 * @param {string} search
 * @returns {[node: Child, end: number]}
 */
function blockAt(lines, start, search) {
  /** @param {(line: string) => unknown} isEnd */
  const endAt = (isEnd) => {
    let end = start + 1;
    while (end < lines.length && !isEnd(lines[end])) end += 1;
    return end;
  };
  const first = lines[start];
  if (!first.trim()) return [null, start + 1];

  const fence = FENCE.exec(first)?.[1];
  if (fence) {
    const end = endAt((line) => line.trim().startsWith(fence) && !line.replaceAll(fence[0], '').trim());
    const code = lines.slice(start + 1, end).join('\n');
    const { children } = block(code, search);
    return [h('div.code-block', {}, children, copyButton('Copy the code', code)), end + 1];
  }

  const heading = HEADING.exec(first)?.[1];
  if (heading) return [h('h3', {}, inline(heading, search)), start + 1];

  const isRow = (/** @type {string} */ line) => line.startsWith('|');
  const end = endAt((line) => !line.trim() || FENCE.test(line) || HEADING.test(line) || isRow(line) !== isRow(first));
  const own = lines.slice(start, end);
  return [(isRow(first) && tableOf(own, search)) || h('p.prose', {}, inline(own.join('\n'), search)), end];
}

/**
 * Lines with uneven cells stay text, so that nothing is lost.
 * @param {string[]} lines
 * @param {string} search
 */
function tableOf(lines, search) {
  const [titles, rule, ...rows] = lines.map((line) =>
    line
      .trim()
      .replace(/^\||\|$/g, '')
      .split('|'),
  );
  if (!rule || !TABLE_RULE.test(lines[1]) || rows.some((row) => row.length !== titles.length)) return null;

  /** @type {(tag: string, cells: string[]) => Child} */
  const row = (tag, cells) =>
    h(
      'tr',
      {},
      cells.map((cell) => h(tag, {}, inline(cell.trim(), search))),
    );
  const body = rows.map((cells) => row('td', cells));
  return h('div.table', { tabindex: 0 }, h('table', {}, h('thead', {}, row('th', titles)), h('tbody', {}, body)));
}

/**
 * @param {string} text
 * @param {string} search
 * @returns {Child}
 */
function inline(text, search) {
  return text.split(INLINE).map((part, index) => {
    if (index % 2 === 0) return marked(part, search);
    return part[0] === '`'
      ? h('code', {}, marked(part.slice(1, -1), search))
      : h('strong', {}, inline(part.slice(2, -2), search));
  });
}
