// The list of calls. It is live, unless the address names the call that it begins with.

import { button } from '../../components/controls.js';
import { empty, loaded } from '../../components/feedback.js';
import { card } from '../../components/layout.js';
import { pageButtons, table } from '../../components/table.js';
import { state } from '../../components/text.js';
import { h } from '../../lib/dom.js';
import { count, dateTime, number } from '../../lib/format.js';
import { query } from '../../lib/query.js';
import { hrefWith, navigate, param, setParams } from '../../lib/router.js';
import { local } from '../../lib/view.js';
import { currentFilter, liveTriggers } from './filters.js';
import { latency, moment, OUTCOMES, outcomeState } from './format.js';

/** @import { Column } from '../../components/table.js' */

/** @type {Column<ListedCall>[]} */
const COLUMNS = [
  { title: 'Time', cell: ({ record }) => timeCell(record.time) },
  { title: 'Outcome', cell: ({ record }) => outcomeState(record.outcome) },
  { title: 'Tool', fills: true, cell: toolCell },
  { title: 'Client', isOptional: true, cell: ({ client }) => h('span.muted', { title: client }, client) },
  { title: 'Took', isNumber: true, isOptional: true, cell: ({ record }) => latency(record.duration_ms) },
];

export function callList() {
  // New calls would push a row off the page, so the list waits while the keyboard is in it.
  const held = local('held calls', () => ({ from: '' }));
  if (!document.querySelector('.activity-list .table :focus')) held.from = '';
  const from = param('from') || held.from;
  const page = query('calls/page', { filter: currentFilter(), from: from || undefined }, liveTriggers(), 'activity');
  const first = page.data?.calls[0]?.id ?? '';

  /** @param {Event} event */
  const onfocusin = (event) => {
    if (/** @type {Element} */ (event.target).matches('a:focus-visible')) held.from ||= first;
  };
  const toggle = () => setParams({ from: param('from') ? '' : first });
  const hasEnded = Date.parse(param('until')) < Date.now();
  const actions = !hasEnded && [
    status(Boolean(from), page.data?.newer ?? 0),
    button(param('from') ? 'Resume' : 'Pause', toggle, { icon: param('from') ? 'play' : 'pause', isSmall: true }),
  ];

  return h(
    'div.stack.activity-list',
    {},
    card(
      { title: from || hasEnded ? 'Calls' : 'Latest calls', actions },
      loaded(page, ({ calls }) => (from && calls.length === 0 ? pageIsGone() : h('div', { onfocusin }, rows(calls)))),
    ),
    page.data && pages(page.data),
  );
}

/**
 * @param {boolean} isPaused
 * @param {number} newer
 */
function status(isPaused, newer) {
  if (!isPaused) return h('span.hint', {}, state('good', 'Live'));
  const paused = param('from') ? 'Paused' : 'Paused for the keyboard';
  return h('span.hint', {}, state('neutral', newer > 0 ? `${paused}, ${count(newer, 'newer call')}` : paused));
}

/** @param {ListedCall[]} calls */
function rows(calls) {
  const opened = param('call');
  return table({
    label: 'Calls',
    columns: COLUMNS,
    rows: calls,
    key: ({ id }) => id,
    href: ({ id }) => hrefWith({ call: id }),
    isSelected: ({ id }) => id === opened,
  });
}

/** @param {string} time */
function timeCell(time) {
  return h('time.muted', { datetime: time, title: dateTime(time) }, moment(new Date(time)));
}

/** @param {ListedCall} call */
function toolCell({ id, record }) {
  const cause = record.rule ?? record.reason;
  return [
    h('a.mono', { href: hrefWith({ call: id }), 'data-call': id }, record.tool),
    cause && h('span.activity-detail.toned', { class: OUTCOMES[record.outcome].tone }, cause),
    h('span.activity-detail.muted', {}, record.summary ?? record.method),
  ];
}

/** @param {CallPage} page */
function pages({ calls, total, newer, newer_page, older_page }) {
  if (calls.length === 0 || calls.length === total) return null;

  /** @param {string | null} from */
  const goTo = (from) => () => {
    navigate(hrefWith({ from }));
    document.querySelector('.activity-list')?.scrollIntoView();
  };
  return pageButtons(
    `${number(newer + 1)}–${number(newer + calls.length)} of ${number(total)}`,
    ['Newer', newer > 0 && goTo(newer_page)],
    ['Older', Boolean(older_page) && goTo(older_page)],
  );
}

function pageIsGone() {
  const nextStep = 'They have left the log, or the time range. Later ones are still here.';
  const latest = button('Show the latest', () => setParams({ from: '' }));
  return empty('clock', 'These calls are no longer listed', nextStep, latest);
}
