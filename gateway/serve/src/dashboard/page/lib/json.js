// JSON as text. `JSON.parse` would round long numbers, so what is shown never passes through it.

const MAX_INDENT = 40;
const OPENING = /^[{[]$/;
const CLOSING = /^[}\]]$/;

/**
 * Valid JSON, with a line for each member.
 * @param {string} json
 * @param {number} limit It stops once it has written more characters than this.
 */
export function indentJson(json, limit = Number.POSITIVE_INFINITY) {
  let text = '';
  let depth = 0;
  let previous = '';
  for (const [token] of tokens(json)) {
    if (CLOSING.test(token)) depth -= 1;
    const startsLine = previous === ',' || OPENING.test(previous) !== CLOSING.test(token);
    if (startsLine) text += `\n${'  '.repeat(Math.min(depth, MAX_INDENT))}`;
    text += token === ':' ? ': ' : token;

    if (text.length > limit) break;
    if (OPENING.test(token)) depth += 1;
    previous = token;
  }
  return text;
}

/**
 * The text of one member of a valid JSON object.
 * @param {string} json
 * @param {string} name
 */
export function jsonMember(json, name) {
  const key = JSON.stringify(name);
  let depth = 0;
  let previous = '';
  let start = -1;
  for (const [token, position] of tokens(json)) {
    if (depth === 1 && start >= 0 && (token === ',' || token === '}')) return json.slice(start, position);
    if (depth === 1 && token === ':' && previous === key) start = position + 1;

    if (token === '{' || token === '[') depth += 1;
    if (token === '}' || token === ']') depth -= 1;
    previous = token;
  }
  return undefined;
}

/** @param {string} text */
export function isJsonContainer(text) {
  try {
    return /^\s*[{[]/.test(text) && Boolean(JSON.parse(text));
  } catch {
    return false;
  }
}

/**
 * @param {string} json
 * @returns {Generator<[token: string, position: number]>}
 */
function* tokens(json) {
  const next = /[{}[\],:"]|[^\s{}[\],:"]+/g;
  for (let found = next.exec(json); found; found = next.exec(json)) {
    if (found[0] === '"') next.lastIndex = endOfString(json, found.index);
    yield [json.slice(found.index, next.lastIndex), found.index];
  }
}

/**
 * A regular expression would run out of stack on a long string.
 * @param {string} json
 * @param {number} start
 */
function endOfString(json, start) {
  let position = start + 1;
  while (position < json.length && json[position] !== '"') position += json[position] === '\\' ? 2 : 1;
  return position + 1;
}
