// How each of a job's deliveries went.

import { message, state } from '../../components/text.js';
import { h } from '../../lib/dom.js';

/** @type {Record<JobDeliveryState, [Tone, string]>} */
const STATES = {
  not_sent: ['neutral', 'Not sent'],
  sending: ['info', 'Sending'],
  delivered: ['good', 'Delivered'],
  failed: ['bad', 'Failed'],
  unknown: ['warning', 'May have arrived'],
};

/** @param {JobResult} result */
export function deliveries(result) {
  const rows = result.deliveries.map(({ target, status, error }) =>
    h(
      'div.row.job-delivery',
      {},
      state(...STATES[status]),
      h('span.mono', {}, target),
      error && h('span.muted', {}, message(error)),
    ),
  );
  return rows.length > 0 && rows;
}
