// Work that the user starts, such as saving a form.

import { messageOf } from './api.js';
import { refresh } from './query.js';
import { local, redraw } from './view.js';

/**
 * The state of one piece of work, for as long as it is drawn. Leaving the view does not cancel the work.
 * @param {string} key
 */
export function action(key) {
  return local(`action ${key}`, () => new Action());
}

export class Action {
  isBusy = false;
  error = '';
  #controller = new AbortController();

  /**
   * Does nothing while it is busy, so a double click is one click.
   * @param {(signal: AbortSignal) => Promise<unknown>} work
   */
  async run(work) {
    if (this.isBusy) return;
    this.isBusy = true;
    this.error = '';
    this.#controller = new AbortController();
    redraw();

    try {
      await work(this.#controller.signal);
    } catch (error) {
      if (!this.#controller.signal.aborted) this.error = messageOf(error);
    }
    this.isBusy = false;
    refresh();
    redraw();
  }

  cancel() {
    this.#controller.abort();
  }
}
