// What the rules in the form would decide for each tool.

import { icon } from '../../components/icons.js';
import { message } from '../../components/text.js';
import { h } from '../../lib/dom.js';
import { count } from '../../lib/format.js';
import { ruleBadge, ruleSource } from '../tools/rules.js';
import { previewCard } from './preview.js';

/** @type {[Rule, string][]} */
export const RULES = [
  ['allow', 'Allow'],
  ['ask', 'Ask'],
  ['deny', 'Deny'],
];

/** @param {PermissionsPreview} preview */
export function rulesPreview({ counts, tools, missing }) {
  return previewCard({
    groups: RULES.map(([rule, label]) => [rule, label, counts[rule]]),
    columns: [
      { title: 'Rule', cell: ruleCell },
      { title: 'Decided by', cell: sourceCell, fills: true, isOptional: true },
    ],
    tools,
    isChanged: (tool) => tool.before !== null,
    missing,
    whenEmpty: 'Add a server, and its tools show here.',
  });
}

/** @param {RuledTool} tool */
function ruleCell({ rules: { deciding, exceptions }, before }) {
  const was = before && before !== deciding.rule && [h('del.muted', {}, before), icon('right')];
  const more = exceptions.length > 0 && h('span.hint', {}, count(exceptions.length, 'exception'));
  return h('span.row', {}, was, ruleBadge(deciding), more);
}

/** @param {RuledTool} tool */
function sourceCell({ rules }) {
  return h('span.muted', {}, message(ruleSource(rules.deciding)));
}
