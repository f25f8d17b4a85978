// The periods of a sum, as the points of a chart.

import { href, navigate } from '../../lib/router.js';
import { filterParams } from './filters.js';
import { DAY, MINUTE, SECOND, timeRange } from './format.js';

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;
const DAY_MS = 24 * HOUR_MS;
const TICK_INTERVALS_MS = [
  ...[0.25, 0.5, 1, 2, 5, 10, 15, 30].map((minutes) => minutes * MINUTE_MS),
  ...[1, 2, 3, 6, 12, 24, 48, 120].map((hours) => hours * HOUR_MS),
];
const MAX_TICKS = 7;

/** @param {CallSums} sums */
export function timeAxis({ start_ms, period_ms, total }) {
  const starts = total.periods.map((_, index) => start_ms + index * period_ms);
  const offset = -new Date().getTimezoneOffset() * MINUTE_MS;
  const interval = TICK_INTERVALS_MS.find(
    (length) => length % period_ms === 0 && length * MAX_TICKS >= period_ms * starts.length,
  );
  const ticks = interval && [...starts.keys()].filter((index) => (starts[index] + offset) % interval === 0);

  /** @param {number} start */
  const range = (start) => ({ since: new Date(start).toISOString(), until: new Date(start + period_ms).toISOString() });
  /** @param {number} start */
  const toPoint = (start) => {
    // Periods are all of one length, so before a change of the clocks a day may begin an hour early.
    const day = DAY.format(start + HOUR_MS);
    const clock = (interval ?? DAY_MS) < MINUTE_MS ? SECOND : MINUTE;
    const { since, until } = range(start);
    return {
      label: (start + offset) % DAY_MS === 0 ? day : clock.format(start),
      title: period_ms === DAY_MS ? day : timeRange(since, until),
    };
  };
  /** @param {number} point */
  const showCalls = (point) => navigate(href(['activity'], { ...filterParams(), ...range(starts[point]) }));

  return {
    points: starts.map(toPoint),
    ticks: ticks || undefined,
    select: { hint: 'Click or Enter lists these calls', run: showCalls },
  };
}
