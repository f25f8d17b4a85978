// The Servers screen. Adding is in the query rather than the path, since a server may have any name.

import { param } from '../../lib/router.js';
import { addPage } from './add.js';
import { listPage } from './list.js';
import { serverPage } from './server.js';

/** @param {string[]} path */
export function serversScreen([name, tab]) {
  if (name) return serverPage(name, tab);
  return param('add') ? addPage(param('add')) : listPage();
}
