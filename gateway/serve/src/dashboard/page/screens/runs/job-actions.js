// Running a job now, and switching it on or off.

import { button, toggle } from '../../components/controls.js';
import { notice } from '../../components/feedback.js';
import { report } from '../../components/toasts.js';
import { action } from '../../lib/action.js';
import { request } from '../../lib/api.js';
import { href, navigate } from '../../lib/router.js';

/** @import { ButtonOptions } from '../../components/controls.js' */

/**
 * It opens the job's run, or else the job, whose page says why no run began.
 * @param {string} name
 * @param {string} label
 * @param {ButtonOptions} options
 */
export function runNowButton(name, label, options = {}) {
  const starting = action(`start job ${name}`);
  const start = async () => {
    const address = location.hash;
    const { run } = await request('jobs/start', { name });
    // It may have waited for a server, while the user moved on.
    if (location.hash === address) navigate(href(run ? ['runs', run] : ['runs', 'jobs', name]));
  };
  return button(label, () => starting.run(() => report(start())), {
    icon: 'play',
    isBusy: starting.isBusy,
    ...options,
  });
}

/** @param {JobInfo} job */
export function jobSwitch({ name, enabled }) {
  return toggle(`Run ${name} on its schedule`, enabled, (isOn) =>
    report(request('jobs/switch', { name, enabled: isOn })),
  );
}

export function serviceNotice() {
  return notice(
    'info',
    'Jobs run only while the daemon does. To start it after a reboot, run `clotho service install`.',
  );
}
