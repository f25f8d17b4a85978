// The plan for a server of the registry: what will run, and its settings. The daemon applies the very plan that is shown.

import { button, field, form, textInput } from '../../components/controls.js';
import { empty, errorNotice, loaded, notice } from '../../components/feedback.js';
import { card, facts, page } from '../../components/layout.js';
import { badge } from '../../components/text.js';
import { action } from '../../lib/action.js';
import { request } from '../../lib/api.js';
import { h } from '../../lib/dom.js';
import { query } from '../../lib/query.js';
import { href, hrefWith, navigate, param, setParams } from '../../lib/router.js';
import { local } from '../../lib/view.js';
import { showAdded } from './actions.js';
import { settingField, valuesOf } from './setting.js';

/** Has the choice that this tab's user last made, so that its plan survives a reload. */
const STORAGE_KEY = 'clotho.install';

/** What the user has typed. It may be secret, so only the name goes into the address. */
class InstallDraft {
  name = param('as') || undefined;
  /** @type {Map<string, string>} */
  texts = new Map();
  /**
   * The optional values that the plan was asked for with.
   * @type {NamedValue[]}
   */
  planned = [];
  /** @type {InstallSetting[]} */
  missing = [];
  /** @type {InstallSetting[]} */
  optional = [];

  /**
   * A plan lists only the settings that have no value, and a refusal lists none, so their fields are kept here.
   * @param {InstallPlan} plan
   */
  keepSettingsOf({ missing, optional }) {
    const all = new Map([...this.optional, ...optional].map((setting) => [setting.key, setting]));
    for (const { key } of missing) all.delete(key);
    this.missing = missing;
    this.optional = [...all.values()];
  }
}

/**
 * Planning may download a publisher's bundle, so an address alone, which any site can link to, does not start it.
 * @param {string} install
 * @param {string} placement
 */
export function chooseInstall(install, placement) {
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify([install, placement]));
  navigate(hrefWith({ install, placement }));
}

/** @param {string} registryName */
export function installPage(registryName) {
  const placement = param('placement');
  /** @type {[string, string]} */
  const parent = ['Registry', href(['servers'], { add: 'registry', q: param('q') })];
  if (sessionStorage.getItem(STORAGE_KEY) !== JSON.stringify([registryName, placement])) {
    const text = 'Anyone can publish in the registry. Its plan shows what would run, and installs nothing.';
    const show = button('Show the plan', () => chooseInstall(registryName, placement), { kind: 'primary' });
    return page({ title: registryName, parent }, empty('servers', 'Look at this server?', text, show));
  }

  const draft = local(`install ${registryName}`, () => new InstallDraft());
  const params = {
    source: { registry: registryName },
    server: param('as') || null,
    placement: placement || null,
    values: draft.planned,
  };
  // A refused install uses up its plan too. Each action is followed by a new query, which makes another.
  const planned = query('install/plan', params, [], registryName);
  if (planned.data) draft.keepSettingsOf(planned.data);

  const about = planned.data?.about;
  const isLoading = !planned.data && !planned.error;
  return page(
    {
      title: registryName,
      parent,
      status: about && badge('neutral', about.version),
      summary: about && [about.description, ' ', website(about.website)],
    },
    h('div.servers-form', {}, isLoading ? loaded(planned, () => null) : installForm(draft, planned)),
  );
}

/**
 * @param {InstallDraft} draft
 * @param {Query<InstallPlan>} planned
 */
function installForm(draft, { data: plan, error, isStale }) {
  const installing = action('install');
  const name = draft.name ?? plan?.server ?? '';
  const optionalValues = valuesOf(draft.optional, draft.texts);
  const hasValues = JSON.stringify(optionalValues) === JSON.stringify(draft.planned);
  const isCurrent = plan !== undefined && !isStale && hasValues && name.trim() === plan.server;

  const submit = async () => {
    if (isCurrent) {
      const { secrets } = await request('install/apply', { id: plan.id, values: valuesOf(draft.missing, draft.texts) });
      return showAdded(plan.server, secrets);
    }
    draft.name = name.trim() || undefined;
    draft.planned = optionalValues;
    setParams({ as: draft.name });
  };

  /** @type {[string, Child][] | undefined} */
  const summary = plan?.summary.map(([label, text]) => [label, h('span.mono', {}, text)]);
  const nameInput = textInput(name, (name) => Object.assign(draft, { name }));
  const isBusy = installing.isBusy || isStale;
  return form(
    installing,
    submit,
    summary && card({ title: 'Plan' }, facts(summary)),
    plan?.warnings.map((warning) => notice('warning', warning)),
    card({ title: 'Settings' }, field('Name', nameInput), settings(draft)),
    errorNotice(error ?? installing.error),
    h('div.row', {}, button(isCurrent ? 'Install' : 'Update the plan', 'submit', { kind: 'primary', isBusy })),
  );
}

/** @param {InstallDraft} draft */
function settings({ missing, optional, texts }) {
  const fields = optional.map((setting) => settingField(setting, false, texts));
  const title = h('summary', {}, `Optional settings (${optional.length})`);
  return [
    missing.map((setting) => settingField(setting, true, texts)),
    optional.length > 0 && h('details.servers-optional', {}, title, h('div.form', {}, fields)),
  ];
}

/** @param {string | null} url */
function website(url) {
  return url && /^https?:\/\//i.test(url) && h('a', { href: url, target: '_blank', rel: 'noreferrer' }, url);
}
