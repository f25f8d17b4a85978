// The page of one toolset, saved or new.

import { button, field, textInput } from '../../components/controls.js';
import { confirm } from '../../components/dialog.js';
import { empty, errorNotice, loaded } from '../../components/feedback.js';
import { card, page } from '../../components/layout.js';
import { message } from '../../components/text.js';
import { toast } from '../../components/toasts.js';
import { request } from '../../lib/api.js';
import { h } from '../../lib/dom.js';
import { count } from '../../lib/format.js';
import { query } from '../../lib/query.js';
import { href, navigate } from '../../lib/router.js';
import { DraftForm, discard, saveBar, submission } from './draft.js';
import { openNewToken } from './new-token.js';
import { toolsetFields } from './toolset-fields.js';
import { previewOf, toolsetPreview } from './toolset-preview.js';
import { draftKey, toolsetHref } from './toolsets.js';

const LIST = href(['access', 'toolsets']);
const HOW_TO_USE = 'A client gets it with `clotho mcp connect CLIENT --toolset NAME`, or over HTTP with a token.';
/** @type {[string, string]} */
const PARENT = ['Toolsets', LIST];
/** @type {ToolsetForm & { name: string }} */
const BLANK = { name: '', tools: [''], disallowed_tools: [], read_only: false };

/** @param {string} name */
export function toolsetView(name) {
  const listed = query('toolsets', {}, ['config'], name);
  const row = listed.data?.toolsets.find((toolset) => toolset.name === name);
  if (!row) {
    const nextStep = 'It may have been removed. Pick another, or create it again.';
    const missing = () => empty('search', 'There is no such toolset', nextStep, button('See toolsets', { href: LIST }));
    return page({ title: name, parent: PARENT }, loaded(listed, missing));
  }

  const form = new DraftForm(draftKey(name), row.toolset);
  const preview = previewOf(name, form.draft);
  /** @param {Draft<ToolsetForm>} draft */
  const save = async (draft) => reportEdit('Saved.', await request('toolsets/change', { name, draft }));

  const ofTokens = row.tokens.length > 0 ? `, and has ${count(row.tokens.length, 'token')}` : '';
  const summary = `Grants ${count(row.granted, 'tool')}${ofTokens}. An edit applies to connected clients too.`;
  const actions = [
    button('New token', () => openNewToken(name), { icon: 'key' }),
    button('Remove', () => confirmRemoval(row), { icon: 'trash' }),
  ];
  const editor = h(
    'div.stack',
    {},
    toolsetFields(form, preview.data),
    h('p.hint', {}, message(HOW_TO_USE)),
    saveBar(form, preview.data?.counts.changed, save),
  );
  return page(
    { title: name, parent: PARENT, summary, actions },
    h(
      'div.columns',
      {},
      editor,
      loaded(preview, (data) => toolsetPreview(data, preview.isStale)),
    ),
  );
}

export function newToolsetView() {
  const form = new DraftForm('new toolset', BLANK);
  const preview = previewOf(null, form.draft);
  const adding = submission(form);

  const add = async () => {
    const { name, ...toolset } = form.draft.edited;
    reportEdit(`Added the toolset ${name.trim()}.`, await request('toolsets/add', { name, toolset }));
    discard(form.key);
    navigate(toolsetHref(name.trim()));
  };
  const cancel = () => {
    discard(form.key);
    navigate(LIST);
  };
  /** @param {string} name */
  const rename = (name) => form.edit((edited) => Object.assign(edited, { name }));

  const buttons = h(
    'div.row',
    {},
    h('p'),
    button('Cancel', cancel),
    button('Create', () => adding.run(add), { kind: 'primary', isBusy: adding.isBusy }),
  );
  const editor = h(
    'div.stack',
    {},
    card({}, field('Name', textInput(form.draft.edited.name, rename, { placeholder: 'review' }))),
    toolsetFields(form, preview.data),
    h('div.save-bar', {}, errorNotice(adding.error), buttons),
  );
  return page(
    { title: 'New toolset', parent: PARENT },
    h(
      'div.columns',
      {},
      editor,
      loaded(preview, (data) => toolsetPreview(data, preview.isStale)),
    ),
  );
}

/** @param {ToolsetRow} row */
function confirmRemoval({ name, tokens }) {
  const ofTokens = tokens.length > 0 ? ` Its ${count(tokens.length, 'token')} will open nothing.` : '';
  const text = `A client that uses it will get no tools.${ofTokens}`;
  confirm({ title: `Remove ${name}?`, text, label: 'Remove' }, async () => {
    reportEdit(`Removed the toolset ${name}.`, await request('toolsets/remove', { name }));
    discard(draftKey(name));
    navigate(LIST);
  });
}

/**
 * @param {string} outcome
 * @param {ToolsetEdited} reply
 */
function reportEdit(outcome, { warnings }) {
  toast(warnings.length > 0 ? 'warning' : 'good', [outcome, ...warnings].join('\n'));
}
