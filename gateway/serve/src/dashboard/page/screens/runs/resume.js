// The dialog that resumes a run, with what the user must know, decide and give again.

import { button, field, form, select, textInput } from '../../components/controls.js';
import { closeDialog, dialogButtons, openDialog } from '../../components/dialog.js';
import { errorNotice, loaded, notice } from '../../components/feedback.js';
import { facts } from '../../components/layout.js';
import { message } from '../../components/text.js';
import { toast } from '../../components/toasts.js';
import { action } from '../../lib/action.js';
import { request } from '../../lib/api.js';
import { h } from '../../lib/dom.js';
import { number } from '../../lib/format.js';
import { query } from '../../lib/query.js';
import { local } from '../../lib/view.js';

/** @typedef {{ ifUnknown: '' | 'repeat' | 'skip', inputs: Map<string, string> }} Draft */

const MAX_NAMED = 10;
const ABOUT =
  "No step that has finished is repeated. The rest run from the file's current text, and go on if you close this page.";
const NOBODY_IS_ASKED = 'Nobody can be asked for permission, so a call that no rule allows is refused.';

/** @param {RunInfo} run */
export function openResume({ id, workflow }) {
  openDialog(`Resume ${workflow}`, () => loaded(query('runs/plan_resume', { id }, []), (plan) => resumeForm(id, plan)));
}

/**
 * @param {string} id
 * @param {ResumePlan} plan
 */
function resumeForm(id, plan) {
  const draft = local('resume draft', () => /** @type {Draft} */ ({ ifUnknown: '', inputs: new Map() }));
  const resuming = action('resume');
  const submit = async () => {
    const inputs = Object.fromEntries(draft.inputs);
    const reply = await request('runs/resume', { id, inputs, if_unknown: draft.ifUnknown || undefined });
    if (reply.outcome === 'unsure') throw new Error('a step has an unknown outcome now; choose what to do about it');

    closeDialog();
    for (const warning of reply.warnings) toast('warning', warning);
  };

  return form(
    resuming,
    submit,
    h('p', {}, `${ABOUT} ${NOBODY_IS_ASKED}`),
    facts([
      ['File', h('span.mono', {}, plan.file)],
      ['Folder', h('span.mono', {}, plan.folder)],
    ]),
    flagChanges(id, plan),
    unknownOutcomes(plan.unknown_outcomes, draft),
    plan.secret_inputs.map((name) => inputField(draft, name, 'password', 'It is secret, so it was not recorded.')),
    plan.new_inputs.map(({ name, type, description }) =>
      inputField(draft, name, 'text', description ?? `The workflow has gained this input, of the type ${type}.`),
    ),
    errorNotice(resuming.error),
    dialogButtons(button('Resume', 'submit', { kind: 'primary', isBusy: resuming.isBusy })),
  );
}

/**
 * @param {string} id
 * @param {ResumePlan} plan
 */
function flagChanges(id, { added_flags, dropped_flags }) {
  if (added_flags.length + dropped_flags.length === 0) return null;

  /** @type {(verb: string, flags: string[]) => Child} */
  const sentence = (verb, flags) =>
    flags.length > 0 && [` It ${verb} `, flags.map((flag, index) => [index > 0 && ' ', h('code', {}, flag)]), '.'];
  return notice('warning', [
    message('It gets the flags that `clotho ui` had, not its own.'),
    sentence('loses', dropped_flags),
    sentence('gains', added_flags),
    message(` To keep its own, use the command that \`clotho runs ${id}\` prints.`),
  ]);
}

/**
 * @param {string[]} steps
 * @param {Draft} draft
 */
function unknownOutcomes(steps, draft) {
  if (steps.length === 0) return null;

  const more = steps.length > MAX_NAMED ? ` and ${number(steps.length - MAX_NAMED)} more` : '';
  const it = steps.length === 1 ? 'it' : 'them';
  /** @type {[Draft['ifUnknown'], string][]} */
  const choices = [
    ['', 'Choose…'],
    ['repeat', `Run ${it} again`],
    ['skip', `Count ${it} as done, with no output`],
  ];
  /** @param {Draft['ifUnknown']} choice */
  const choose = (choice) => {
    draft.ifUnknown = choice;
  };
  return field(
    `The outcome of ${steps.slice(0, MAX_NAMED).join(', ')}${more} is unknown`,
    select(draft.ifUnknown, choices, choose, { required: true }),
    'A call got no reply, and may have had its effect.',
  );
}

/**
 * @param {Draft} draft
 * @param {string} name
 * @param {'text' | 'password'} type
 * @param {string} hint
 */
function inputField({ inputs }, name, type, hint) {
  const input = textInput(inputs.get(name) ?? '', (value) => inputs.set(name, value), { type, required: true });
  return field(`Input ${name}`, input, hint);
}
