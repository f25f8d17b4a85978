// The Chats screen.

import { page } from '../../components/layout.js';

export function chatsScreen() {
  return page({ title: 'Chats' });
}
