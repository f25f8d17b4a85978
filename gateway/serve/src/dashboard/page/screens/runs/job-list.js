// The list of jobs.

import { empty, loaded } from '../../components/feedback.js';
import { table } from '../../components/table.js';
import { codeBlock, time } from '../../components/text.js';
import { h } from '../../lib/dom.js';
import { query } from '../../lib/query.js';
import { href } from '../../lib/router.js';
import { jobSwitch, runNowButton, serviceNotice } from './job-actions.js';
import { runState } from './states.js';

const EXAMPLE = `trigger: { type: cron, expression: "0 7 * * 1-5" }
prompt: Summarise yesterday's commits in this folder.
folder: ~/code/web
allow: ["bash(git log*)"]
delivery: [{ type: file, path: "reports/{{ run.date }}.md" }]`;

/** @type {import('../../components/table.js').Column<JobInfo>[]} */
const COLUMNS = [
  { title: 'On', cell: jobSwitch },
  { title: 'Job', cell: (job) => h('a', { href: addressOf(job) }, h('strong', {}, job.name)) },
  { title: 'Schedule', isOptional: true, cell: (job) => h('span.mono.muted', {}, job.schedule) },
  { title: 'Next', cell: nextTime },
  { title: 'Last', cell: lastResult },
  { title: 'Detail', fills: true, isOptional: true, cell: firstProblem },
  { title: 'Actions', isActions: true, isOptional: true, cell: runNow },
];

export function jobList() {
  return loaded(query('jobs', { is_thorough: false }, ['jobs', 'servers']), ({ jobs, folder, lacks_service }) => {
    if (jobs.length === 0) {
      const nextStep = `A job runs a prompt or a workflow on a schedule. Save one like this in \`${folder}\`, as a YAML file.`;
      return empty('clock', 'No jobs yet', nextStep, h('div.job-example', {}, codeBlock('the example', EXAMPLE)));
    }
    return [
      table({ label: 'Jobs', columns: COLUMNS, rows: jobs, key: (job) => job.file, href: addressOf }),
      lacks_service && serviceNotice(),
    ];
  });
}

/** @param {JobInfo} job */
function nextTime({ next, enabled }) {
  if (next) return time(next);
  return enabled ? h('span.toned.bad', {}, 'Does not run') : h('span.muted', {}, 'Off');
}

/** @param {JobInfo} job */
function lastResult({ last }) {
  if (!last) return h('span.muted', {}, 'Never run');
  return h('div.row', {}, runState(last.status), h('span.muted.optional', {}, time(last.at)));
}

/** @param {JobInfo} job */
function firstProblem({ file, error, needs_login, failure, warnings }) {
  const login = needs_login.length > 0 && `needs a login to ${needs_login.join(', ')}`;
  const text = error || login || failure?.cause || warnings[0];
  return text && h('span.muted', { title: text }, text.replace(`${file}:`, 'line '));
}

/** @param {JobInfo} job */
function runNow({ name, last, schedule }) {
  if (last?.status === 'running' && last.run) return h('a.link', { href: href(['runs', last.run]) }, 'Follow');
  return schedule && runNowButton(name, 'Run now', { isSmall: true });
}

/** @param {JobInfo} job */
function addressOf(job) {
  return href(['runs', 'jobs', job.name]);
}
