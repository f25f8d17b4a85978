// Searching the MCP Registry.

import { button, searchInput } from '../../components/controls.js';
import { empty, loaded } from '../../components/feedback.js';
import { badge } from '../../components/text.js';
import { h } from '../../lib/dom.js';
import { count } from '../../lib/format.js';
import { query, refresh } from '../../lib/query.js';
import { param, setParams } from '../../lib/router.js';
import { local } from '../../lib/view.js';
import { chooseInstall } from './install.js';

/** It searches on Enter, since each search is a request to another host. */
export function registrySearch() {
  const words = param('q');
  const typed = local('registry search', () => ({ text: words }));
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    if (typed.text.trim() === words) refresh();
    setParams({ q: typed.text.trim() });
  };

  const input = searchInput('Search the registry', typed.text, (text) => Object.assign(typed, { text }));
  const hint = 'Type a part of a name, such as `github` or `postgres`. You see what will run before it is installed.';
  return [
    h('form.toolbar', { onsubmit, role: 'search' }, input, button('Search', 'submit')),
    words ? loaded(query('registry/search', { query: words }, []), results) : empty('search', 'Find a server', hint),
  ];
}

/** @param {RegistryPage} page */
function results({ servers, has_more, unreadable }) {
  const notes = [
    servers.length > 0 && 'Anyone can publish here, so check who a name belongs to.',
    has_more && 'There are more; search for a longer part of the name.',
    unreadable > 0 && `${count(unreadable, 'result')} could not be read.`,
  ];
  const none = 'The registry looks for the first word in names only. Try another word, or add the server by hand.';
  return [
    servers.length > 0
      ? h('ul.card.servers-results', {}, servers.map(result))
      : empty('search', 'No server matches', none),
    h('p.hint', {}, notes.filter(Boolean).join(' ')),
  ];
}

/** @param {RegistryServer} server */
function result({ name, description, version, remote, packages, deprecated }) {
  /**
   * @param {string} label
   * @param {string} placement
   */
  const choice = (label, placement = '') => button(label, () => chooseInstall(name, placement), { isSmall: true });
  const hasBoth = remote && packages.length > 0;
  const kinds = [...packages, ...(remote ? ['remote'] : [])].map((kind) => badge('neutral', kind));

  const title = [
    h('strong', {}, name),
    h('span.muted', {}, version),
    kinds,
    deprecated && badge('warning', 'Deprecated'),
  ];
  return h(
    'li',
    { key: name },
    h('div.servers-grow', {}, h('div.row', {}, title), h('p.muted', {}, description)),
    h('div.row', {}, hasBoth ? [choice('Use remote…', 'remote'), choice('Install…', 'local')] : choice('Install…')),
  );
}
