// The Runs screen.

import { page } from '../../components/layout.js';

export function runsScreen() {
  return page({ title: 'Runs' });
}
