// A browser opens six connections to the daemon, for all of its tabs, and queues any further request. So each request
// waits for one of five lanes, and the poll, which needs none, can always tell whether the daemon is there.

const LANES = { query: 5, work: 4 };

/** @typedef {keyof typeof LANES} Purpose Work that the user starts may take minutes, so it leaves a lane to queries. */

/**
 * @template T
 * @param {Purpose} purpose
 * @param {AbortSignal | undefined} signal
 * @param {() => Promise<T>} send
 * @returns {Promise<T>}
 */
export function inLane(purpose, signal, send) {
  const waiting = new AbortController();
  const sendOnce = () => {
    waiting.signal.throwIfAborted();
    waiting.abort();
    return send();
  };

  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    signal?.addEventListener('abort', () => {
      waiting.abort();
      reject(signal.reason);
    });

    for (let lane = 0; lane < LANES[purpose]; lane++) {
      const turn = navigator.locks.request(`lane ${lane}`, { signal: waiting.signal }, () =>
        sendOnce().then(resolve, reject),
      );
      // The first lane that is free ends the wait for the others.
      turn.catch(() => {});
    }
  });
}
