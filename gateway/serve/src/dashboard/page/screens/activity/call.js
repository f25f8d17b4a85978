// One call, in a panel beside the list.

import { button } from '../../components/controls.js';
import { loaded, notice } from '../../components/feedback.js';
import { facts } from '../../components/layout.js';
import { codeBlock, copyButton } from '../../components/text.js';
import { h } from '../../lib/dom.js';
import { dateTime, duration, relativeTime } from '../../lib/format.js';
import { query } from '../../lib/query.js';
import { href, setParams } from '../../lib/router.js';
import { latency, OUTCOMES, outcomeState } from './format.js';
import { payloads, section } from './payloads.js';

/** @param {string} id */
export function callPanel(id) {
  const details = query('calls/get', { id }, ['config']);
  const close = () => {
    setParams({ call: '' });
    const row = document.querySelector(`[data-call="${CSS.escape(id)}"]`) ?? document.querySelector('main');
    /** @type {HTMLElement} */ (row).focus({ preventScroll: true });
  };

  /** @type {Props} */
  const props = {
    key: id,
    tabindex: -1,
    'aria-label': 'Call',
    drawn: (element, isFirst) => isFirst && element.focus(),
    onkeydown: (event) => event.key === 'Escape' && close(),
  };
  const header = h(
    'header',
    {},
    h('h2.mono', {}, details.data?.record.tool ?? 'Call'),
    details.data && copyButton('Copy the record', details.data.line),
    button('Close', close, { kind: 'quiet', icon: 'close', isIconOnly: true, isSmall: true }),
  );
  return h('aside.activity-call', props, header, h('div.stack', {}, loaded(details, content)));
}

/** @param {CallDetails} details */
function content(details) {
  const { record } = details;
  const { tone, meaning } = OUTCOMES[record.outcome];
  const [summaryTitle, summary] = record.command ? ['Command', record.command] : ['Summary', record.summary];
  return [
    meaning && notice(tone, meaning),
    callFacts(details),
    summary && section(summaryTitle, codeBlock(summaryTitle, summary)),
    payloads(details),
  ];
}

/** @param {CallDetails} details */
function callFacts({ record, client, names_tool }) {
  const { tool, server, chat, run } = record;
  return facts([
    ['Outcome', outcomeState(record.outcome)],
    ['Refused by', record.rule && h('code', {}, record.rule)],
    ['Reason', record.reason],
    ['Began', [dateTime(record.time), h('span.muted', {}, ` · ${relativeTime(record.time)}`)]],
    ['Took', latency(record.duration_ms)],
    ['Waited', record.approval_ms !== undefined && `${duration(record.approval_ms)} for permission`],
    ['Request', record.method],
    ['Tool', names_tool && related(link('tools', tool), 'tool', tool)],
    ['Own name', record.own_name],
    ['Server', server && related(link('servers', server), 'server', server)],
    ['Client', related(record.caller, 'client', client)],
    ['User', record.subject],
    ['Chat', chat && related(link('chats', chat), 'chat', chat)],
    ['Run', run && related(link('runs', run), 'chat', run)],
  ]);
}

/**
 * @param {string} screen
 * @param {string} name
 */
function link(screen, name) {
  return h('a', { href: href([screen, name]) }, name);
}

/**
 * A value, and a link to the other calls that have it.
 * @param {Child} shown
 * @param {string} filter
 * @param {string} value
 */
function related(shown, filter, value) {
  const props = { href: href(['activity'], { [filter]: value }), 'aria-label': `All calls of ${value}` };
  return h('span.activity-related', {}, h('span', {}, shown), h('a.hint', props, 'All calls'));
}
