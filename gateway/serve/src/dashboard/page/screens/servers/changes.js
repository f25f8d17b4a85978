// Reviewing a server's changed tools. A definition that comes while the user reads is not slipped in among them.

import { button } from '../../components/controls.js';
import { empty, errorNotice, loaded, notice } from '../../components/feedback.js';
import { card } from '../../components/layout.js';
import { badge } from '../../components/text.js';
import { toast } from '../../components/toasts.js';
import { action } from '../../lib/action.js';
import { request } from '../../lib/api.js';
import { h } from '../../lib/dom.js';
import { count } from '../../lib/format.js';
import { query } from '../../lib/query.js';
import { local } from '../../lib/view.js';

const TAGS = { same: 'span', removed: 'del.bad', added: 'ins.good' };
/** For a field that has only one part. */
const WHOLE = { same: '', removed: ' (removed)', added: ' (new)' };

/** @param {string} server */
export function changesTab(server) {
  const changes = query('servers/changes', { server }, ['servers', 'config']);
  return loaded(changes, (diffs) => (diffs.total > 0 ? review(server, diffs) : noChanges()));
}

/**
 * @param {string} server
 * @param {ToolDiffs} diffs
 */
function review(server, { tools, total }) {
  const opened = local(`changes ${server}`, () => ({ digests: digestsOf(tools) }));
  const shown = tools.filter((tool) => opened.digests.includes(tool.digest));
  const showLatest = () => {
    opened.digests = digestsOf(tools);
  };

  const approval = action(`approve ${server}`);
  /** @param {ToolDiff[]} reviewed */
  const approve = (reviewed) =>
    approval.run(async () => {
      await request('servers/approve', { server, digests: digestsOf(reviewed) });
      toast('good', `Approved ${count(reviewed.length, 'change')}.`);
    });

  const { isBusy } = approval;
  const effect = tools[0].is_held ? 'These tools are held until you approve.' : 'These tools are in use already.';
  const approveAll = button(`Approve these ${shown.length}`, () => approve(shown), { kind: 'primary', isBusy });
  return [
    shown.length < tools.length &&
      notice(
        'info',
        'There are changes that this view has not shown yet.',
        button('Show them', showLatest, { isSmall: true }),
      ),
    errorNotice(approval.error),
    shown.length > 0 &&
      h(
        'div.row',
        {},
        h('p.muted.servers-grow', {}, `A model follows what a tool's definition says, so read what is new. ${effect}`),
        shown.length > 1 && approveAll,
      ),
    shown.map((tool) =>
      toolCard(
        tool,
        button('Approve', () => approve([tool]), { isSmall: true, isBusy }),
      ),
    ),
    total > tools.length && h('p.hint', {}, `${count(total - tools.length, 'more change')} will follow these.`),
  ];
}

/**
 * @param {ToolDiff} diff
 * @param {Child} actions
 */
function toolCard({ tool, digest, is_new, is_held, fields }, actions) {
  const labels = [badge('neutral', is_new ? 'New' : 'Changed'), is_held && badge('warning', 'Held')];
  const rows = fields.map(({ path, parts }) => {
    const text = parts.map(([part, words]) => h(TAGS[part], {}, words));
    return h(
      'div.servers-diff',
      {},
      h('h3.hint', {}, path.join(' › '), parts.length === 1 && WHOLE[parts[0][0]]),
      h('pre.prose', {}, text),
    );
  });
  return h('div', { key: digest }, card({ title: h('span.row', {}, h('span.mono', {}, tool), labels), actions }, rows));
}

/** @param {ToolDiff[]} tools */
function digestsOf(tools) {
  return tools.map((tool) => tool.digest);
}

function noChanges() {
  const text = 'If a tool changes, you can review it here. With `"pin": "hold"` in the entry, it is held until you do.';
  return empty('check', 'No changes to review', text);
}
