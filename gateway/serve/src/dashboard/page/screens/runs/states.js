// How the state of a run, a step or an iteration looks.

import { icon } from '../../components/icons.js';
import { state } from '../../components/text.js';
import { h } from '../../lib/dom.js';
import { duration } from '../../lib/format.js';

/** @typedef {{ tone: Tone, label: string, icon?: import('../../components/icons.js').IconName }} Look */

/** @type {Record<RunState, Look>} */
const LOOKS = {
  running: { tone: 'info', label: 'Running' },
  completed: { tone: 'good', label: 'Completed', icon: 'check' },
  failed: { tone: 'bad', label: 'Failed', icon: 'close' },
  skipped: { tone: 'neutral', label: 'Skipped', icon: 'right' },
  cancelled: { tone: 'neutral', label: 'Cancelled', icon: 'stop' },
  interrupted: { tone: 'warning', label: 'Interrupted', icon: 'pause' },
};

/**
 * @param {RunState | null} status
 * @returns {Look}
 */
export function lookOf(status) {
  return status ? LOOKS[status] : { tone: 'neutral', label: 'Not started' };
}

/** @param {RunState | null} status */
export function runState(status) {
  const { tone, label } = lookOf(status);
  return state(tone, label, status === 'running');
}

/**
 * A sign that tells states apart without colour.
 * @param {RunState | null} status
 */
export function stateMark(status) {
  const look = lookOf(status);
  return h('span.step-mark', { class: `${look.tone} ${status ?? 'waiting'}` }, look.icon && icon(look.icon));
}

/**
 * A run's time is recorded only at its end.
 * @param {{ status: RunState | null, duration_ms: number }} run
 */
export function runTook({ status, duration_ms }) {
  const isKnown = status && status !== 'running' && (status !== 'interrupted' || duration_ms > 0);
  return isKnown ? duration(duration_ms) : '';
}

/** @param {StepNode} step */
export function stepTook(step) {
  if (!step.started) return '';
  if (step.status !== 'running') return runTook(step);
  return duration(Math.max(Math.round((Date.now() - Date.parse(step.started)) / 1000), 1) * 1000);
}
