// One chat: what is known about it, and one part of its messages.

import { button } from '../../components/controls.js';
import { confirm } from '../../components/dialog.js';
import { errorNotice, loaded, notice } from '../../components/feedback.js';
import { card, facts, page } from '../../components/layout.js';
import { codeBlock, time } from '../../components/text.js';
import { toast } from '../../components/toasts.js';
import { request } from '../../lib/api.js';
import { h } from '../../lib/dom.js';
import { query } from '../../lib/query.js';
import { href, hrefWith, navigate, param } from '../../lib/router.js';
import { cost, tokens } from './figures.js';
import { chatBadge, titleOf } from './list.js';
import { messageList } from './messages.js';
import { scrolling } from './scrolling.js';

/** @param {string} id */
export function chatPage(id) {
  const part = partInAddress();
  const reply = query('chats/transcript', { chat: id, part }, ['chats']);
  const chat = reply.data?.chat;
  /** @type {[string, string]} */
  const parent = ['Chats', href(['chats'], { q: param('q') })];
  if (reply.error)
    return page({ title: `Chat ${id}`, parent, actions: deletionIfListed(id) }, errorNotice(reply.error));

  const actions = chat && [
    button('View calls', { href: href(['activity'], { chat: id }) }, { icon: 'activity' }),
    deletion(chat),
  ];
  return page(
    { title: chat ? titleOf(chat) : 'Chat', parent, status: chat && chatBadge(chat), actions },
    loaded(reply, (transcript) => [
      transcript.problems.map((problem) => notice('warning', problem)),
      h('div.columns.with-aside.chat-layout', {}, details(transcript), conversation(transcript, part)),
    ]),
  );
}

/** @returns {TranscriptPart} */
function partInAddress() {
  const isPosition = (/** @type {string} */ name) => /^\d{1,15}$/.test(param(name));
  if (isPosition('from')) return { from: Number(param('from')) };
  if (isPosition('before')) return { before: Number(param('before')) };
  return param('q').trim() ? { around: param('q') } : 'latest';
}

/** @param {Transcript} transcript */
function details({ chat, resume }) {
  const { usage } = chat;
  const pricing = href(['chats', 'usage'], { since: 'all' });
  const lacksPrice = usage && (usage.cost === undefined || Boolean(usage.unpriced));
  const known = facts([
    ['Updated', time(chat.updated)],
    ['Folder', chat.folder],
    ['Input', usage && [tokens(usage, 'input'), ' tokens']],
    ['Cached', usage?.cached ? [tokens(usage, 'cached'), ' of those'] : null],
    ['Output', usage && [tokens(usage, 'output'), ' tokens']],
    ['Cost', [cost(usage), lacksPrice && [' · ', h('a', { href: pricing }, 'How to set a price')]]],
  ]);
  return h(
    'aside',
    { 'aria-label': 'About this chat' },
    card({}, known, h('h2', {}, 'Resume in a terminal'), codeBlock('the command that resumes it', resume)),
  );
}

/**
 * @param {Transcript} transcript
 * @param {TranscriptPart} part
 */
function conversation(transcript, part) {
  const { chat, messages, earlier, later } = transcript;
  /** @param {{ from?: number, before?: number }} position */
  const at = (position) => ({ href: hrefWith({ from: null, before: null, open: null, ...position }) });
  const small = { isSmall: true };

  const last = messages.at(-1)?.message;
  const isAnswered = last?.role === 'summary' || (last?.role === 'assistant' && last.calls.length === 0);
  const startsAtEnd = part === 'latest' ? earlier !== null || !isAnswered : 'before' in part;
  return h(
    'section.chat-messages',
    { 'aria-label': 'Messages', key: JSON.stringify([chat.id, part]), drawn: scrolling(transcript, startsAtEnd) },
    earlier !== null &&
      h(
        'div.chat-more',
        {},
        button('Earlier messages', at({ before: earlier }), small),
        button('First', at({ from: 0 }), small),
      ),
    messageList(transcript),
    !last &&
      h('p.muted', {}, 'There are no messages here. ', h('a', { href: href(['chats', chat.id]) }, 'Show the latest')),
    later !== null &&
      h(
        'div.chat-more',
        {},
        button('Later messages', at({ from: later }), small),
        button('Latest', { href: href(['chats', chat.id]) }, small),
      ),
    later === null &&
      last &&
      !isAnswered &&
      h('p.hint', {}, 'This turn has no final answer. If it is still running, the rest will appear here.'),
  );
}

/**
 * A chat that cannot be read can still be deleted.
 * @param {string} id
 */
function deletionIfListed(id) {
  const chat = query('chats', { id_prefix: id, limit: 1 }, ['chats']).data?.chats[0];
  return chat?.id === id && deletion(chat);
}

/** @param {ChatInfo} chat */
function deletion(chat) {
  const effect =
    chat.source === 'python_clotho'
      ? "It is no longer listed here. Python Clotho's own file stays."
      : 'Its messages are deleted for good. What it spent stays in the usage, without its title.';
  const remove = async () => {
    const { original } = await request('chats/delete', { chat: chat.id });
    navigate(href(['chats'], { q: param('q') }));
    if (original) toast('info', `Deleted the chat. Python Clotho's own file is left as it is: ${original}`);
    else toast('good', 'Deleted the chat.');
  };
  const ask = () => confirm({ title: `Delete “${titleOf(chat)}”?`, text: effect, label: 'Delete chat' }, remove);
  return button('Delete', ask, { icon: 'trash' });
}
