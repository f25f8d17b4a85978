// The page that adds a server: from the registry, or by its command or its URL.

import { page, tabs } from '../../components/layout.js';
import { href, param } from '../../lib/router.js';
import { entryForm } from './entry-form.js';
import { installPage } from './install.js';
import { registrySearch } from './registry.js';

const WAYS = { registry: 'Registry', command: 'Local command', url: 'Remote URL' };

/** @param {string} way */
export function addPage(way) {
  if (param('install')) return installPage(param('install'));

  const items = Object.entries(WAYS).map(([add, label]) => ({
    label,
    href: href(['servers'], { add }),
    isCurrent: add === way,
  }));
  return page(
    { title: 'Add a server', parent: ['Servers', href(['servers'])] },
    tabs('Ways to add a server', items),
    way === 'command' || way === 'url' ? entryForm(way) : registrySearch(),
  );
}
