// The Chats screen: the list, one chat, and what was spent.

import { page, tabs } from '../../components/layout.js';
import { href } from '../../lib/router.js';
import { chatPage } from './chat.js';
import { chatList } from './list.js';
import { usageView } from './usage.js';

/** @param {string[]} path */
export function chatsScreen([name]) {
  const isUsage = name === 'usage';
  if (name && !isUsage) return chatPage(name);

  const views = tabs('Views', [
    { label: 'Saved chats', href: href(['chats']), isCurrent: !isUsage },
    { label: 'Usage', href: href(['chats', 'usage']), isCurrent: isUsage },
  ]);
  const summary = 'What you and your models said, and the tokens that it took.';
  return page({ title: 'Chats and usage', summary }, views, isUsage ? usageView() : chatList());
}
