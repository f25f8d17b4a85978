// A run's steps as boxes and lines. A loop or an include is a frame around its own steps.

import { icon } from '../../components/icons.js';
import { h } from '../../lib/dom.js';
import { compact, count, number } from '../../lib/format.js';
import { hrefWith } from '../../lib/router.js';
import { local, redraw } from '../../lib/view.js';
import { moveFocus } from './graph-keys.js';
import { GROUP_PADDING, layOut, STEP_HEIGHT } from './layout.js';
import { lookOf, stateMark, stepTook } from './states.js';

/** @import { Layout, PlacedBox } from './layout.js' */
/** @typedef {{ chosen?: string, tabStop: string }} Marks */

/** @type {Record<StepKind, string>} */
export const KINDS = {
  agent: 'Agent',
  tool: 'Tool',
  pipe: 'Pipeline',
  include: 'Include',
  loop: 'Loop',
  judge: 'Judge',
};

/**
 * @param {StepNode[]} steps
 * @param {string} [chosen]
 */
export function graph(steps, chosen) {
  const canvas = local('run canvas', watchWidth, ({ observer }) => observer.disconnect());
  const layout = steps.length > 0 && canvas.width > 0 && layOut(steps, canvas.width);
  const revealed = local(`revealed step ${chosen}`, () => ({ isDone: false }));
  /** @type {Props} */
  const props = {
    role: 'group',
    'aria-label': 'Steps',
    'aria-describedby': 'run-graph-keys',
    onkeydown: moveFocus,
    drawn: (element, isFirst) => {
      if (isFirst) canvas.observer.observe(element);
      if (!layout || revealed.isDone) return;
      revealed.isDone = true;
      element.querySelector('[aria-current]')?.scrollIntoView({ block: 'nearest', inline: 'nearest' });
    },
  };
  return h(
    'section.card.run-graph',
    {},
    h(
      'div.run-canvas',
      props,
      layout && drawList(layout, { chosen, tabStop: chosen ?? layout.boxes[0].step.id }),
      steps.length === 0 && h('p.muted', {}, 'No step has begun.'),
    ),
    h(
      'footer.hint',
      {},
      h('span', { id: 'run-graph-keys' }, 'Choose a step to see its output. The arrow keys move between steps.'),
      h('span.row', {}, h('span.run-legend', {}, 'Then'), h('span.run-legend.on-error', {}, 'If it fails')),
    ),
  );
}

function watchWidth() {
  const observer = new ResizeObserver(([entry]) => {
    canvas.width = entry.contentRect.width;
    redraw();
  });
  const canvas = { width: 0, observer };
  return canvas;
}

/**
 * @param {Layout} layout
 * @param {Marks} marks
 * @returns {Child}
 */
function drawList({ width, height, boxes, lines }, marks) {
  const paths = lines.map(({ from, to, isOnError, path }) => {
    const classes = [isOnError && 'on-error', (from === marks.chosen || to === marks.chosen) && 'chosen'];
    return { path, class: classes.filter(Boolean).join(' ') };
  });
  // Lines that share a lane would look darker as separate elements.
  const merged = [...Map.groupBy(paths, (line) => line.class)].sort(([a], [b]) => a.length - b.length);
  return h(
    'div.run-steps',
    { style: { width: `${width}px`, height: `${height}px` } },
    h(
      'svg',
      { width, height, 'aria-hidden': true },
      merged.map(([name, same]) => h('path', { class: name, d: same.map((line) => line.path).join('') })),
    ),
    boxes.map((box) => drawBox(box, marks)),
  );
}

/**
 * @param {PlacedBox} box
 * @param {Marks} marks
 */
function drawBox({ step, left, top, width, height, inside }, marks) {
  const look = lookOf(step.status);
  const link = h(
    'a.step-link',
    {
      href: hrefWith({ step: step.id }),
      title: `${step.id}: ${look.label}`,
      tabindex: step.id === marks.tabStop ? 0 : -1,
      'aria-current': step.id === marks.chosen ? 'true' : null,
      'aria-description': step.depends_on.length > 0 ? `After ${step.depends_on.join(', ')}` : null,
      style: { height: `${STEP_HEIGHT - 2}px` },
    },
    stateMark(step.status),
    h('span.cut', {}, h('strong', {}, step.name), shownIteration(step)),
    h('span.unseen', {}, look.label),
    h('span.hint', {}, stepTook(step)),
    step.iterations && icon('restart'),
    h('span.hint.cut.step-caption', {}, caption(step)),
  );
  const style = { left: `${left}px`, top: `${top}px`, width: `${width}px`, height: `${height}px` };
  const state = [look.tone, step.status ?? 'waiting', inside && 'group', step.id === marks.chosen && 'chosen'];
  return h(
    'div.step-box',
    { key: step.id, class: state.filter(Boolean).join(' '), style },
    link,
    inside && h('div', { style: { 'margin-left': `${GROUP_PADDING - 1}px` } }, drawList(inside, marks)),
  );
}

/**
 * A loop of one step needs none, since that step has it in its name.
 * @param {StepNode} step
 */
function shownIteration({ id, iterations, steps }) {
  const isNamed = !iterations || steps.length === 0 || steps[0].id === `${id}[${iterations.shown}]`;
  return !isNamed && h('span.muted', {}, `[${iterations.shown}]`);
}

/** @param {StepNode} step */
function caption({ kind, subject, iterations, tokens, is_removed }) {
  const isPlain = subject && (kind === 'tool' || (kind === 'agent' && tokens > 0));
  const what = isPlain || !kind ? subject : [KINDS[kind], subject].filter(Boolean).join(' ');
  const parts = [is_removed && 'Removed', iterations ? progress(iterations) : what];
  return [...parts, tokens > 0 && `${compact(tokens)} tokens`].filter(Boolean).join(' · ');
}

/** @param {Iterations} iterations */
function progress({ is_for_each, limit, begun, completed, failed }) {
  if (begun === 0) return is_for_each ? 'For each item' : `Up to ${count(limit ?? 1, 'time')}`;

  const total = is_for_each && limit ? ` of ${number(limit)}` : '';
  return `${number(completed)}${total} done${failed > 0 ? `, ${number(failed)} failed` : ''}`;
}
