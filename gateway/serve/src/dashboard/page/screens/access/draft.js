// A form's unsaved edits. They outlast its view, so that following a link to a tool loses nothing.

import { button } from '../../components/controls.js';
import { errorNotice } from '../../components/feedback.js';
import { action } from '../../lib/action.js';
import { h } from '../../lib/dom.js';
import { count } from '../../lib/format.js';
import { local } from '../../lib/view.js';

/** @type {Map<string, Draft<unknown> & { startedFrom: unknown }>} */
const drafts = new Map();

addEventListener('beforeunload', (event) => {
  if ([...drafts.keys()].some(isUnsaved)) event.preventDefault();
});

/** @param {string} key */
export function isUnsaved(key) {
  const draft = drafts.get(key);
  return draft !== undefined && !areEqual(draft.base, draft.edited);
}

/** @param {string} key */
export function discard(key) {
  drafts.delete(key);
}

/**
 * A form that follows what is saved, until the user edits it.
 * @template T
 */
export class DraftForm {
  #saved;

  /**
   * @param {string} key
   * @param {T} saved
   */
  constructor(key, saved) {
    this.key = key;
    this.#saved = saved;
    if (!isUnsaved(key) && drafts.get(key)?.startedFrom !== saved) discard(key);
  }

  /** @returns {Draft<T>} */
  get draft() {
    const { base, edited } = drafts.get(this.key) ?? { base: this.#saved, edited: this.#saved };
    return /** @type {Draft<T>} */ ({ base, edited });
  }

  get isChangedElsewhere() {
    return !areEqual(this.draft.base, this.#saved);
  }

  /** @param {(edited: T) => unknown} change It gets a copy, since a request in flight may hold the last one. */
  edit(change) {
    const edited = structuredClone(this.draft.edited);
    change(edited);
    drafts.set(this.key, { ...this.draft, edited, startedFrom: this.#saved });
  }

  /**
   * The form goes on showing what was sent until the next reply has it, and keeps what is typed meanwhile.
   * @param {(draft: Draft<T>) => Promise<unknown>} send
   */
  async save(send) {
    const sent = this.draft;
    await send(sent);
    if (drafts.has(this.key)) drafts.set(this.key, { ...this.draft, base: sent.edited, startedFrom: this.#saved });
  }
}

/**
 * The work of sending a form. Its error goes with the next edit, which may have fixed the cause.
 * @template T
 * @param {DraftForm<T>} form
 */
export function submission(form) {
  const sending = action(`send ${form.key}`);
  const last = local(`last of ${form.key}`, () => ({ edited: form.draft.edited }));
  if (last.edited !== form.draft.edited) sending.error = '';
  last.edited = form.draft.edited;
  return sending;
}

/**
 * Shown while a form has unsaved edits.
 * @template T
 * @param {DraftForm<T>} form
 * @param {number | undefined} changed How many tools the edits affect.
 * @param {(draft: Draft<T>) => Promise<unknown>} send
 */
export function saveBar(form, changed, send) {
  if (!isUnsaved(form.key)) return null;

  const saving = submission(form);
  const effect = changed === undefined ? '' : ` · ${changed ? count(changed, 'tool') : 'no tool'} affected`;
  return h(
    'div.save-bar',
    {},
    errorNotice(saving.error),
    form.isChangedElsewhere && h('p.hint', {}, 'This was also edited elsewhere. Saving writes only your changes.'),
    h(
      'div.row',
      {},
      h('p', { role: 'status' }, h('strong', {}, 'Unsaved'), h('span.muted', {}, effect)),
      button('Discard', () => discard(form.key)),
      button('Save', () => saving.run(() => form.save(send)), { kind: 'primary', isBusy: saving.isBusy }),
    ),
  );
}

/**
 * @param {unknown} one
 * @param {unknown} other
 */
function areEqual(one, other) {
  return JSON.stringify(one) === JSON.stringify(other);
}
