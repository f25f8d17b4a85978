// A call's arguments and result, or how to have them recorded.

import { McpResult, resultSwitch } from '../../components/result.js';
import { codeBlock, message } from '../../components/text.js';
import { h } from '../../lib/dom.js';
import { indentJson, jsonMember } from '../../lib/json.js';
import { param } from '../../lib/router.js';
import { local } from '../../lib/view.js';

const SETTING = '"call_log": { "payloads": true }';
/** The log keeps 64 KiB, which only deep nesting makes longer than this. */
const MAX_INDENTED = 500_000;

/** @param {CallDetails} details */
export function payloads(details) {
  const { given, result } = local(`payloads ${param('call')}`, () => read(details.line));
  if (given === undefined) return notRecorded(details);

  return [
    section('Arguments', notKept(given) ?? codeBlock('Arguments', given)),
    result && section('Result', typeof result === 'string' ? notKept(result) : resultView(result, details.record)),
  ];
}

/**
 * @param {string} title
 * @param {...Child} children
 */
export function section(title, ...children) {
  return h('section', {}, h('h3', {}, title), children);
}

/** @param {string} line */
function read(line) {
  const [given, result] = [jsonMember(line, 'arguments'), jsonMember(line, 'result')];
  return {
    given: given && indentJson(given, MAX_INDENTED),
    result: result?.startsWith('{') ? new McpResult(result) : result,
  };
}

/**
 * The log has a text in place of a payload that was too large.
 * @param {string} json
 */
function notKept(json) {
  return json.startsWith('"') ? h('p.muted', {}, JSON.parse(json), ' The log keeps up to 64 KiB.') : undefined;
}

/**
 * @param {McpResult} result
 * @param {CallRecord} record Only a tool's result has content.
 */
function resultView(result, { method }) {
  return method ? result.jsonView() : [resultSwitch(), result.view()];
}

/** @param {CallDetails} details */
function notRecorded({ records_payloads, config }) {
  const title = 'Arguments and result';
  if (records_payloads) return section(title, h('p.muted', {}, 'New calls have them, but this one is from before.'));

  const text = `They are not recorded, since they may hold private data. To record those of later calls, add this to \`${config}\`:`;
  return section(title, h('p.muted', {}, message(text)), codeBlock('Setting', SETTING));
}
