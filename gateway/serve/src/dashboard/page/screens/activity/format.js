// Outcomes, shares and times as this screen shows them.

import { state } from '../../components/text.js';
import { h } from '../../lib/dom.js';
import { duration } from '../../lib/format.js';

/** @type {Record<CallOutcome, { label: string, tone: Tone, meaning: string }>} */
export const OUTCOMES = {
  ok: { label: 'OK', tone: 'good', meaning: '' },
  error: { label: 'Error', tone: 'bad', meaning: 'The tool ran, and reported a failure.' },
  denied: { label: 'Denied', tone: 'warning', meaning: 'It was refused, so the tool did not run.' },
  unavailable: { label: 'Unavailable', tone: 'bad', meaning: 'The tool did not run.' },
  timed_out: { label: 'Timed out', tone: 'bad', meaning: 'The server did not answer in time. The tool may have run.' },
  cancelled: { label: 'Cancelled', tone: 'neutral', meaning: 'The caller gave up. The tool may have run.' },
  unknown: { label: 'Unknown', tone: 'bad', meaning: 'The server was lost during the call. The tool may have run.' },
};

/** @param {Intl.DateTimeFormatOptions} options */
const formatOf = (options) => new Intl.DateTimeFormat(undefined, { hourCycle: 'h23', ...options });
export const DAY = formatOf({ month: 'short', day: 'numeric' });
export const MINUTE = formatOf({ timeStyle: 'short' });
export const SECOND = formatOf({ timeStyle: 'medium' });

const PERCENT = new Intl.NumberFormat('en', { style: 'percent', maximumSignificantDigits: 2 });

/** @param {CallOutcome} outcome */
export function outcomeState(outcome) {
  return state(OUTCOMES[outcome].tone, OUTCOMES[outcome].label);
}

/** @param {number | null} milliseconds */
export function latency(milliseconds) {
  if (milliseconds === null) return '–';
  return milliseconds < 1 ? `${Number(milliseconds.toFixed(2))} ms` : duration(milliseconds);
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function share(part, whole) {
  return part > 0 && h('span.activity-share', {}, ` ${PERCENT.format(part / whole)}`);
}

/**
 * The time of day, after the date unless that is today.
 * @param {Date} date
 * @param {Intl.DateTimeFormat} clock
 */
export function moment(date, clock = SECOND) {
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? clock.format(date) : `${DAY.format(date)}, ${clock.format(date)}`;
}

/**
 * An end that is no exact time, such as `2h` in an address that was typed, is shown as it is.
 * @param {string} since
 * @param {string} until
 */
export function timeRange(since, until) {
  const [start, end] = [since, until].map((text) => new Date(text.endsWith('Z') ? text : Number.NaN));
  if (Number.isNaN(start.getTime() + end.getTime())) {
    return [since && `Since ${since}`, until && `${since ? 'until' : 'Until'} ${until}`].filter(Boolean).join(' ');
  }

  const clock = start.getSeconds() || end.getSeconds() ? SECOND : MINUTE;
  const isOneDay = start.toDateString() === end.toDateString();
  return `${moment(start, clock)} – ${isOneDay ? clock.format(end) : `${DAY.format(end)}, ${clock.format(end)}`}`;
}
