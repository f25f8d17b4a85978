// The result of a tool call: its text, JSON and images, cut to what a page can draw quickly.

import { h } from '../lib/dom.js';
import { saveAs } from '../lib/download.js';
import { count, number } from '../lib/format.js';
import { indentJson, isJsonContainer, jsonMember } from '../lib/json.js';
import { param, setParams } from '../lib/router.js';
import { button, segmented } from './controls.js';
import { notice } from './feedback.js';
import { codeBlock } from './text.js';

const MAX_TEXT = 100_000;
/** In characters of base64. */
const MAX_MEDIA = 16_000_000;
const MAX_BLOCKS = 100;
/** An SVG is a document, so it is not among them. */
const IMAGE_TYPE = /^image\/(png|jpeg|gif|webp|avif)$/i;
const AUDIO_TYPE = /^audio\/[\w.+-]+$/i;
/** @type {[string, string][]} */
const VIEWS = [
  ['', 'Content'],
  ['json', 'JSON'],
];

/**
 * @typedef {object} Part
 * @property {'text' | 'image' | 'audio' | 'other'} kind
 * @property {string} caption
 * @property {string} body The text, or the address of the media.
 */

/** Reading a large result takes a while, so it is done once and not at each drawing. */
export class McpResult {
  /** @type {Part[]} */
  #parts = [];
  #textLeft = MAX_TEXT;
  #mediaLeft = MAX_MEDIA;
  #isCut = false;
  #json;
  #indented;

  /** @param {string} json As the server wrote it. */
  constructor(json) {
    const { content, structuredContent, isError } = Object(JSON.parse(json));
    this.isError = isError === true;
    this.#json = json;
    this.#indented = indentJson(json, MAX_TEXT);

    // A sloppy server sends one block, or a bare text, in place of the list.
    const blocks = [content ?? []].flat().map((block) => (typeof block === 'string' ? { text: block } : block));
    this.#isCut = blocks.length > MAX_BLOCKS;
    for (const block of blocks.slice(0, MAX_BLOCKS)) this.#addBlock(Object(block));
    if (structuredContent !== undefined && structuredContent !== null) this.#addStructured();
  }

  /** As content or as JSON, whichever `resultSwitch` has chosen. */
  view() {
    return chosenView() === 'json' ? this.jsonView() : this.#contentView();
  }

  #contentView() {
    if (this.#parts.length === 0) return h('p.muted', {}, 'The result has no content. The JSON view shows all of it.');
    return [this.#isCut && this.#cutNotice(), this.#parts.map(partView)];
  }

  jsonView() {
    const isCut = this.#indented.length > MAX_TEXT;
    return [isCut && this.#cutNotice(), codeBlock('the result as JSON', this.#indented.slice(0, MAX_TEXT))];
  }

  #cutNotice() {
    const download = button('Download all', () => saveAs('result.json', this.#json), { isSmall: true });
    return notice('info', `The result has ${number(this.#json.length)} characters, so only part is shown.`, download);
  }

  /** @param {Record<string, unknown>} block */
  #addBlock(block) {
    const { text, data, blob, mimeType, uri, name } = Object(block.resource ?? block);
    const caption = [name, uri, mimeType].filter((label) => typeof label === 'string').join(' · ');
    const encoded = data ?? blob;

    if (typeof text === 'string') {
      const isCompactJson = text.length <= MAX_TEXT && !text.includes('\n') && isJsonContainer(text);
      this.#addText(caption, isCompactJson ? indentJson(text, MAX_TEXT) : text);
    } else if (typeof encoded === 'string') {
      // A type may have parameters, as in `audio/webm; codecs=opus`.
      this.#addMedia(caption, typeof mimeType === 'string' ? mimeType.split(';')[0].trim() : '', encoded);
    } else if (block.type === 'resource_link') {
      this.#add('other', `Link to a resource: ${caption}`);
    } else {
      this.#add('other', 'A block of an unknown kind, which the JSON view shows');
    }
  }

  /** Servers are asked to repeat it as text, and then once is enough. */
  #addStructured() {
    if (this.#textLeft === 0) {
      this.#isCut = true;
      return;
    }
    const text = indentJson(jsonMember(this.#json, 'structuredContent') ?? '', MAX_TEXT);
    const same = this.#parts.find((part) => part.body === text);
    if (same) same.caption = 'Structured content';
    else this.#addText('Structured content', text);
  }

  /**
   * @param {string} caption
   * @param {string} text
   */
  #addText(caption, text) {
    const shown = text.slice(0, this.#textLeft);
    this.#textLeft -= shown.length;
    this.#isCut ||= shown.length < text.length;
    if (shown) this.#add('text', caption, shown);
  }

  /**
   * @param {string} caption
   * @param {string} type
   * @param {string} base64
   */
  #addMedia(caption, type, base64) {
    const kind = IMAGE_TYPE.test(type) ? 'image' : AUDIO_TYPE.test(type) ? 'audio' : 'other';
    const described = `${caption} · ${count(Math.floor(base64.length * 0.75), 'byte')}`;
    if (kind === 'other' || base64.length > this.#mediaLeft) {
      this.#isCut = true;
      this.#add('other', `Not shown: ${described}`);
    } else {
      this.#mediaLeft -= base64.length;
      this.#add(kind, described, `data:${type};base64,${base64}`);
    }
  }

  /**
   * @param {Part['kind']} kind
   * @param {string} caption
   */
  #add(kind, caption, body = '') {
    this.#parts.push({ kind, caption: caption.slice(0, 500), body });
  }
}

export function resultSwitch() {
  return segmented('Result view', chosenView(), VIEWS, (view) => setParams({ result: view }));
}

function chosenView() {
  return param('result') === 'json' ? 'json' : '';
}

/** @param {Part} part */
function partView({ kind, caption, body }) {
  return h(
    'figure.result-part',
    {},
    caption && h('figcaption.hint', {}, caption),
    kind === 'text' && codeBlock('the result', body),
    kind === 'image' && h('img', { src: body, alt: 'An image in the result' }),
    kind === 'audio' && h('audio', { src: body, controls: true, 'aria-label': 'Audio in the result' }),
  );
}
