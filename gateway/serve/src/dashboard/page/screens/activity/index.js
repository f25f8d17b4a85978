// The Activity screen.

import { page } from '../../components/layout.js';

export function activityScreen() {
  return page({ title: 'Activity' });
}
