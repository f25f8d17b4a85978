// A server's log, which follows new lines until the user scrolls back.

import { button, segmented } from '../../components/controls.js';
import { empty, loaded } from '../../components/feedback.js';
import { toolbar } from '../../components/layout.js';
import { copyButton, message, state } from '../../components/text.js';
import { h } from '../../lib/dom.js';
import { dateTime } from '../../lib/format.js';
import { query } from '../../lib/query.js';
import { param, setParams } from '../../lib/router.js';
import { local } from '../../lib/view.js';

const MAX_LINES = 500;
/** A position within this many pixels of the end is the end. */
const END_MARGIN = 8;
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });

/** @type {[string, string][]} */
const FILTERS = [
  ['', 'All lines'],
  ['errors', 'Errors'],
];

/** @param {string} server */
export function logTab(server) {
  const view = local(`log ${server}`, () => ({ isFollowing: true }));
  const params = { server, limit: MAX_LINES, only_problems: param('show') === 'errors' };
  const log = query('servers/log', params, view.isFollowing ? ['clock'] : []);

  const follow = () => {
    view.isFollowing = true;
  };
  /** @param {string} show */
  const filter = (show) => {
    follow();
    setParams({ show });
  };
  const text = log.data?.lines.map((line) => `${line.time} ${line.text}\n`).join('');
  return [
    toolbar(
      segmented('Show', param('show'), FILTERS, filter),
      h(
        'div.row.servers-end',
        {},
        view.isFollowing ? state('good', 'Following') : button('Follow', follow, { icon: 'play', isSmall: true }),
        text && copyButton('Copy these lines', text),
      ),
    ),
    loaded(log, (data) => [lines(data, view), data.is_partial && olderLines()]),
  ];
}

/**
 * @param {ServerLog} log
 * @param {{ isFollowing: boolean }} view
 */
function lines({ lines }, view) {
  if (lines.length === 0) {
    return empty('clock', 'Nothing logged lately', 'Lines show here as they come. Restart the server to see it start.');
  }

  /** @type {Props} */
  const props = {
    tabindex: 0,
    role: 'group',
    'aria-label': 'Log',
    drawn: (element) => view.isFollowing && element.scrollTo(0, element.scrollHeight),
    onscroll: (event) => {
      const { scrollHeight, scrollTop, clientHeight } = /** @type {Element} */ (event.currentTarget);
      view.isFollowing = scrollHeight - scrollTop - clientHeight < END_MARGIN;
    },
  };
  const rows = lines.map(({ time, text, is_problem }) =>
    h('div', { key: time, class: is_problem && 'bad' }, clockTime(time), h('span.prose', {}, text)),
  );
  return h('div.servers-log.mono', props, rows);
}

/** @param {string} time */
function clockTime(time) {
  const moment = Date.parse(time);
  return h('time.muted', { title: dateTime(time) }, Number.isNaN(moment) ? time : CLOCK.format(moment));
}

function olderLines() {
  return h('p.hint', {}, message('This is the end of the log. `clotho logs` also reads older lines.'));
}
