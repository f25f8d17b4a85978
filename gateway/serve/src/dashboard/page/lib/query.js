// Live data. The daemon is polled for the revisions of a few topics, and a query is sent again when its own change.

import { connection, getRevisions, messageOf, send } from './api.js';
import { inLane } from './lanes.js';
import { local, redraw } from './view.js';

/** @typedef {Topic | 'clock'} Trigger `clock` changes each second, for what has no topic. */

const POLL_INTERVAL_MS = 400;
/** New parameters that last this long end the request for the old ones. Some work goes on in the daemon regardless. */
const SETTLED_MS = 250;
/** A query whose topic keeps changing rests this many times as long as it takes. */
const REST_FACTOR = 4;
/** @type {Topic[]} */
const ALL_TOPICS = ['servers', 'config', 'calls', 'runs', 'jobs', 'chats'];

/** @type {Set<LiveQuery>} */
const queries = new Set();
/** @type {Partial<Record<Trigger, string>>} */
const revisions = {};
let refreshes = 0;

/**
 * The reply to a request, kept up to date for as long as it is drawn.
 * @template {keyof Methods} M
 * @param {M} method
 * @param {Methods[M]['params']} params
 * @param {Trigger[]} triggers
 * @param {string} [slot] With one, the last reply stays until that to new parameters comes, as a search needs.
 * @returns {Query<Methods[M]['reply']>}
 */
export function query(method, params, triggers, slot) {
  const create = () => new LiveQuery(method);
  const live = local(`query ${method} ${slot ?? JSON.stringify(params)}`, create, (unused) => unused.close());
  live.setParams(params);
  live.triggers = triggers;
  live.update();

  const data = /** @type {Methods[M]['reply'] | undefined} */ (live.data);
  return { data, error: live.error, isStale: live.answeredParams !== JSON.stringify(params) };
}

/** Sends every query again, as after an edit. */
export function refresh() {
  refreshes += 1;
  updateAll();
}

/** Resolves after the first poll, since a change between a reply and its topic's first revision would be missed. */
export async function startPolling() {
  await poll(ALL_TOPICS);
  keepPolling();
}

async function keepPolling() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
    if (document.hidden) continue;

    const triggers = [...queries].flatMap((live) => live.triggers);
    await poll(ALL_TOPICS.filter((topic) => triggers.includes(topic)));
  }
}

/** @param {Topic[]} topics */
async function poll(topics) {
  // A failure shows in `connection`, or in each query's own reply.
  Object.assign(revisions, await getRevisions(topics).catch(() => undefined));

  const clock = String(Math.floor(Date.now() / 1000));
  // Times such as "5 s ago" move on.
  if (clock !== revisions.clock) redraw();
  revisions.clock = clock;
  updateAll();
}

function updateAll() {
  for (const live of queries) live.update();
}

class LiveQuery {
  /** @type {Trigger[]} */
  triggers = [];
  /** @type {unknown} */
  data;
  /** @type {string | undefined} */
  error;
  answeredParams = '';

  #method;
  /** @type {Methods[keyof Methods]['params']} */
  #params = {};
  #sent = { request: '', revisions: '' };
  /** @type {AbortController | undefined} */
  #inFlight;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #abortTimer;
  #lastDuration = 0;
  #restsUntil = 0;

  /** @param {keyof Methods} method */
  constructor(method) {
    this.#method = method;
    queries.add(this);
  }

  close() {
    queries.delete(this);
    this.#inFlight?.abort();
  }

  /** @param {Methods[keyof Methods]['params']} params */
  setParams(params) {
    if (JSON.stringify(params) === JSON.stringify(this.#params)) return;
    this.#params = params;

    const outdated = this.#inFlight;
    clearTimeout(this.#abortTimer);
    this.#abortTimer = setTimeout(() => outdated?.abort(), SETTLED_MS);
  }

  /** One request is in flight at most, so a slow daemon or a fast typist queues none. */
  async update() {
    if (this.#inFlight || connection.state !== 'online') return;

    const params = this.#params;
    const wanted = {
      request: JSON.stringify([params, refreshes, connection.daemonId]),
      revisions: JSON.stringify(this.triggers.map((name) => revisions[name])),
    };
    const isDue = wanted.revisions !== this.#sent.revisions && performance.now() >= this.#restsUntil;
    if (wanted.request === this.#sent.request && !isDue) return;

    this.#sent = wanted;
    this.#inFlight = new AbortController();
    const { signal } = this.#inFlight;
    try {
      this.data = await inLane('query', signal, () => this.#sendAndRest(params, signal));
      this.error = undefined;
      this.answeredParams = JSON.stringify(params);
    } catch (error) {
      // The last reply stays until there is another.
      if (signal.aborted || connection.state !== 'online') this.#sent.request = '';
      else [this.data, this.error, this.answeredParams] = [undefined, messageOf(error), JSON.stringify(params)];
    }
    this.#inFlight = undefined;
    redraw();
  }

  /**
   * @param {Methods[keyof Methods]['params']} params
   * @param {AbortSignal} signal
   */
  #sendAndRest(params, signal) {
    const start = performance.now();
    return send(this.#method, params, signal).finally(() => {
      const duration = performance.now() - start;
      // One slow reply, such as the one that builds an index, says nothing about the next.
      this.#restsUntil = performance.now() + REST_FACTOR * Math.min(duration, this.#lastDuration);
      this.#lastDuration = duration;
    });
  }
}
