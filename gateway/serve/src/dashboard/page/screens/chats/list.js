// The saved chats, and searching them.

import { button, searchInput } from '../../components/controls.js';
import { empty, loaded, notice, waiting } from '../../components/feedback.js';
import { toolbar } from '../../components/layout.js';
import { pageButtons, table } from '../../components/table.js';
import { badge, time } from '../../components/text.js';
import { h } from '../../lib/dom.js';
import { query } from '../../lib/query.js';
import { href, param, setParams } from '../../lib/router.js';
import { cost, tokens } from './figures.js';
import { marked } from './prose.js';

export function chatList() {
  const text = param('q');
  const page = /^[1-9]\d{0,8}$/.test(param('page')) ? Number(param('page')) : 1;
  const listing = query('chats/browse', { text, page: page - 1 }, ['chats'], 'list');

  const search = searchInput('Search messages, calls and ids', text, (q) => setParams({ q, page: null }));
  const isSearching = listing.isStale && text && listing.data;
  return [
    toolbar(search, isSearching && waiting('Searching…')),
    loaded(listing, ({ chats, has_more, problems }) => [
      problems.length > 0 && notice('warning', `Not searched: ${problems.slice(0, 3).join('\n')}`),
      chats.length > 0 ? chatTable(chats, text.trim()) : nothing(text.trim(), page),
      (has_more || page > 1) && pages(page, has_more),
    ]),
  ];
}

/** @param {ChatInfo} chat */
export function titleOf(chat) {
  return chat.title || `Chat ${chat.id}`;
}

/** @param {ChatInfo} chat */
export function chatBadge(chat) {
  if (chat.error) return badge('bad', 'Unreadable');
  return chat.source === 'python_clotho' && badge('neutral', 'Python Clotho');
}

/**
 * @param {ChatListing['chats']} chats
 * @param {string} text
 */
function chatTable(chats, text) {
  /** @param {ChatListing['chats'][number]} chat */
  const address = (chat) => href(['chats', chat.id], { q: chat.excerpt && text });
  /** @param {ChatListing['chats'][number]} chat */
  const name = (chat) =>
    h(
      'div.chat-name',
      {},
      h('div.row', {}, h('a.cut', { href: address(chat) }, h('strong', {}, titleOf(chat))), chatBadge(chat)),
      chat.excerpt && h('p.hint.cut', {}, marked(chat.excerpt, text)),
    );
  /** @param {ChatInfo} chat */
  const folder = (chat) => h('span.muted', { title: chat.folder }, chat.folder.split('/').at(-1));

  return table({
    label: 'Chats',
    rows: chats,
    key: (chat) => chat.id,
    href: address,
    columns: [
      { title: 'First message', fills: true, cell: name },
      { title: 'Folder', isOptional: true, cell: folder },
      { title: 'Tokens', isNumber: true, isOptional: true, cell: (chat) => tokens(chat.usage, 'total') },
      { title: 'Cost', isNumber: true, isOptional: true, cell: (chat) => cost(chat.usage) },
      { title: 'Updated', isNumber: true, cell: (chat) => h('span.muted', {}, time(chat.updated)) },
    ],
  });
}

/**
 * @param {string} text
 * @param {number} page
 */
function nothing(text, page) {
  if (page > 1) {
    const first = button('Go to the first page', () => setParams({ page: null }));
    return empty('chats', 'No chats on this page', 'The list is shorter than that.', first);
  }
  if (text) {
    const clear = button('Clear the search', () => setParams({ q: null }));
    return empty('search', 'No chat has that text', 'The text is matched as a whole, so try fewer words.', clear);
  }
  return empty('chats', 'No chats yet', 'Run `clotho` in a terminal to start one. It shows here as it goes on.');
}

/**
 * There is no total, since a search stops once it has filled its page.
 * @param {number} page
 * @param {boolean} hasMore
 */
function pages(page, hasMore) {
  /** @param {number} target */
  const moveTo = (target) => () => {
    setParams({ page: target > 1 ? target : null });
    scrollTo(0, 0);
  };
  return pageButtons(`Page ${page}`, ['Newer', page > 1 && moveTo(page - 1)], ['Older', hasMore && moveTo(page + 1)]);
}
