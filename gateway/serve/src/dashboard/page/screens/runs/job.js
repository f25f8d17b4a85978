// One job: its schedule, what it does, how it last ended, and its history.

import { button } from '../../components/controls.js';
import { empty, errorNotice, loaded, notice } from '../../components/feedback.js';
import { card, facts, page } from '../../components/layout.js';
import { message, time } from '../../components/text.js';
import { toast } from '../../components/toasts.js';
import { action } from '../../lib/action.js';
import { request } from '../../lib/api.js';
import { h } from '../../lib/dom.js';
import { dateTime, duration, TIME_ZONE } from '../../lib/format.js';
import { query } from '../../lib/query.js';
import { href } from '../../lib/router.js';
import { local } from '../../lib/view.js';
import { deliveries } from './deliveries.js';
import { jobSwitch, runNowButton, serviceNotice } from './job-actions.js';
import { runTable } from './run-list.js';
import { runState } from './states.js';

/** @param {string} name */
export function jobPage(name) {
  // Its workflow may be anywhere, so no topic has that file.
  const found = query('jobs/describe', { name }, ['jobs', 'clock']);
  const check = thoroughCheck(name, found.data?.definition);
  const job = found.data?.job;
  const none = empty(
    'clock',
    'It has no runs yet',
    'Choose Run now to try it, with the rights that it has on schedule.',
  );
  return page(
    {
      title: name,
      parent: ['Jobs', href(['runs', 'jobs'])],
      actions: job && [
        h('label.row.job-switch', {}, jobSwitch(job), job.enabled ? 'On' : 'Off'),
        check.button,
        run(job),
      ],
    },
    loaded(found, ({ job, definition, lacks_service }) => [
      problems(job),
      check.view(job),
      h(
        'div.columns',
        {},
        card({ title: 'Schedule' }, schedule(job, definition), lacks_service && serviceNotice()),
        h(
          'div.stack',
          {},
          job.last && card({ title: 'Last time' }, lastResult(job.last)),
          card({ title: 'What it does' }, work(job, definition)),
        ),
      ),
      h('h2', {}, 'History'),
      runTable({ job: name }, none),
    ]),
  );
}

/** @param {JobInfo} job */
function run({ name, last }) {
  if (last?.status !== 'running' || !last.run) return runNowButton(name, 'Run now', { kind: 'primary' });
  return button('Follow its run', { href: href(['runs', last.run]) }, { kind: 'primary' });
}

/**
 * It may start the servers of the job's folder, so it waits to be asked for. What it finds is dropped if the job changes.
 * @param {string} name
 * @param {JobDefinition | null} [definition]
 */
function thoroughCheck(name, definition) {
  const checking = action(`check job ${name}`);
  const version = JSON.stringify({ ...definition, upcoming: null });
  const checked = local(`checked job ${name} ${version}`, () => ({ job: /** @type {JobInfo | null} */ (null) }));
  /** @param {AbortSignal} signal */
  const check = async (signal) => {
    const { job } = await request('jobs/describe', { name, is_thorough: true }, signal);
    checked.job = job;
    const isFine = !job.error && job.needs_login.length + job.warnings.length === 0;
    if (isFine) toast('good', "The check found no problem with the job's model, tools or logins.");
  };

  /** @param {JobInfo} known What the page shows already. */
  const view = (known) => {
    const { job } = checked;
    const found = job && {
      error: job.error === known.error ? null : job.error,
      needs_login: job.needs_login.filter((server) => !known.needs_login.includes(server)),
      warnings: job.warnings.filter((warning) => !known.warnings.includes(warning)),
      failure: null,
    };
    return [errorNotice(checking.error), found && problems(found)];
  };
  return { button: button('Check', () => checking.run(check), { isBusy: checking.isBusy }), view };
}

/** @param {Pick<JobInfo, 'error' | 'needs_login' | 'failure' | 'warnings'>} job */
function problems({ error, needs_login, failure, warnings }) {
  /** @param {string} server */
  const logIn = (server) => button('Open the server', { href: href(['servers', server]) }, { isSmall: true });
  return [
    error && notice('bad', `It cannot run: ${error}`),
    needs_login.map((server) => notice('warning', `It needs a login to ${server}.`, logIn(server))),
    failure && notice('bad', ['It failed ', time(failure.at), ': ', message(failure.cause)]),
    warnings.map((warning) => notice('warning', warning)),
  ];
}

/**
 * @param {JobInfo} job
 * @param {JobDefinition | null} definition
 */
function schedule({ schedule, enabled }, definition) {
  const [next, ...later] = definition?.upcoming ?? [];
  const never = enabled
    ? 'It does not run until its problem is fixed.'
    : 'It is off, so it runs only when you start it.';
  return facts([
    ['Runs', definition?.schedule_in_words],
    ['Expression', schedule && h('span.mono', {}, schedule)],
    ['Next', next ? [h('strong', {}, dateTime(next)), h('span.muted', {}, ' · ', time(next))] : never],
    ['Then', later.length > 0 && later.map((moment) => h('div', {}, dateTime(moment)))],
    ['Shown in', next && TIME_ZONE],
  ]);
}

/**
 * @param {JobInfo} job
 * @param {JobDefinition | null} definition
 */
function work({ file }, definition) {
  /** @param {string | null} text */
  const mono = (text) => text && h('div.mono', {}, text);
  if (!definition) return facts([['File', mono(file)]]);

  const { workflow, prompt, allow, deliveries: targets, timeout_seconds, folder } = definition;
  return facts([
    ['Workflow', mono(workflow)],
    ['Prompt', prompt && h('div.run-lines', { tabindex: 0 }, prompt)],
    ['May call', allow.length > 0 ? allow.map(mono) : 'No tools'],
    ['Delivers to', targets.length > 0 && targets.map(mono)],
    ['Timeout', duration(timeout_seconds * 1000)],
    ['Folder', mono(folder)],
    ['File', mono(file)],
  ]);
}

/** @param {JobResult} result */
function lastResult(result) {
  const { status, at, run } = result;
  return facts([
    ['State', h('div.row', {}, runState(status), h('span.muted', {}, time(at)))],
    ['Run', run && h('a', { href: href(['runs', run]) }, 'Its steps and output')],
    ['Deliveries', deliveries(result)],
  ]);
}
