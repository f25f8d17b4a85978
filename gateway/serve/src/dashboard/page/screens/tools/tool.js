// One tool: its definition, its rules, its cost, and a call.

import { button } from '../../components/controls.js';
import { empty, loaded, notice } from '../../components/feedback.js';
import { card, facts, page, tabs } from '../../components/layout.js';
import { badge, codeBlock } from '../../components/text.js';
import { h } from '../../lib/dom.js';
import { count } from '../../lib/format.js';
import { indentJson } from '../../lib/json.js';
import { query } from '../../lib/query.js';
import { href, hrefWith, param } from '../../lib/router.js';
import { local } from '../../lib/view.js';
import { callView, ToolCall } from './call.js';
import { serverLink } from './list.js';
import { permissionCard } from './rules.js';

const MAX_DESCRIPTION = 20_000;
const MAX_DEFINITION = 100_000;

/**
 * @param {string} name
 * @param {string} listAddress
 */
export function toolPage(name, listAddress) {
  const found = query('tools/get', { tool: name }, ['servers', 'config']);
  // What was typed outlasts a change of tab, and a restart of the tool's server.
  const call = local(`call ${name}`, () => new ToolCall());
  const tool = found.data;

  return page(
    {
      title: tool?.name ?? name,
      parent: ['Tools', listAddress],
      status: tool && hints(tool),
      actions: button('View calls', { href: href(['activity'], { tool: tool?.name ?? name }) }, { icon: 'activity' }),
    },
    found.error
      ? empty('tools', 'This tool is not available', found.error, button('Show all tools', { href: '#/tools' }))
      : loaded(found, (details) => body(details, call)),
  );
}

/**
 * @param {ToolDetails} tool
 * @param {ToolCall} call
 */
function body(tool, call) {
  const showsDefinition = param('tab') === 'definition';
  const sections = [
    { label: 'Call', href: hrefWith({ tab: null }), isCurrent: !showsDefinition },
    { label: 'Definition', href: hrefWith({ tab: 'definition' }), isCurrent: showsDefinition },
  ];
  const main = h(
    'div.stack',
    {},
    description(tool),
    tabs('Sections', sections),
    showsDefinition ? definition(tool) : callView(tool, call),
  );
  return [
    tool.problem && notice('warning', tool.problem),
    h('div.columns.with-aside', {}, main, h('div.stack', {}, permissionCard(tool.rules), about(tool))),
  ];
}

/** @param {ToolDetails} tool */
function hints({ read_only, destructive }) {
  return h(
    'span.row',
    { title: 'As its server says. No rule depends on it.' },
    read_only && badge('neutral', 'Read-only'),
    destructive && badge('warning', 'May destroy data'),
  );
}

/** @param {ToolDetails} tool */
function description(tool) {
  if (!tool.description) return h('p.muted', {}, 'It has no description.');
  const props = { tabindex: 0, role: 'group', 'aria-label': 'Description' };
  return h('div.prose.tool-description', props, cut(tool.description, MAX_DESCRIPTION));
}

/** @param {ToolDetails} tool */
function definition(tool) {
  const text = cut(indentJson(tool.definition, MAX_DEFINITION), MAX_DEFINITION);
  return h('div.tool-definition', {}, codeBlock('the definition', text));
}

/** @param {ToolDetails} tool */
function about(tool) {
  const { tokens, is_offered } = tool.cost;
  const fixed = tool.fixed_arguments.map((name) => [h('code', {}, name), ' ']);
  const costNote = is_offered
    ? 'Each request to a model carries its definition, unless the chat has so many tools that it searches them instead.'
    : 'No model is given it, so it costs nothing now.';
  return card(
    { title: 'About' },
    facts([
      ['Server', serverLink(tool)],
      ['Set by the config', fixed.length > 0 && fixed],
      ['Context', `about ${count(tokens, 'token')}`],
    ]),
    h('p.hint', {}, costNote),
  );
}

/**
 * @param {string} text
 * @param {number} limit
 */
function cut(text, limit) {
  return text.length > limit ? `${text.slice(0, limit)}…\n(It is cut here. \`clotho tools --json\` has it all.)` : text;
}
