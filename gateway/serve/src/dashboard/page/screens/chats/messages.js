// A chat's messages. Thinking, calls and attachments are folded, and drawn only once they are opened.

import { button } from '../../components/controls.js';
import { icon } from '../../components/icons.js';
import { badge, copyButton } from '../../components/text.js';
import { h } from '../../lib/dom.js';
import { count } from '../../lib/format.js';
import { param, setParams } from '../../lib/router.js';
import { local } from '../../lib/view.js';
import { block, contains, marked, prose } from './prose.js';

/**
 * @typedef {object} Place
 * @property {string} key Names a message, or a part of one, in the address.
 * @property {string} search The text to mark.
 * @property {boolean} isFound Whether it is in the message that the search found.
 * @property {string[]} toggled The keys of the folds that the user has opened, or has closed where they start open.
 */

/** In characters. A longer text is cut until all of it is asked for. */
const LONG_TEXT = 20_000;
const PREVIEW = 200;

/** @param {Transcript} transcript */
export function messageList({ messages, found }) {
  const search = param('q').trim();
  const toggled = toggledFolds();
  return messages.map(({ position, message }, index) => {
    const place = { key: String(position), search, isFound: position === found, toggled };
    const speaker = speakerOf(message);
    const isNewSpeaker = index === 0 || speaker !== speakerOf(messages[index - 1].message);
    return h(
      'article.chat-message',
      { key: position, class: `${message.role}${place.isFound ? ' found' : ''}` },
      speaker && h('h2.chat-speaker', { class: !isNewSpeaker && 'unseen' }, speaker),
      content(message, place),
    );
  });
}

/** @param {ChatMessage} message */
function speakerOf(message) {
  if (message.role === 'assistant') return message.model || 'Model';
  return message.role === 'user' ? 'You' : '';
}

/**
 * @param {ChatMessage} message
 * @param {Place} place
 * @returns {Child}
 */
function content(message, place) {
  switch (message.role) {
    case 'user': {
      const typed = (/** @type {string} */ text) => h('p.prose', {}, marked(text, place.search));
      return [
        h('div.chat-typed', {}, limited(message.text.trim(), place, typed), imageNote(message.images)),
        message.attached && textFold('Attachments', message.attached, within(place, 'a'), block),
      ];
    }
    case 'assistant':
      return [
        message.thinking && textFold('Thinking', message.thinking, within(place, 't'), prose),
        message.text.trim() &&
          h(
            'div.chat-answer',
            {},
            limited(message.text, place, (text) => prose(text, place.search)),
          ),
        message.calls.map((call, index) => callFold(call, within(place, index))),
      ];
    case 'result':
      return callFold({ id: message.id, name: 'Result of an earlier call', arguments: {}, result: message }, place);
    case 'summary':
      return textFold('Summary of the older messages', message.text, place, prose);
  }
}

/**
 * @param {Place} place
 * @param {string | number} part
 */
function within(place, part) {
  return { ...place, key: `${place.key}.${part}` };
}

/**
 * @param {string} title
 * @param {string} text
 * @param {Place} place
 * @param {(text: string, search: string) => Child} view
 */
function textFold(title, text, place, view) {
  const heading = [h('span.chat-fold-title', {}, title), preview(text)];
  return fold(heading, [text], place, () => limited(text, place, (shown) => view(shown, place.search)));
}

/**
 * @param {ChatCall} call
 * @param {Place} place
 */
function callFold({ name, arguments: given, result }, place) {
  const isObject = typeof given === 'object' && !Array.isArray(given);
  /** @type {[string, JsonValue][]} */
  const members = isObject ? Object.entries(given ?? {}) : [['arguments', given]];
  const texts = members.map(([, value]) => (typeof value === 'string' ? value : JSON.stringify(value, null, 2)));

  const heading = [
    h('span.chat-fold-title.mono', {}, name),
    preview(texts.map((text) => text.slice(0, PREVIEW)).join(' · ')),
    result ? result.is_error && badge('bad', 'Failed') : badge('neutral', 'No result yet'),
  ];
  const body = () => [
    members.map(([member], index) => section(member, texts[index], within(place, index))),
    result && section(result.is_error ? 'Error' : 'Result', result.text, within(place, 'r')),
    result && imageNote(result.images),
  ];
  return fold(heading, [...texts, result?.text ?? ''], place, body);
}

/**
 * @param {string} title
 * @param {string} text
 * @param {Place} place
 */
function section(title, text, place) {
  return h(
    'div.chat-section',
    {},
    h('div.row', {}, h('h3.hint.cut', {}, title), text && copyButton(`Copy ${title}`, text)),
    text ? limited(text, place, (shown) => block(shown, place.search)) : h('p.hint', {}, 'No text'),
  );
}

/**
 * @param {Child} heading
 * @param {string[]} texts It starts open if the search found one of them.
 * @param {Place} place
 * @param {() => Child} body
 */
function fold(heading, texts, { key, search, isFound, toggled }, body) {
  const isOpen = toggled.includes(key) !== (isFound && texts.some((text) => contains(text, search)));
  return h(
    'div.chat-fold',
    {},
    h('button', { type: 'button', 'aria-expanded': isOpen, onclick: () => toggleFold(key) }, icon('right'), heading),
    isOpen && h('div.chat-fold-body', {}, body()),
  );
}

function toggledFolds() {
  return param('open').split('_').filter(Boolean);
}

/**
 * It reads the address again, since another fold may have been toggled after the last drawing.
 * @param {string} key
 */
function toggleFold(key) {
  const toggled = toggledFolds();
  const changed = toggled.includes(key) ? toggled.filter((other) => other !== key) : [...toggled, key];
  setParams({ open: changed.join('_') });
}

/** @param {string} text */
function preview(text) {
  return h('span.muted.cut', {}, text.slice(0, PREVIEW));
}

/**
 * @param {string} text
 * @param {Place} place
 * @param {(text: string) => Child} view
 */
function limited(text, { key, isFound, search }, view) {
  if (text.length <= LONG_TEXT) return view(text);

  const state = local(`chat text ${key}`, () => ({ isWhole: isFound && contains(text.slice(LONG_TEXT), search) }));
  const toggle = () => {
    state.isWhole = !state.isWhole;
  };
  const label = state.isWhole ? 'Show less' : `Show all ${count(text.length, 'character')}`;
  return [
    view(state.isWhole ? text : `${text.slice(0, LONG_TEXT)}…`),
    h('div', {}, button(label, toggle, { isSmall: true })),
  ];
}

/** @param {number} images */
function imageNote(images) {
  return images > 0 && h('p.hint', {}, `With ${count(images, 'image')}, not shown here`);
}
