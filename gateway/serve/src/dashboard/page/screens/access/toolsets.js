// The list of toolsets.

import { button } from '../../components/controls.js';
import { empty, loaded } from '../../components/feedback.js';
import { table } from '../../components/table.js';
import { badge } from '../../components/text.js';
import { h } from '../../lib/dom.js';
import { number } from '../../lib/format.js';
import { query } from '../../lib/query.js';
import { href } from '../../lib/router.js';
import { isUnsaved } from './draft.js';
import { section } from './section.js';

export function toolsetsView() {
  const create = { href: href(['access', 'toolsets'], { new: 1 }) };
  const content = loaded(query('toolsets', {}, ['config']), ({ toolsets }) => {
    if (toolsets.length > 0) return toolsetTable(toolsets);

    const nextStep = 'Make one to give a client or a token only some servers, or only the tools that read.';
    return empty('tools', 'No toolsets yet', nextStep, button('Create a toolset', create));
  });
  return section('toolsets', button('New toolset', create, { kind: 'primary', icon: 'plus' }), content);
}

/** @param {string} name */
export function toolsetHref(name) {
  return href(['access', 'toolsets', name]);
}

/** @param {string} name */
export function draftKey(name) {
  return `toolset ${name}`;
}

/** @param {ToolsetRow[]} rows */
function toolsetTable(rows) {
  return table({
    label: 'Toolsets',
    columns: [
      { title: 'Toolset', cell: nameCell },
      { title: 'Selects', cell: (row) => h('span.muted', {}, describe(row.toolset)), fills: true, isOptional: true },
      { title: 'Tools', cell: (row) => number(row.granted), isNumber: true },
      { title: 'Tokens', cell: (row) => number(row.tokens.length), isNumber: true },
    ],
    rows,
    key: (row) => row.name,
    href: (row) => toolsetHref(row.name),
  });
}

/** @param {ToolsetRow} row */
function nameCell({ name, toolset }) {
  return h(
    'span.row',
    {},
    h('a.cut', { href: toolsetHref(name) }, h('strong', {}, name)),
    toolset.read_only && badge('neutral', 'read-only'),
    isUnsaved(draftKey(name)) && badge('warning', 'unsaved'),
  );
}

/** @param {ToolsetForm} toolset */
function describe({ tools, disallowed_tools: disallowed }) {
  const selected = tools ? tools.join(', ') || 'Nothing' : 'Every server';
  return disallowed.length > 0 ? `${selected}; not ${disallowed.join(', ')}` : selected;
}
