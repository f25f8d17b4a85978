// Live data. The daemon is polled for the revisions of a few topics, and a query is sent again when its own change.

import { connection, messageOf, request } from './api.js';
import { local, redraw } from './view.js';

/** @typedef {Topic | 'clock'} Trigger `clock` changes each second, for what has no topic. */

const POLL_INTERVAL_MS = 400;
const POLL_TIMEOUT_MS = 5000;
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
  live.params = params;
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
  const reply = await request('revisions', { topics }, AbortSignal.timeout(POLL_TIMEOUT_MS)).catch(() => undefined);
  Object.assign(revisions, reply?.revisions);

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
  /** @type {Methods[keyof Methods]['params']} */
  params = {};
  /** @type {Trigger[]} */
  triggers = [];
  /** @type {unknown} */
  data;
  /** @type {string | undefined} */
  error;
  answeredParams = '';

  #method;
  #sentFor = '';
  #isInFlight = false;
  #closed = new AbortController();

  /** @param {keyof Methods} method */
  constructor(method) {
    this.#method = method;
    queries.add(this);
  }

  close() {
    queries.delete(this);
    this.#closed.abort();
  }

  /** One request is in flight at most, so a slow daemon or a fast typist queues none. */
  async update() {
    const { params } = this;
    const causes = JSON.stringify([
      params,
      this.triggers.map((name) => revisions[name]),
      refreshes,
      connection.daemonId,
    ]);
    if (this.#isInFlight || causes === this.#sentFor || connection.state !== 'online') return;

    this.#isInFlight = true;
    this.#sentFor = causes;
    try {
      this.data = await request(this.#method, params, this.#closed.signal);
      this.error = undefined;
      this.answeredParams = JSON.stringify(params);
    } catch (error) {
      // While the daemon is away, the last reply stays.
      if (connection.state !== 'online') this.#sentFor = '';
      else [this.data, this.error, this.answeredParams] = [undefined, messageOf(error), JSON.stringify(params)];
    }
    this.#isInFlight = false;
    redraw();
  }
}
