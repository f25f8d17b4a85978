// The form for the mode and the overrides.

import { select } from '../../components/controls.js';
import { loaded, notice } from '../../components/feedback.js';
import { card } from '../../components/layout.js';
import { message } from '../../components/text.js';
import { toast } from '../../components/toasts.js';
import { request } from '../../lib/api.js';
import { h } from '../../lib/dom.js';
import { query } from '../../lib/query.js';
import { param } from '../../lib/router.js';
import { ruleBadge, ruleSource } from '../tools/rules.js';
import { DraftForm, saveBar } from './draft.js';
import { choices, selectorRows } from './fields.js';
import { RULES, rulesPreview } from './rules-preview.js';
import { section } from './section.js';

/** @type {[PermissionMode, string, string][]} */
const MODES = [
  ['interactive', 'Interactive', 'Ask first. An MCP client asks its own user.'],
  ['autonomous', 'Autonomous', 'Allow it, without asking.'],
  ['readonly', 'Read-only', 'Refuse it, even if its server says that it only reads.'],
];
const ABOUT_MODE =
  'For a call that no override covers. Every mode allows reading in the working folder, except secret files.';
const ABOUT_OVERRIDES =
  'Name a server, a tool, a glob, or some calls, as in `bash(git status*)`. A deny always wins; otherwise the more precise override does.';

export function rulesView() {
  return section('rules', null, loaded(query('permissions', {}, ['config']), rulesEditor));
}

/** @param {SavedPermissions} saved */
function rulesEditor({ permissions, file, problem, others }) {
  const form = new DraftForm('rules', permissions);
  const rule = RULES.find(([value]) => value === param('show'))?.[0] ?? null;
  const params = { draft: form.draft, query: param('q'), rule };
  const preview = query('permissions/preview', params, ['config', 'servers'], 'rules');

  /** @param {Draft<PermissionsForm>} draft */
  const save = async (draft) => {
    await request('permissions/save', { draft });
    toast('good', `Saved to ${file}.`);
  };
  const mode = choices('Mode', form.draft.edited.mode, MODES, (mode) => form.edit((edited) => (edited.mode = mode)));
  const editor = h(
    'div.stack',
    {},
    card({ title: 'Mode' }, h('p.hint', {}, ABOUT_MODE), mode),
    card({ title: 'Overrides' }, h('p.hint', {}, message(ABOUT_OVERRIDES)), overrideRows(form, preview.data?.checks)),
    others.length > 0 && otherRules(others),
    saveBar(form, preview.data?.counts.changed, save),
  );
  return [
    problem && notice('bad', `${problem}\nThese are its last good rules. Fix the file before you save.`),
    h(
      'div.columns',
      {},
      editor,
      loaded(preview, (data) => rulesPreview(data, preview.isStale)),
    ),
  ];
}

/**
 * @param {DraftForm<PermissionsForm>} form
 * @param {RowCheck[] | undefined} checks
 */
function overrideRows(form, checks) {
  const { overrides } = form.draft.edited;
  return selectorRows({
    noun: 'override',
    placeholder: 'github__create_*',
    selectors: overrides.map(({ selector }) => selector),
    checks,
    add: () => form.edit((edited) => edited.overrides.push({ selector: '', rule: 'ask' })),
    change: (index, selector) => form.edit((edited) => Object.assign(edited.overrides[index], { selector })),
    remove: (index) => form.edit((edited) => edited.overrides.splice(index, 1)),
    beside: (index) => {
      /** @param {Rule} rule */
      const change = (rule) => form.edit((edited) => Object.assign(edited.overrides[index], { rule }));
      return select(overrides[index].rule, RULES, change, { 'aria-label': `Rule of override ${index + 1}` });
    },
  });
}

/** @param {AppliedRule[]} rules */
function otherRules(rules) {
  return card(
    { title: 'Also in force' },
    h('p.hint', {}, message('From the project and the flags of `clotho ui`. The preview counts them.')),
    rules.map((applied) => h('p.row', {}, ruleBadge(applied), h('span', {}, message(ruleSource(applied))))),
  );
}
