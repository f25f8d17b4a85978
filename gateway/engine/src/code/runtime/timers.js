// `setTimeout` and its kin, which scripts use to poll and to retry.

const timers = new Map();
let lastId = 0;

function add(callback, delay, args, repeats) {
  if (typeof callback !== "function") throw new TypeError("a timer needs a function");
  const interval = Math.max(Number(delay) || 0, 1);
  timers.set(++lastId, { run: () => callback(...args), due: performance.now() + interval, interval, repeats });
  return lastId;
}

export const timerFunctions = {
  setTimeout: (callback, delay, ...args) => add(callback, delay, args, false),
  setInterval: (callback, delay, ...args) => add(callback, delay, args, true),
  clearTimeout: (id) => void timers.delete(id),
  clearInterval: (id) => void timers.delete(id),
};

/** The timer that is due first, with its id, if there is one. */
export function nextTimer() {
  let next;
  for (const [id, timer] of timers) {
    if (next === undefined || timer.due < next.due) next = { id, due: timer.due };
  }
  return next;
}

export function runTimer(id) {
  const timer = timers.get(id);
  if (timer.repeats) timer.due = performance.now() + timer.interval;
  else timers.delete(id);
  timer.run();
}
