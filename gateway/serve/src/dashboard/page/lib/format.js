// Numbers and times as a person reads them.

export const TIME_ZONE = new Intl.DateTimeFormat().resolvedOptions().timeZone;

const WHOLE = new Intl.NumberFormat('en');
const COMPACT = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });
const DATE_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'medium', hourCycle: 'h23' });
/** @type {[string, number][]} */
const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
];

/** @param {number} value */
export function number(value) {
  return WHOLE.format(value);
}

/**
 * As in `1.2K`.
 * @param {number} value
 */
export function compact(value) {
  return COMPACT.format(value);
}

/**
 * As in `3 tools`.
 * @param {number} value
 * @param {string} noun
 */
export function count(value, noun) {
  return `${number(value)} ${noun}${value === 1 ? '' : 's'}`;
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const [unit, size] = UNITS.find(([, size]) => milliseconds >= size) ?? ['ms', 1];
  const value = milliseconds / size;
  return `${Number(value.toFixed(value < 10 ? 1 : 0))} ${unit}`;
}

/** @param {string | number} time In RFC 3339, or in milliseconds since 1970. */
export function dateTime(time) {
  const date = new Date(time);
  return Number.isNaN(date.getTime()) ? String(time) : DATE_TIME.format(date);
}

/**
 * As in `5 min ago` or `in 2 h`.
 * @param {string | number} time
 */
export function relativeTime(time) {
  const age = Date.now() - new Date(time).getTime();
  if (Number.isNaN(age)) return String(time);

  const found = UNITS.find(([, size]) => Math.abs(age) >= size);
  if (!found) return 'now';
  const [unit, size] = found;
  return age > 0 ? `${Math.floor(age / size)} ${unit} ago` : `in ${Math.round(-age / size)} ${unit}`;
}
