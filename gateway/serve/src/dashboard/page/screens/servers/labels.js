// A server's state, sandbox, login and warnings in a few words.

import { notice } from '../../components/feedback.js';
import { icon } from '../../components/icons.js';
import { badge, state } from '../../components/text.js';
import { h } from '../../lib/dom.js';

const MAX_WARNINGS = 5;

/** @type {Record<ServerStatus['state'], [Tone, string]>} */
const STATES = {
  starting: ['info', 'Starting'],
  ready: ['good', 'Ready'],
  idle: ['good', 'Idle'],
  needs_auth: ['warning', 'Needs login'],
  failed: ['bad', 'Failed'],
  disabled: ['neutral', 'Off'],
};

/** @param {ServerSummary} server */
export function stateLabel(server) {
  const [tone, label] = STATES[server.state];
  if (server.health !== 'attention' || tone === 'bad') return state(tone, label, server.state === 'starting');

  if (server.state === 'disabled') return state('warning', 'Not trusted');
  return state('warning', server.state === 'needs_auth' || server.needs_login ? 'Needs login' : 'Needs review');
}

/**
 * What protects a local server's user, or lets them into a remote one.
 * @param {ServerSummary} server
 */
export function accessLabel({ sandbox, login, transport }) {
  if (login) return badge('neutral', icon('key'), 'Logged in');
  if (!sandbox) return transport && h('span.muted', {}, 'Remote');
  if (sandbox.mode === 'off') return h('span.muted', {}, 'No sandbox');
  if (sandbox.mode === 'unconfined') return badge('warning', icon('warning'), 'Sandbox not enforced');
  return badge('neutral', icon('shield'), 'Sandboxed');
}

/** @param {string[]} warnings */
export function warningsNotice(warnings) {
  const lines = warnings.slice(0, MAX_WARNINGS);
  if (warnings.length > MAX_WARNINGS)
    lines.push(`and ${warnings.length - MAX_WARNINGS} more; see \`clotho mcp --json\``);
  return lines.length > 0 && notice('warning', lines.join('\n'));
}
