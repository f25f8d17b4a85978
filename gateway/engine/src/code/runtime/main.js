// Runs the script, and decides when it has ended. `interpreter.rs` calls the two exports.

import { nextTimer, runTimer, timerFunctions } from "./timers.js";
import { Calls, isTool } from "./tools.js";
import { format, promisesIn, show, toPlain } from "./values.js";

const CONSOLE_METHODS = ["log", "info", "warn", "error", "debug", "dir", "table", "trace"];
const SILENT_CONSOLE_METHODS = ["time", "timeEnd", "timeLog", "group", "groupEnd", "count", "clear"];
/** A script that leaves less memory free than this has failed for lack of it, whatever it threw. */
const HEADROOM = 4 << 20;
const MAX_ERROR_TEXT = 8000;
/** The script's own line must be among them, below those of this runtime. */
const MAX_STACK_FRAMES = 40;
/** What a step returns if it has run some of the script, which may have left promise jobs. */
const RUN_JOBS = -1;

const unhandled = new Map();
/** The values of the promises inside what the script returned. */
const awaited = new Map();
let host;
let calls;
let returned;
let throwsNull;

export function trackRejection(promise, reason, isHandled) {
  if (isHandled) unhandled.delete(promise);
  else unhandled.set(promise, reason);
}

/** Starts the script, as an expression if it is one. Returns the function that takes it a step further. */
export function start(givenHost, expression, body) {
  host = givenHost;
  calls = new Calls(host);
  throwsNull = /(throw|reject\()\s*null/.test(body);
  Error.stackTraceLimit = MAX_STACK_FRAMES;
  Object.assign(globalThis, timerFunctions, { tools: calls.proxy([]), console: makeConsole() });
  run(expression, body).catch(failWith);
  return step;
}

async function run(expression, body) {
  let value = await compile(expression, body)();
  if (isTool(value)) throw new TypeError(`${value} was not called; write await ${value}({ … })`);
  if (typeof value === "function") value = await value(globalThis.tools);

  await awaitInside(value);
  returned = { value, unawaited: calls.pending, deadline: performance.now() + host.limits.gracePeriod };
}

function compile(expression, body) {
  try {
    if (expression !== undefined) return host.compile(expression);
  } catch (error) {
    // Only a script that is a whole anonymous function is valid as an expression and not as a body.
    if (/^\(async \(\) => \(\s*(async )?function\s*\(/.test(expression)) failToCompile(error);
  }
  try {
    return host.compile(body);
  } catch (error) {
    failToCompile(error);
  }
}

function failToCompile(error) {
  fail({ cause: { syntax: show(error) }, stack: error.stack });
}

/** Scripts often return promises inside an array or an object. */
async function awaitInside(value) {
  for (const promise of promisesIn(value)) {
    if (awaited.has(promise)) continue;
    awaited.set(promise, await promise);
    await awaitInside(awaited.get(promise));
  }
}

/** Takes an answer, runs a timer or ends the script. Returns how many milliseconds to wait for the next answer. */
function step(answer) {
  if (answer !== undefined) {
    calls.answer(answer);
    return RUN_JOBS;
  }

  // Only now, so that an answer which makes the script fail starts no further call.
  calls.sendQueued();

  const now = performance.now();
  const timer = nextTimer();
  // A script that has returned nothing may still be at work in a function that it did not await.
  const hasValue = returned?.value !== undefined;
  if (hasValue && (calls.pending === 0 || now >= returned.deadline)) succeed();
  if (calls.pending === 0 && timer === undefined) endIdleScript();
  if (calls.pending === 0 && timer.due - now > host.limits.ownTime) fail({ cause: "own_time" });

  if (timer === undefined || timer.due > now) {
    return Math.min(timer?.due ?? Infinity, hasValue ? returned.deadline : Infinity) - now;
  }
  try {
    runTimer(timer.id);
  } catch (error) {
    failWith(error);
  }
  return RUN_JOBS;
}

function endIdleScript() {
  if (unhandled.size > 0) failWith(unhandled.values().next().value);
  if (returned === undefined) fail({ cause: "never_settles" });
  succeed();
}

function succeed() {
  const attachments = new Map();
  const attach = (block) => attachments.set(block.data ?? block, block);
  const value = toPlain(returned.value, (original) => {
    const inner = original instanceof Promise ? awaited.get(original) : original;
    if (calls.attachments.has(inner)) {
      calls.attachments.get(inner).forEach(attach);
      calls.attachments.delete(inner);
    }
    if (typeof inner !== "object" || !isMedia(inner)) return inner;

    attach({ type: inner.type, data: inner.data, mimeType: inner.mimeType });
    return `[${inner.mimeType}, attached]`;
  });

  const leftOut = [...calls.attachments.values()].flat().filter((block) => !attachments.has(block.data));
  const message = {
    value: value === undefined ? null : [value],
    left_out: leftOut.length,
    unawaited: value === undefined ? 0 : returned.unawaited,
    unhandled: unhandled.size > 0 ? failureOf(unhandled.values().next().value) : null,
  };
  for (const block of attachments.values()) {
    host.send(JSON.stringify({ attachment: toPlain(block, (inner) => inner) }));
  }
  host.finish(JSON.stringify({ returned: message }));
}

/** Whether it is an image or audio block, which a model cannot read as text. */
function isMedia(value) {
  const hasType = value?.type === "image" || value?.type === "audio";
  return hasType && typeof value.data === "string" && String(value.mimeType).startsWith(`${value.type}/`);
}

function failureOf(error) {
  const stack = error instanceof Error ? String(error.stack) : "";
  // With no memory left for its own error, which a script cannot catch, QuickJS throws null.
  if (error === null && !throwsNull) return { cause: "memory" };

  const text = error?.name === "ToolError" ? error.message : show(error);
  return { cause: { thrown: text.slice(0, MAX_ERROR_TEXT).toWellFormed() }, stack };
}

function failWith(error) {
  fail(failureOf(error));
}

function fail(failure) {
  try {
    new ArrayBuffer(HEADROOM);
  } catch {
    failure.cause = "memory";
  }
  host.finish(JSON.stringify({ failed: failure }));
}

/** The daemon cuts the logs at their limit, so nothing is sent once they have passed it. */
function makeConsole() {
  let size = 0;
  function log(...values) {
    if (size > host.limits.logs) return;
    const text = format(values).slice(0, host.limits.logs).toWellFormed();
    size += text.length + 1;
    host.send(JSON.stringify({ log: text }));
  }
  return Object.fromEntries([
    ...CONSOLE_METHODS.map((name) => [name, log]),
    ...SILENT_CONSOLE_METHODS.map((name) => [name, () => {}]),
    ["assert", (isTrue, ...values) => void (isTrue || log("Assertion failed:", ...values))],
  ]);
}
