// The Access screen.

import { page } from '../../components/layout.js';

export function accessScreen() {
  return page({ title: 'Access' });
}
