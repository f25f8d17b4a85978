// Between JavaScript's values and JSON.

/** Parses JSON. An integer that a number would round becomes a BigInt, so that an id keeps its digits. */
export function parse(text) {
  if (!/[:,[]\s*-?\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_key, value, { source }) => {
    const isRounded = typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source);
    return isRounded ? BigInt(source) : value;
  });
}

/**
 * A copy that `JSON.stringify` writes in full: with a BigInt's digits, a Map's entries and an Error's message.
 * `replace` sees each value first, and `onCycle` gives what stands for a value inside itself.
 */
export function toPlain(root, replace, onCycle = () => "[circular]") {
  const ancestors = new Set();

  function copy(original) {
    const value = replace(original);
    if (typeof value === "bigint") return JSON.rawJSON(String(value));
    if (typeof value === "string") return value.toWellFormed();
    if (typeof value === "function") return undefined;
    if (typeof value !== "object" || value === null) return value;
    if (ancestors.has(value)) return onCycle();

    ancestors.add(value);
    const copied = copyObject(value);
    ancestors.delete(value);
    return copied;
  }

  function copyObject(value) {
    if (Array.isArray(value)) return value.map(copy);
    if (Object.getPrototypeOf(value) === Object.prototype && !value.toJSON) return copyMembers(value);
    if (typeof value.toJSON === "function") return copy(value.toJSON());
    if (value instanceof RegExp) return String(value);
    if (value instanceof Error) return copyMembers({ name: value.name, message: value.message, ...value });
    if (value instanceof Map && value.keys().every((key) => typeof key !== "object")) {
      return copyMembers(Object.fromEntries(value));
    }
    return Symbol.iterator in value ? Array.from(value, copy) : copyMembers(value);
  }

  function copyMembers(value) {
    // Without a prototype, `__proto__` is a key like any other.
    const copied = Object.create(null);
    for (const key of Object.keys(value)) copied[key.toWellFormed()] = copy(value[key]);
    return copied;
  }

  return copy(root);
}

/** The promises anywhere inside a value. It uses up no iterator. */
export function promisesIn(root) {
  const seen = new Set([root]);
  const promises = [];
  for (const value of seen) {
    if (value instanceof Promise) promises.push(value);
    if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) continue;
    for (const inner of value instanceof Map || value instanceof Set ? value.values() : Object.values(value)) {
      if (typeof inner === "object") seen.add(inner);
    }
  }
  return promises;
}

/** A value as `console.log` shows it. */
export function show(value) {
  if (value instanceof Promise) return "[a promise: `await` it]";
  if (typeof value === "function") return "[function]";
  if (value instanceof AggregateError) return `AggregateError: ${value.errors.map(show).join("; ")}`;
  if (typeof value !== "object" || value instanceof Error) return String(value).toWellFormed();
  return JSON.stringify(toPlain(value, (inner) => (inner instanceof Promise ? show(inner) : inner)));
}

/** The arguments of `console.log` as one text, with `%s` and its kin filled in. */
export function format(values) {
  const texts = values.map(show);
  if (typeof values[0] !== "string") return texts.join(" ");
  const first = texts.shift().replace(/%[sdifoOj]/g, (placeholder) => texts.shift() ?? placeholder);
  return [first, ...texts].join(" ");
}
