// The Tools screen.

import { toolList } from './list.js';
import { toolPage } from './tool.js';

/** So that going back from a tool keeps the search. */
let listAddress = '#/tools';

/** @param {string[]} path */
export function toolsScreen([name]) {
  if (name) return toolPage(name, listAddress);

  listAddress = location.hash;
  return toolList();
}
