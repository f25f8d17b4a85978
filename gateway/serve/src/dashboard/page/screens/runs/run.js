// One run: its graph, beside the step that is chosen or else its answer and details.

import { button } from '../../components/controls.js';
import { confirm } from '../../components/dialog.js';
import { loaded, notice } from '../../components/feedback.js';
import { card, facts, page } from '../../components/layout.js';
import { message, time } from '../../components/text.js';
import { request } from '../../lib/api.js';
import { h } from '../../lib/dom.js';
import { count, dateTime } from '../../lib/format.js';
import { query } from '../../lib/query.js';
import { href, hrefWith, param } from '../../lib/router.js';
import { deliveries } from './deliveries.js';
import { graph } from './graph.js';
import { runNowButton } from './job-actions.js';
import { output } from './output.js';
import { openResume } from './resume.js';
import { runState, runTook } from './states.js';
import { pathTo, stepPanel, tokenSummary } from './step.js';

const NO_OUTLINE =
  'An older clotho recorded this run without its graph, so these are the steps that it reached, with no dependencies.';
const ELSEWHERE = 'Another process runs it, such as a command with `--no-daemon`, and only that process can cancel it.';

/** @param {string} id */
export function runPage(id) {
  // The tokens of a step in flight are in no file, so the clock brings them.
  const found = query('runs/graph', { id, step: param('step') }, ['runs', 'clock'], id);
  if (!found.data) {
    return page(
      { title: `Run ${id}`, parent: ['Runs', href(['runs'])] },
      loaded(found, () => null),
    );
  }

  const { run, steps } = found.data;
  const path = pathTo(steps, param('step'));
  const parts = [h('span.mono', {}, run.id), ['started ', time(run.started)], runTook(run) && `took ${runTook(run)}`];
  const summary = [...parts, run.tokens.total > 0 && count(run.tokens.total, 'token')].filter(Boolean);
  return page(
    {
      title: run.workflow,
      parent: run.job ? [`Job ${run.job}`, href(['runs', 'jobs', run.job])] : ['Runs', href(['runs'])],
      status: h('span', { role: 'status' }, runState(run.status)),
      summary: summary.map((part, index) => [index > 0 && ' · ', part]),
      actions: actions(found.data),
    },
    ending(found.data),
    run.job && run.status === 'completed' && jobEnding(run.job, found.data),
    found.data.is_elsewhere && notice('info', ELSEWHERE),
    !found.data.has_outline && notice('info', NO_OUTLINE),
    h(
      'div.run-columns',
      {},
      graph(steps, path.at(-1)?.id),
      path.length > 0 ? stepPanel(run.id, path) : h('div.stack', {}, answer(found.data), details(run)),
    ),
  );
}

/** @param {RunGraph} data */
function actions({ run, can_resume, is_elsewhere }) {
  const isRunning = run.status === 'running';
  return [
    button('View calls', { href: href(['activity'], { chat: run.id }) }, { icon: 'activity' }),
    isRunning && !is_elsewhere && button('Cancel run', () => askToCancel(run), { icon: 'stop' }),
    can_resume && button('Resume', () => openResume(run), { kind: 'primary', icon: 'play' }),
    !isRunning && run.job && runNowButton(run.job, 'Run the job again'),
  ];
}

/** @param {RunInfo} run */
function askToCancel({ id, workflow, job }) {
  const later = job ? "Nothing is delivered, and a job's run cannot be resumed." : 'You can resume it later.';
  const text = `Its steps stop at once, and a call that is under way may still have its effect. ${later}`;
  confirm({ title: `Cancel this run of ${workflow}?`, text, label: 'Stop the run' }, () =>
    request('runs/cancel', { id }),
  );
}

/** @param {RunGraph} data */
function ending({ run, cause }) {
  if (run.status !== 'failed' && run.status !== 'interrupted') return null;

  const reason = run.error ?? (run.status === 'failed' ? 'the run failed' : 'its process ended before it did');
  const text = [reason, cause?.error].filter(Boolean).join(': ');
  const show = cause && button('Show the step', { href: hrefWith({ step: cause.step }) }, { isSmall: true });
  const sentence = message(text[0].toUpperCase() + text.slice(1));
  return notice(run.status === 'failed' ? 'bad' : 'warning', sentence, ...(show ? [show] : []));
}

/**
 * A job can fail after its run has completed. Only its last result is kept whole.
 * @param {string} name
 * @param {RunGraph} data
 */
function jobEnding(name, { run, undelivered }) {
  const job = query('jobs/describe', { name }, ['jobs']).data?.job;
  if (job?.last?.run !== run.id) return undelivered && notice('warning', `It completed, but ${undelivered}`);

  if (job.last.status === 'failed' && job.failure) return notice('bad', `Its job failed: ${job.failure.cause}`);
  const sent = deliveries(job.last);
  return sent && notice('neutral', sent);
}

/** @param {RunGraph} data */
function answer({ run, has_answer }) {
  if (!has_answer) return null;

  const found = query('runs/step', { id: run.id }, []);
  const view = loaded(
    found,
    ({ content }) => output('answer', content, { id: run.id }, 'content') || h('p.muted', {}, 'It is empty.'),
  );
  return card({ title: 'Answer' }, view);
}

/** @param {RunInfo} run */
function details(run) {
  const values = Object.entries(run.inputs).map(([name, value]) => `${name} = ${JSON.stringify(value)}`);
  const inputs = [...values, ...run.secret_inputs.map((name) => `${name} = [secret]`)];
  /** @param {string[]} lines */
  const list = (lines) => lines.length > 0 && h('div.run-lines.mono', { tabindex: 0 }, lines.join('\n'));
  return card(
    { title: 'Details' },
    facts([
      ['Started', dateTime(run.started)],
      ['Tokens', tokenSummary(run.tokens)],
      ['Inputs', list(inputs)],
      ['Flags', list(run.flags)],
      ['File', h('span.mono', {}, run.file)],
      ['Folder', run.folder && h('span.mono', {}, run.folder)],
    ]),
  );
}
