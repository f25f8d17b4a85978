// The Activity screen: the calls that pass a filter, as a list or as charts.

import { button } from '../../components/controls.js';
import { empty, loaded, notice } from '../../components/feedback.js';
import { page, stats, tabs } from '../../components/layout.js';
import { h } from '../../lib/dom.js';
import { dateTime, number } from '../../lib/format.js';
import { query } from '../../lib/query.js';
import { href, param } from '../../lib/router.js';
import { callPanel } from './call.js';
import { charts, outcomeChart } from './charts.js';
import { clearFilters, currentFilter, filterBar, filterParams, isFiltered, liveTriggers } from './filters.js';
import { latency, share } from './format.js';
import { callList } from './list.js';

/** @param {string[]} path */
export function activityScreen([tab]) {
  const showsCharts = tab === 'charts';
  const params = {
    filter: currentFilter(),
    ...(showsCharts && { by: param('by') || undefined, order: param('order') || undefined }),
    utc_offset_minutes: -new Date().getTimezoneOffset(),
  };
  const sums = query('calls/sums', params, param('from') ? [] : liveTriggers(), 'activity');

  /** @param {CallSums} data */
  const content = (data) => {
    if (data.total.sum.calls === 0) return [retentionNotice(data), noCalls()];
    const body = showsCharts ? charts(data) : [outcomeChart(data, 84), callList()];
    return [retentionNotice(data), totals(data.total.sum), body];
  };
  return page(
    { title: 'Activity', summary: 'Every call, whoever made it and however it ended.' },
    tabs('Views of the calls', [
      { label: 'Calls', href: href(['activity'], filterParams()), isCurrent: !showsCharts },
      { label: 'Charts', href: href(['activity', 'charts'], filterParams()), isCurrent: showsCharts },
    ]),
    filterBar(sums.data),
    h('div.stack.activity', {}, loaded(sums, content)),
    param('call') && callPanel(param('call')),
  );
}

/** @param {CallSum} sum */
function totals({ calls, failed, denied, p50_ms, p95_ms }) {
  return stats([
    { label: 'Calls', value: number(calls) },
    { label: 'Failed', value: [number(failed), share(failed, calls)], tone: failed > 0 ? 'bad' : undefined },
    { label: 'Denied', value: [number(denied), share(denied, calls)] },
    { label: 'Latency, p50', value: latency(p50_ms) },
    { label: 'Latency, p95', value: latency(p95_ms) },
  ]);
}

/** @param {CallSums} sums */
function retentionNotice({ kept_since_ms }) {
  if (kept_since_ms === null) return null;
  const text = `The log goes back only to ${dateTime(kept_since_ms)}. It keeps up to 32 MiB, and deletes older calls.`;
  return notice('neutral', text);
}

function noCalls() {
  if (isFiltered()) {
    const nextStep = 'Widen the time range, or remove a filter. A call that matches shows here when it ends.';
    return empty('search', 'No call matches', nextStep, button('Show all calls', clearFilters));
  }
  const nextStep = 'Try a tool, or connect a client with `clotho mcp connect`. Each call shows here when it ends.';
  return empty('activity', 'No calls yet', nextStep, button('Go to Tools', { href: href(['tools']) }));
}
