// The fields of a toolset's form.

import { checkbox } from '../../components/controls.js';
import { card } from '../../components/layout.js';
import { local } from '../../lib/view.js';
import { choices, explained, selectorRows } from './fields.js';

/** @import { DraftForm } from './draft.js' */

/** @type {['all' | 'some', string, string][]} */
const SCOPES = [
  ['all', 'Every server', 'Also those that are added later.'],
  ['some', 'Only these', 'Name servers, tools or globs.'],
];

/**
 * @template {ToolsetForm} T
 * @param {DraftForm<T>} form
 * @param {ToolsetDraftPreview | undefined} preview
 */
export function toolsetFields(form, preview) {
  const { tools, disallowed_tools: disallowed, read_only: isReadOnly } = form.draft.edited;

  // Trying the other choice does not lose the list.
  const last = local(`tools of ${form.key}`, () => ({ tools: [''] }));
  last.tools = tools ?? last.tools;
  const scope = choices('Tools', tools ? 'some' : 'all', SCOPES, (chosen) =>
    form.edit((edited) => Object.assign(edited, { tools: chosen === 'all' ? null : [...last.tools] })),
  );

  const selected =
    tools &&
    selectorRows({
      noun: 'selector',
      placeholder: 'github',
      selectors: tools,
      checks: preview?.tool_checks,
      ...editsOf(form, (edited) => edited.tools ?? []),
    });
  const excluded = selectorRows({
    noun: 'exclusion',
    placeholder: 'github__delete_*',
    selectors: disallowed,
    checks: preview?.disallowed_checks,
    ...editsOf(form, (edited) => edited.disallowed_tools),
  });
  const readOnly = checkbox(
    explained('Read-only', 'Leave out each tool that its server does not mark as read-only.'),
    isReadOnly,
    (checked) => form.edit((edited) => Object.assign(edited, { read_only: checked })),
  );
  return [card({ title: 'Tools' }, scope, selected), card({ title: 'Left out' }, readOnly, excluded)];
}

/**
 * @template T
 * @param {DraftForm<T>} form
 * @param {(edited: T) => string[]} listIn
 * @returns {Pick<import('./fields.js').SelectorRows, 'add' | 'change' | 'remove'>}
 */
function editsOf(form, listIn) {
  return {
    add: () => form.edit((edited) => listIn(edited).push('')),
    change: (index, typed) => form.edit((edited) => listIn(edited).splice(index, 1, typed)),
    remove: (index) => form.edit((edited) => listIn(edited).splice(index, 1)),
  };
}
