// Tokens, costs and days in words. What is unknown never reads as zero, and `+` marks a figure that leaves something out.

import { h } from '../../lib/dom.js';
import { compact, count, number } from '../../lib/format.js';

const CENTS = new Intl.NumberFormat('en', { style: 'currency', currency: 'USD' });

/** @param {number} amount */
export function dollars(amount) {
  if (amount >= 1 || amount === 0) return CENTS.format(amount);
  return amount >= 0.0001 ? `$${amount.toFixed(4)}` : '<$0.0001';
}

/** @param {number} amount A round one, on the axis of a chart. */
export function roundDollars(amount) {
  if (Number.isInteger(amount)) return `$${compact(amount)}`;
  return amount < 0.1 ? `$${amount}` : CENTS.format(amount);
}

/** @param {Usage | null} usage */
export function cost(usage) {
  if (!usage) return h('span.muted', {}, 'Unknown');
  if (usage.cost === undefined) return h('span.muted', {}, 'No price');
  return figure(dollars(usage.cost), leftOutOfCost(usage));
}

/**
 * @param {Usage | null} usage
 * @param {'input' | 'cached' | 'output' | 'total'} part
 * @param {(value: number) => string} format
 */
export function tokens(usage, part, format = number) {
  if (!usage) return h('span.muted', {}, 'Unknown');
  return figure(format(part === 'total' ? usage.input + usage.output : usage[part]), unreported(usage));
}

/** @param {Usage} usage */
export function leftOutOfCost(usage) {
  const unpriced = usage.unpriced ? `${count(usage.unpriced, 'token')} without a price` : '';
  return [unpriced, unreported(usage)].filter(Boolean).join(', and ');
}

/** @param {Usage} usage */
function unreported(usage) {
  return usage.unreported ? `${count(usage.unreported, 'request')} not fully reported` : '';
}

/**
 * @param {string} text
 * @param {string} leftOut
 */
function figure(text, leftOut) {
  return leftOut ? h('span', { title: `Plus ${leftOut}` }, `${text}+`) : text;
}

// A date without a time is parsed as midnight in UTC.
const SHORT_DAY = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric', timeZone: 'UTC' });
const LONG_DAY = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeZone: 'UTC' });

/** @param {string} date `YYYY-MM-DD`. */
export function dayNames(date) {
  const day = new Date(date);
  return { label: SHORT_DAY.format(day), title: LONG_DAY.format(day) };
}
