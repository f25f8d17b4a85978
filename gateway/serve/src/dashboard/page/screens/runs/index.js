// The Runs screen: which view an address is.

import { page, tabs } from '../../components/layout.js';
import { href } from '../../lib/router.js';
import { jobPage } from './job.js';
import { jobList } from './job-list.js';
import { runPage } from './run.js';
import { runList } from './run-list.js';

/** @param {string[]} path */
export function runsScreen([first, jobName]) {
  const isJobs = first === 'jobs';
  if (isJobs && jobName) return jobPage(jobName);
  if (first && !isJobs) return runPage(first);

  return page(
    { title: 'Runs and jobs', summary: 'What your workflows did, step by step, and the jobs that run on a schedule.' },
    tabs('Runs and jobs', [
      { label: 'Runs', href: href(['runs']), isCurrent: !isJobs },
      { label: 'Jobs', href: href(['runs', 'jobs']), isCurrent: isJobs },
    ]),
    isJobs ? jobList() : runList(),
  );
}
