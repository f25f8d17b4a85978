// The Servers screen.

import { page } from '../../components/layout.js';

export function serversScreen() {
  return page({ title: 'Servers' });
}
