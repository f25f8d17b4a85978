// Which rule decides a tool, in words.

import { button } from '../../components/controls.js';
import { card } from '../../components/layout.js';
import { badge, message } from '../../components/text.js';
import { h } from '../../lib/dom.js';

/** @type {Record<AppliedRule['rule'], { tone: Tone, label: string, meaning: string }>} */
const RULES = {
  allow: { tone: 'good', label: 'Allow', meaning: 'A model may call it without asking you.' },
  ask: { tone: 'neutral', label: 'Ask', meaning: 'A chat asks you before it calls it. A call from here just runs.' },
  deny: { tone: 'bad', label: 'Deny', meaning: 'Its calls are refused, also from this page.' },
};

/** @param {AppliedRule} applied */
export function ruleBadge(applied) {
  const { tone, label } = RULES[applied.rule];
  return badge(tone, label);
}

/**
 * Where a rule is from. What the user would type is between backticks.
 * @param {AppliedRule} applied
 */
export function ruleSource({ rule, source, in_project }) {
  const place = in_project ? " in the project's config" : '';
  switch (source.kind) {
    case 'override':
      return `The rule \`${source.pattern}\`${place}`;
    case 'mode':
      return `The mode \`${source.mode}\`${place}`;
    case 'flag':
      return `The flag \`--${rule} ${source.pattern}\``;
    case 'yolo':
      return 'The flag `--yolo`';
    case 'reads_in_folder':
      return 'Files in the working folder, unless they are secret';
    case 'job':
      return "The job's `allow` does not cover it";
  }
}

/** @param {ToolRules} rules */
export function permissionCard({ deciding, exceptions }) {
  return card(
    { title: 'Permission', actions: button('Edit rules', { href: '#/access/rules' }, { isSmall: true }) },
    ruleLine(deciding),
    h('p.hint', {}, RULES[deciding.rule].meaning),
    exceptions.length > 0 && [h('h3', {}, 'Depending on its arguments'), exceptions.map(ruleLine)],
  );
}

/** @param {AppliedRule} applied */
function ruleLine(applied) {
  return h('p.tool-rule', {}, ruleBadge(applied), h('span', {}, message(ruleSource(applied))));
}
