// Calling a tool, and what came of it.

import { button, segmented } from '../../components/controls.js';
import { confirm } from '../../components/dialog.js';
import { errorNotice, notice } from '../../components/feedback.js';
import { card } from '../../components/layout.js';
import { McpResult, resultSwitch } from '../../components/result.js';
import { badge, message } from '../../components/text.js';
import { Action } from '../../lib/action.js';
import { request } from '../../lib/api.js';
import { h } from '../../lib/dom.js';
import { duration } from '../../lib/format.js';
import { Draft } from './draft.js';
import { argumentFields } from './fields.js';

const CANCELLED = 'The call was cancelled. It may have done some of its work already.';
const ABOUT_QUESTIONS = 'If its server asks a question, it is told that nobody can answer here. `clotho call` can.';

export class ToolCall {
  draft = new Draft();
  sending = new Action();
  switching = new Action();
  /** @type {{ result: McpResult, milliseconds: number } | 'cancelled' | undefined} */
  outcome;

  /** @param {ToolDetails} tool */
  start(tool) {
    this.sending.run(async (signal) => {
      this.outcome = undefined;
      this.switching.error = '';
      const started = performance.now();
      const { json } = await request('call', { tool: tool.name, arguments: this.draft.toArguments(tool) }, signal);
      this.outcome = { milliseconds: performance.now() - started, result: new McpResult(json) };
    });
  }

  cancel() {
    if (!this.sending.isBusy) return;
    this.sending.cancel();
    this.outcome = 'cancelled';
  }
}

/**
 * @param {ToolDetails} tool
 * @param {ToolCall} call
 */
export function callView(tool, call) {
  return [
    card({ title: 'Arguments', actions: tool.form && editorSwitch(tool, call) }, callForm(tool, call)),
    typeof call.outcome === 'object' && resultCard(call.outcome.result, call.outcome.milliseconds),
  ];
}

/**
 * @param {ToolDetails} tool
 * @param {ToolCall} call
 */
function editorSwitch(tool, { draft, switching }) {
  const current = draft.isJson(tool) ? 'json' : 'form';
  /** @type {[string, string][]} */
  const editors = [
    ['form', 'Form'],
    ['json', 'JSON'],
  ];
  return segmented('Editor', current, editors, (editor) => {
    if (editor !== current) switching.run(() => draft.switchEditor(tool));
  });
}

/**
 * @param {ToolDetails} tool
 * @param {ToolCall} call
 */
function callForm(tool, call) {
  const { isBusy, error } = call.sending;
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    if (tool.destructive && !isBusy) confirmCall(tool, call);
    else call.start(tool);
  };
  const cancel = () => {
    call.cancel();
    // The button that has the focus goes away.
    /** @type {HTMLElement | null} */ (document.querySelector('main [type=submit]'))?.focus();
  };
  const hasFields = !call.draft.isJson(tool) && Boolean(tool.form?.length);
  const buttons = h(
    'div.row',
    {},
    button('Call', 'submit', { kind: 'primary', icon: 'play', isBusy }),
    isBusy && button('Cancel', cancel),
    hasFields && h('span.hint', {}, 'Ctrl+Enter calls. An empty field is not sent.'),
  );
  return h(
    'form.form',
    { onsubmit, onkeydown: submitOnControlEnter },
    errorNotice(call.switching.error),
    argumentFields(tool, call.draft),
    buttons,
    errorNotice(error),
    call.outcome === 'cancelled' && notice('info', CANCELLED),
    tool.server !== null && h('p.hint', {}, message(ABOUT_QUESTIONS)),
  );
}

/**
 * @param {ToolDetails} tool
 * @param {ToolCall} call
 */
function confirmCall(tool, call) {
  const question = { title: `Call ${tool.name}?`, text: 'Its server says that it may destroy data.', label: 'Call it' };
  confirm(question, async () => call.start(tool));
}

/**
 * Enter alone starts a new line.
 * @param {KeyboardEvent} event
 */
function submitOnControlEnter(event) {
  if (event.key !== 'Enter' || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  /** @type {HTMLFormElement} */ (event.currentTarget).requestSubmit();
}

/**
 * @param {McpResult} result
 * @param {number} milliseconds
 */
function resultCard(result, milliseconds) {
  const ending = h(
    'span.row',
    { role: 'status', drawn: (element, isFirst) => isFirst && reveal(element) },
    result.isError ? badge('bad', 'Failed') : badge('good', 'Succeeded'),
    h('span.hint', {}, duration(milliseconds)),
  );
  return card({ title: 'Result', actions: [ending, resultSwitch()] }, result.view());
}

/**
 * Below a long form, a result would arrive unseen.
 * @param {HTMLElement} element
 */
function reveal(element) {
  element.closest('section')?.scrollIntoView({ block: 'nearest' });
}
