// Line icons on a grid of 24.

import { h } from '../lib/dom.js';

const PATHS = {
  servers: 'M4 4.5h16v6H4zM4 13.5h16v6H4zM7.5 7.5h.01M7.5 16.5h.01',
  tools: 'M4 4h6.5v6.5H4zM13.5 4H20v6.5h-6.5zM4 13.5h6.5V20H4zM16.75 13.5V20M13.5 16.75H20',
  activity: 'M3 12h4l3-7 4 14 3-7h4',
  runs: 'M3 9.5h5v5H3zM16 4h5v5h-5zM16 15h5v5h-5zM8 12h4M16 6.5h-4v11h4',
  chats: 'M4 5h16v11h-9l-4 4v-4H4z',
  access: 'M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3',
  plus: 'M12 5v14M5 12h14',
  close: 'M6 6l12 12M18 6L6 18',
  check: 'M5 13l4 4L19 7',
  search: 'M17 10.5a6.5 6.5 0 1 1-13 0 6.5 6.5 0 0 1 13 0M15.5 15.5L20 20',
  copy: 'M9 9h11v11H9zM5 15H4V4h11v1',
  play: 'M7 5l12 7-12 7z',
  pause: 'M8 5v14M16 5v14',
  stop: 'M6 6h12v12H6z',
  restart: 'M19.5 13a7.5 7.5 0 1 1-2.2-6.3L20 9M20 4v5h-5',
  trash: 'M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13',
  warning: 'M12 4l9 16H3zM12 10v4M12 17h.01',
  info: 'M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0M12 11v5M12 8h.01',
  clock: 'M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0M12 7v5l3 2',
  shield: 'M12 3l8 3v6c0 4-3 7.5-8 9-5-1.5-8-5-8-9V6z',
  key: 'M12 16a4 4 0 1 1-8 0 4 4 0 0 1 8 0M11 13l9-9M16 8l3 3',
  theme: 'M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0M12 3v18M12 9l5-4.5M12 14l8-6.5M12 19l9-7',
  left: 'M15 6l-6 6 6 6',
  right: 'M9 6l6 6-6 6',
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  return h('svg.icon', { viewBox: '0 0 24 24', 'aria-hidden': true }, h('path', { d: PATHS[name] }));
}
