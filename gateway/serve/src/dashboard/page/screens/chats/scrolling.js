// Where a chat's view starts, and how it moves as messages are added.

import { local } from '../../lib/view.js';

/** Within this many pixels of the end, the view follows new messages. */
const NEAR_END = 80;

/**
 * It is called before each drawing, and what it returns is called after that.
 * @param {Transcript} transcript
 * @param {boolean} startsAtEnd Unless a search has found a message.
 * @returns {Props['drawn']}
 */
export function scrolling(transcript, startsAtEnd) {
  const shown = local('chat end', () => ({ end: '' }));
  const end = endOf(transcript);
  const adjust = end !== shown.end && (isAtEnd() && transcript.later === null ? scrollToEnd : placeKeeper());
  shown.end = end;

  return (element, isFirst) => {
    if (isFirst) start(element, startsAtEnd);
    else if (adjust) adjust();
  };
}

/**
 * @param {Element} messages
 * @param {boolean} startsAtEnd
 */
function start(messages, startsAtEnd) {
  const found = messages.querySelector('.found mark') ?? messages.querySelector('.found');
  if (found) found.scrollIntoView({ block: 'center' });
  else if (startsAtEnd) scrollToEnd();
  else scrollTo(0, 0);
}

/**
 * It changes with each new message or result.
 * @param {Transcript} transcript
 */
function endOf({ messages }) {
  const last = messages.at(-1);
  const results = last?.message.role === 'assistant' ? last.message.calls.filter((call) => call.result) : [];
  return `${last?.position} ${results.length}`;
}

/** A long chat drops a message at the top for each that it gains, which must not move the one that is being read. */
function placeKeeper() {
  const messages = [...document.querySelectorAll('.chat-message')];
  const anchor = messages.find((message) => message.getBoundingClientRect().bottom > innerHeight / 2);
  const bottom = anchor?.getBoundingClientRect().bottom ?? 0;
  return () => anchor?.isConnected && scrollBy(0, anchor.getBoundingClientRect().bottom - bottom);
}

function isAtEnd() {
  return document.documentElement.scrollHeight - innerHeight - scrollY < NEAR_END;
}

function scrollToEnd() {
  scrollTo(0, document.documentElement.scrollHeight);
}
