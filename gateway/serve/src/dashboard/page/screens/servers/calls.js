// The figures of the last day's calls, which lead to the Activity screen.

import { h } from '../../lib/dom.js';
import { duration, number } from '../../lib/format.js';
import { query } from '../../lib/query.js';
import { href } from '../../lib/router.js';

const SINCE = '24h';

/**
 * @param {string} [server]
 * @returns {{ label: string, value: Child, detail?: Child, tone?: Tone }[]}
 */
export function callStats(server) {
  const params = { filter: { server, since: SINCE }, utc_offset_minutes: 0 };
  const sum = query('calls/sums', params, ['calls']).data?.total.sum;

  /**
   * @param {number | undefined} value
   * @param {string} [outcome]
   */
  const link = (value, outcome) =>
    value === undefined
      ? '–'
      : h('a.servers-figure', { href: href(['activity'], { server, since: SINCE, outcome }) }, number(value));
  const median = typeof sum?.p50_ms === 'number' && `${duration(sum.p50_ms)} median`;
  return [
    { label: 'Calls in 24 hours', value: link(sum?.calls), detail: median },
    { label: 'Failed calls', value: link(sum?.failed, 'failed'), tone: sum?.failed ? 'bad' : undefined },
  ];
}
