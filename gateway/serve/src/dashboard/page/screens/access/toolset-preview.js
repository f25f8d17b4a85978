// What the toolset in the form would give a client.

import { badge, message } from '../../components/text.js';
import { query } from '../../lib/query.js';
import { param } from '../../lib/router.js';
import { previewCard } from './preview.js';
import { serverLinks } from './server-links.js';

/**
 * @param {string | null} name
 * @param {Draft<ToolsetForm>} draft
 */
export function previewOf(name, draft) {
  const granted = param('show') ? param('show') === 'granted' : null;
  return query('toolsets/preview', { name, draft, query: param('q'), granted }, ['config', 'servers'], `of ${name}`);
}

/**
 * @param {ToolsetDraftPreview} preview
 * @param {boolean} isStale
 */
export function toolsetPreview({ counts, tools, missing, prompts_and_resources: servers }, isStale) {
  return previewCard({
    groups: [
      ['granted', 'Granted', counts.granted],
      ['left-out', 'Left out', counts.left_out],
    ],
    outcome: { title: 'Access', cell: accessCell },
    details: (tool) => (tool.left_out ? [message(tool.left_out)] : []),
    tools,
    isChanged: (tool) => tool.is_changed,
    missing,
    isStale,
    whenEmpty: 'Name a server or a tool, and what a client would get shows here.',
    note: servers.length > 0 && ['It also grants any prompts and resources of ', serverLinks(servers), '.'],
  });
}

/** @param {SelectedTool} tool */
function accessCell({ left_out: reason, is_changed: isChanged }) {
  if (isChanged) return reason ? badge('warning', 'removed') : badge('info', 'added');
  return reason ? badge('neutral', 'left out') : badge('good', 'granted');
}
