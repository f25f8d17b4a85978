// What the rules in the form would decide for each tool.

import { icon } from '../../components/icons.js';
import { message } from '../../components/text.js';
import { h } from '../../lib/dom.js';
import { count } from '../../lib/format.js';
import { ruleBadge, ruleSource } from '../tools/rules.js';
import { previewCard } from './preview.js';

const MAX_EXCEPTIONS = 3;

/** @type {[Rule, string][]} */
export const RULES = [
  ['allow', 'Allow'],
  ['ask', 'Ask'],
  ['deny', 'Deny'],
];

/**
 * @param {PermissionsPreview} preview
 * @param {boolean} isStale
 */
export function rulesPreview({ counts, tools, missing }, isStale) {
  return previewCard({
    groups: RULES.map(([rule, label]) => [rule, label, counts[rule]]),
    outcome: { title: 'Rule', cell: ruleCell },
    details: reasons,
    tools,
    isChanged: (tool) => tool.before !== null,
    missing,
    isStale,
    whenEmpty: 'Add a server, and its tools show here.',
  });
}

/** @param {RuledTool} tool */
function ruleCell({ rules: { deciding }, before }) {
  const was = before && before !== deciding.rule && [h('del.muted', {}, labelOf(before)), icon('right')];
  return h('span.row', {}, was, ruleBadge(deciding));
}

/**
 * The user's own mode goes without saying.
 * @param {RuledTool} tool
 */
function reasons({ rules: { deciding, exceptions } }) {
  const isByMode = deciding.source.kind === 'mode' && !deciding.in_project;
  const asksClients = deciding.rule === 'ask' && deciding.source.kind === 'override';
  const lines = isByMode ? [] : [`${ruleSource(deciding)}${asksClients ? ', for MCP clients too' : ''}`];
  for (const exception of exceptions.slice(0, MAX_EXCEPTIONS)) {
    const { rule, source } = exception;
    lines.push(`${labelOf(rule)}: ${'pattern' in source ? `\`${source.pattern}\`` : ruleSource(exception)}`);
  }
  if (exceptions.length > MAX_EXCEPTIONS) lines.push(`And ${count(exceptions.length - MAX_EXCEPTIONS, 'more rule')}`);
  return lines.map(message);
}

/** @param {Rule} rule */
function labelOf(rule) {
  return new Map(RULES).get(rule);
}
