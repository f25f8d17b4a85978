// The filter, which is kept in the address, and its controls.

import { button, searchInput, select, textInput } from '../../components/controls.js';
import { icon } from '../../components/icons.js';
import { h } from '../../lib/dom.js';
import { param, setParams } from '../../lib/router.js';
import { OUTCOMES, timeRange } from './format.js';

/** @import { Params } from '../../lib/router.js' */
/** @import { Trigger } from '../../lib/query.js' */

const NAMES = ['q', 'tool', 'server', 'client', 'outcome', 'chat', 'since', 'until'];
/** @type {[string, string][]} */
const RANGES = [
  ['15m', 'Last 15 minutes'],
  ['1h', 'Last hour'],
  ['6h', 'Last 6 hours'],
  ['24h', 'Last 24 hours'],
  ['7d', 'Last 7 days'],
  ['30d', 'Last 30 days'],
];
/** @type {[string, string][]} */
const OUTCOME_CHOICES = [['failed', 'Any failure']];
for (const [outcome, { label }] of Object.entries(OUTCOMES)) OUTCOME_CHOICES.push([outcome, label]);

/** The part of the address that the list and the charts share. */
export function filterParams() {
  return Object.fromEntries(NAMES.map((name) => [name, param(name)]));
}

export function isFiltered() {
  return NAMES.some(param);
}

/** @returns {CallFilter} */
export function currentFilter() {
  /** @param {string} name */
  const given = (name) => param(name).trim() || undefined;
  const outcome = given('outcome');
  return {
    search: given('q'),
    tool: given('tool'),
    server: given('server'),
    client: given('client'),
    chat: given('chat'),
    ...(outcome === 'failed' ? { failed: true } : { outcome }),
    since: given('since'),
    until: given('until'),
  };
}

/**
 * A range such as the last hour changes without any call.
 * @returns {Trigger[]}
 */
export function liveTriggers() {
  return param('since') && !param('until') ? ['calls', 'clock'] : ['calls'];
}

export function clearFilters() {
  changeFilter(Object.fromEntries(NAMES.map((name) => [name, ''])));
}

/** @param {CallSums | undefined} sums It has the names to choose from. */
export function filterBar(sums) {
  /** @param {string[]} names @returns {[string, string][]} */
  const named = (names = []) => names.map((name) => [name, name]);
  const chat = textInput(param('chat'), (chat) => changeFilter({ chat }), {
    placeholder: 'Chat or run id',
    'aria-label': 'Chat or run id',
  });
  return h(
    'div.toolbar.activity-filters',
    {},
    searchInput('Search by tool', param('q'), (q) => changeFilter({ q, tool: '' })),
    choice('server', 'Server', 'All servers', named(sums?.servers)),
    choice('client', 'Client', 'All clients', named(sums?.clients)),
    choice('outcome', 'Outcome', 'All outcomes', OUTCOME_CHOICES),
    rangeChoice(),
    chat,
    param('tool') && toolChip(),
    isFiltered() && button('Clear', clearFilters, { kind: 'quiet' }),
  );
}

/**
 * Another filter has other pages, so the list goes back to the latest.
 * @param {Params} changes
 */
function changeFilter(changes) {
  setParams({ ...changes, from: '' });
}

/**
 * @param {string} name
 * @param {string} label
 * @param {string} anyLabel
 * @param {[string, string][]} choices
 */
function choice(name, label, anyLabel, choices) {
  const value = param(name);
  // A link may name a server that has had no calls.
  const all = new Map([['', anyLabel], ...choices]);
  if (!all.has(value)) all.set(value, value);
  return select(value, [...all], (chosen) => changeFilter({ [name]: chosen }), { 'aria-label': label });
}

function rangeChoice() {
  const [since, until] = [param('since'), param('until')];
  const all = new Map([['', 'All time'], ...RANGES]);
  const value = until || !all.has(since) ? 'custom' : since;
  if (value === 'custom') all.set(value, timeRange(since, until));

  /** @param {string} chosen */
  const change = (chosen) => changeFilter({ since: chosen, until: '' });
  return select(value, [...all], change, { 'aria-label': 'Time range', class: value === 'custom' && 'custom' });
}

function toolChip() {
  const props = { type: 'button', title: 'Remove this filter', onclick: () => changeFilter({ tool: '' }) };
  return h('button.button.activity-chip', props, h('span.cut', {}, `Tool: ${param('tool')}`), icon('close'));
}
