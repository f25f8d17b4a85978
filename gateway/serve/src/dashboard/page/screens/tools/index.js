// The Tools screen.

import { page } from '../../components/layout.js';

export function toolsScreen() {
  return page({ title: 'Tools' });
}
