// The `tools` object. It knows no names: it collects those that a script writes, and the daemon looks them up.

import { parse, toPlain } from "./values.js";

const MISSING_AWAIT = "this is the promise of a result; put `await` before the call";
/** JavaScript itself asks every object for these. */
const RESERVED_NAMES = ["then", "toJSON"];
const USED_AS_VALUE = [Symbol.iterator, Symbol.toPrimitive];

const proxies = new WeakSet();

/** Without this prototype, `tools.a.b().items` would be `undefined`, and nothing would say why. */
const pendingResult = new Proxy(Object.create(Promise.prototype), {
  get(target, key, receiver) {
    const isMistake = typeof key === "string" ? !(key in target) : USED_AS_VALUE.includes(key);
    if (isMistake) throw new TypeError(MISSING_AWAIT);
    return Reflect.get(target, key, receiver);
  },
});

export function isTool(value) {
  return proxies.has(value);
}

export class Calls {
  /** The blocks, such as images, that came with each result, by the result's value. */
  attachments = new Map();
  #host;
  #count = 0;
  #queued = [];
  #inFlight = new Map();

  constructor(host) {
    this.#host = host;
  }

  get pending() {
    return this.#queued.length + this.#inFlight.size;
  }

  /** What a script reaches by the names in `path`. */
  proxy(path) {
    const proxy = new Proxy(() => {}, {
      get: (_target, key) => {
        if (key === Symbol.toPrimitive) return () => ["tools", ...path].join(".");
        return typeof key === "symbol" || RESERVED_NAMES.includes(key) ? undefined : this.proxy([...path, key]);
      },
      apply: (_target, _this, args) => Object.setPrototypeOf(this.#call(path, args), pendingResult),
      ownKeys() {
        throw new TypeError("`tools` cannot be listed; search for tools before you write the script");
      },
    });
    proxies.add(proxy);
    return proxy;
  }

  /** Settles a call with the daemon's answer. */
  answer(line) {
    const { id, value, attachments, error } = parse(line);
    const call = this.#inFlight.get(id);
    this.#inFlight.delete(id);

    if (error !== undefined) {
      call.reject(Object.assign(call.error, { name: "ToolError", message: error }));
      return;
    }
    if (attachments.length > 0) this.attachments.set(value, [...(this.attachments.get(value) ?? []), ...attachments]);
    call.resolve(value);
  }

  #call(path, args) {
    // It is made now, while the script's line is on the stack.
    const error = new Error();
    const id = ++this.#count;
    const { limits, finish } = this.#host;
    if (id > limits.calls) finish(JSON.stringify({ failed: { cause: "calls", stack: error.stack } }));

    const line = JSON.stringify({ call: { id, path, arguments: argumentsOf(args), stack: String(error.stack) } });
    if (line.length > limits.value) throw new RangeError(`the arguments pass the limit of ${limits.value >> 20} MiB`);

    const { promise, resolve, reject } = Promise.withResolvers();
    this.#queued.push({ id, line, error, resolve, reject });
    this.sendQueued();
    return promise;
  }

  sendQueued() {
    while (this.#queued.length > 0 && this.#inFlight.size < this.#host.limits.concurrency) {
      const { line, ...call } = this.#queued.shift();
      this.#inFlight.set(call.id, call);
      this.#host.send(line);
    }
  }
}

function argumentsOf(args) {
  const refusePromise = (value) => {
    if (value instanceof Promise) throw new TypeError(`in the arguments, ${MISSING_AWAIT}`);
    return value;
  };
  const refuseCycle = () => {
    throw new TypeError("the arguments contain themselves, so they cannot be sent");
  };

  const plain = toPlain(args[0] ?? {}, refusePromise, refuseCycle);
  if (typeof plain !== "object" || Array.isArray(plain) || JSON.isRawJSON(plain)) {
    throw new TypeError("a tool takes one object of named arguments, as in tools.server.tool({ name: value })");
  }
  return plain;
}
