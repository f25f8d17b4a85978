// The plan for a server of the registry: what will run, and its settings. The daemon applies the very plan that is shown.

import { button, field, form, select, textArea, textInput } from '../../components/controls.js';
import { errorNotice, loaded, notice } from '../../components/feedback.js';
import { card, facts, page } from '../../components/layout.js';
import { badge } from '../../components/text.js';
import { action } from '../../lib/action.js';
import { request } from '../../lib/api.js';
import { h } from '../../lib/dom.js';
import { query } from '../../lib/query.js';
import { href, param, setParams } from '../../lib/router.js';
import { local } from '../../lib/view.js';
import { showAdded } from './actions.js';

/** @typedef {{ name: string | undefined, values: Map<string, string> }} InstallDraft */

/** @param {string} registryName */
export function installPage(registryName) {
  const source = { registry: registryName };
  const params = { source, server: param('as') || null, placement: param('placement') || null, values: [] };
  // A plan is used up by a refused install too, and each action is followed by a new query.
  const planned = query('install/plan', params, []);
  const about = planned.data?.about;

  const website = about?.website && h('a', { href: about.website, target: '_blank', rel: 'noreferrer' }, about.website);
  return page(
    {
      title: registryName,
      parent: ['Registry', href(['servers'], { add: 'registry', q: param('q') })],
      status: about && badge('neutral', about.version),
      summary: about && [about.description, ' ', website],
    },
    h('div.servers-form', {}, installForm(registryName, planned)),
  );
}

/**
 * @param {string} registryName
 * @param {Query<InstallPlan>} planned
 */
function installForm(registryName, planned) {
  const plan = planned.data;
  /** @type {InstallDraft} */
  const draft = local(`install ${registryName}`, () => ({ name: param('as') || undefined, values: new Map() }));
  const installing = action(`install ${registryName}`);
  if (!plan && !planned.error) return loaded(planned, () => null);

  const name = draft.name ?? plan?.server ?? '';
  const isPlanned = plan !== undefined && name.trim() === plan.server;
  const submit = async () => {
    if (!isPlanned) {
      draft.name = name.trim() || undefined;
      return setParams({ as: draft.name });
    }
    const values = [...plan.missing, ...plan.optional].flatMap((setting) => valuesOf(setting, draft));
    const { secrets } = await request('install/apply', { id: plan.id, values });
    showAdded(plan.server, secrets);
  };

  const nameInput = textInput(name, (name) => Object.assign(draft, { name }));
  const label = isPlanned ? 'Install' : plan ? 'Use this name' : 'Try again';
  return form(
    installing,
    submit,
    errorNotice(planned.error),
    plan &&
      card({ title: 'What it does' }, facts(plan.summary.map(([label, text]) => [label, h('span.mono', {}, text)]))),
    plan?.warnings.map((warning) => notice('warning', warning)),
    card({ title: 'Settings' }, field('Name', nameInput), plan && settings(plan, draft)),
    errorNotice(installing.error),
    h('div.row', {}, button(label, 'submit', { kind: 'primary', isBusy: installing.isBusy })),
  );
}

/**
 * @param {InstallPlan} plan
 * @param {InstallDraft} draft
 */
function settings({ missing, optional }, draft) {
  const optionalFields = h(
    'div.form',
    {},
    optional.map((setting) => settingField(setting, false, draft)),
  );
  return [
    missing.map((setting) => settingField(setting, true, draft)),
    optional.length > 0 &&
      h('details.servers-optional', {}, h('summary', {}, `Optional settings (${optional.length})`), optionalFields),
  ];
}

/**
 * @param {InstallSetting} setting
 * @param {boolean} required
 * @param {InstallDraft} draft
 */
function settingField(setting, required, { values }) {
  const { key, description, kind, is_secret, is_multiple } = setting;
  const value = values.get(key) ?? '';
  /** @param {string} text */
  const change = (text) => values.set(key, text);
  const placeholder = is_secret ? '' : setting.default.join(', ');
  const choices = kind === 'boolean' ? ['true', 'false'] : setting.choices;

  const control = () => {
    if (is_multiple) return textArea(value, change, { required, placeholder, rows: 2 });
    if (choices.length === 0)
      return textInput(value, change, { required, placeholder, type: is_secret ? 'password' : 'text' });
    /** @type {NamedValue[]} */
    const options = choices.map((choice) => [choice, choice]);
    return select(value, [['', placeholder ? `Default (${placeholder})` : 'Not set'], ...options], change, {
      required,
    });
  };
  const hints = [description, is_multiple && 'One on each line.', is_secret && 'It goes to the secret store.'];
  return field(key, control(), hints.filter(Boolean).join(' '));
}

/**
 * @param {InstallSetting} setting
 * @param {InstallDraft} draft
 * @returns {NamedValue[]}
 */
function valuesOf({ key }, { values }) {
  const lines = (values.get(key) ?? '').split('\n').map((line) => line.trim());
  return lines.filter(Boolean).map((line) => [key, line]);
}
