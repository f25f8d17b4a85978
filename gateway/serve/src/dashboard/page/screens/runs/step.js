// The chosen step: its state, tools, tokens, error and output.

import { button } from '../../components/controls.js';
import { loaded, notice } from '../../components/feedback.js';
import { card, facts } from '../../components/layout.js';
import { h } from '../../lib/dom.js';
import { count, dateTime, number } from '../../lib/format.js';
import { query } from '../../lib/query.js';
import { href, hrefWith, navigate } from '../../lib/router.js';
import { KINDS } from './graph.js';
import { iterationPicker } from './iterations.js';
import { output } from './output.js';
import { lookOf, runState, stepTook } from './states.js';

const UNKNOWN = 'Its outcome is unknown: a call got no reply, and may have had its effect.';
const REMOVED = 'It was no longer in the workflow when the run was resumed.';

/**
 * The step with this id, after those that it is in. An iteration that is no step itself gives its loop.
 * @param {StepNode[]} steps
 * @param {string} id
 * @returns {StepNode[]}
 */
export function pathTo(steps, id) {
  const step =
    steps.find((step) => step.id === id) ??
    steps.find((step) => id.startsWith(`${step.id}.`) || id.startsWith(`${step.id}[`));
  if (!step) return [];
  return step.id === id ? [step] : [step, ...pathTo(step.steps, id)];
}

/**
 * @param {string} runId
 * @param {StepNode[]} path
 */
export function stepPanel(runId, path) {
  const step = path[path.length - 1];
  const loop = path.findLast((step) => step.iterations);
  const close = () => {
    /** @type {HTMLElement | null} */ (document.querySelector('.step-link[aria-current]'))?.focus();
    navigate(hrefWith({ step: null }));
  };
  const closeButton = button('Close the step', close, {
    kind: 'quiet',
    icon: 'close',
    isIconOnly: true,
    isSmall: true,
  });

  // A step that has ended does not change until it starts again, so its output is fetched once.
  const slot = `${runId} ${step.id} ${step.started ?? step.status}`;
  const request = { id: runId, step: step.id };
  const found = step.status && query('runs/step', request, step.status === 'running' ? ['runs', 'clock'] : [], slot);
  return h(
    'aside.step-panel',
    { 'aria-label': 'Step', onkeydown: (event) => event.key === 'Escape' && close() },
    card(
      { title: step.id, actions: closeButton },
      loop && iterationPicker(loop, step.id),
      step.is_removed && notice('info', REMOVED),
      found?.data && problems(found.data),
      stepFacts(step, found?.data),
      found &&
        loaded(found, (data) => [step.kind !== 'tool' && step.kind !== 'pipe' && tools(data), outputs(request, data)]),
    ),
  );
}

/** @param {RunTokens} tokens */
export function tokenSummary({ prompt, completion, total }) {
  return total > 0 && `${number(total)} (${number(prompt)} in, ${number(completion)} out)`;
}

/** @param {RunStep} data */
function problems({ record }) {
  return [
    record.error && notice(lookOf(record.status).tone, record.error),
    record.outcome_unknown && notice('warning', UNKNOWN),
    record.lacked.filter((reason) => reason !== record.error).map((reason) => notice('warning', reason)),
  ];
}

/**
 * @param {StepNode} step
 * @param {RunStep} [data]
 */
function stepFacts(step, data) {
  /** @param {string} id */
  const link = (id) => h('a', { href: hrefWith({ step: id }) }, id.split('.').at(-1));
  const attempts = data?.record.attempts ?? 0;
  // A workflow may write a tool's name in another way than the catalog does.
  const tool = step.kind === 'tool' && data?.record.called[0];
  const subject = step.subject && (tool ? toolLink(tool) : h('span.mono', {}, step.subject));
  return facts([
    ['State', runState(step.status)],
    [step.kind && step.kind !== 'loop' ? KINDS[step.kind] : 'Uses', subject],
    ['After', step.depends_on.length > 0 && step.depends_on.map((id, index) => [index > 0 && ', ', link(id)])],
    ['Only if', step.condition && h('span.mono', {}, step.condition)],
    ['If it fails', step.on_error && link(step.on_error)],
    ['Started', step.started && dateTime(step.started)],
    [step.status === 'running' ? 'So far' : 'Took', stepTook(step)],
    ['Attempts', attempts > 1 && attempts],
    ['Tokens', data && tokenSummary(data.record.tokens)],
  ]);
}

/** @param {RunStep} data */
function tools({ record, offered_count }) {
  const called = [...Map.groupBy(record.called, (name) => name)].map(([name, calls]) =>
    h('li', {}, toolLink(name), calls.length > 1 && h('span.hint', {}, ` × ${calls.length}`)),
  );
  const offered = record.offered.map((name) => h('li', {}, toolLink(name)));
  const more = offered_count - offered.length;
  return [
    called.length > 0 && h('div.step-part', {}, h('h3', {}, 'Tools called'), h('ul.step-tools', {}, called)),
    offered_count > 0 &&
      h(
        'details.step-part',
        {},
        h('summary.muted', {}, `${count(offered_count, 'tool')} offered`),
        h('ul.step-tools', {}, offered, more > 0 && h('li.hint', {}, `and ${number(more)} more`)),
      ),
  ];
}

/**
 * @param {RunStepRequest} request
 * @param {RunStep} data
 */
function outputs(request, { record, content, result }) {
  const title = record.status === 'running' ? 'Output so far' : 'Output';
  return [
    content.text && h('div.step-part', {}, h('h3', {}, title), output('output', content, request, 'content')),
    result && h('div.step-part', {}, h('h3', {}, 'Result'), output('result', result, request, 'result')),
    record.status === 'completed' && !content.text && !result && h('p.muted', {}, 'It has no output.'),
  ];
}

/** @param {string} name */
function toolLink(name) {
  return h('a.link.mono', { href: href(['tools', name]) }, name);
}
