// Requests to the daemon, and the login that they need. `dashboard/logins.rs` says why a token is made from the key.

import { inLane } from './lanes.js';
import { redraw } from './view.js';

/** @typedef {{ code: string, key: string, folder: string }} Login */

/** Unlike a cookie, this is not shared with other ports. */
const STORAGE_KEY = 'clotho.login';
const POLL_TIMEOUT_MS = 5000;

export const connection = {
  /** @type {'online' | 'offline' | 'logged-out'} */
  state: 'online',
  /** Why the code in the address was refused. */
  refusal: '',
  daemonId: '',
};

export function currentLogin() {
  return /** @type {Login | null} */ (JSON.parse(localStorage.getItem(STORAGE_KEY) ?? 'null'));
}

/** Exchanges the code in the address, if there is one, and keeps it out of the history. Says whether there was one. */
export async function logInFromAddress() {
  const code = /^#code=(\w+)/.exec(location.hash)?.[1];
  if (!code) return false;
  history.replaceState(null, '', '/#/servers');
  // The browser has opened this address already, and now the user has too.
  if (code === currentLogin()?.code) return true;

  try {
    const { key, folder } = outcomeOf(await post('login', { code }));
    localStorage.setItem(STORAGE_KEY, JSON.stringify({ code, key, folder }));
    connection.refusal = '';
  } catch (error) {
    connection.refusal = messageOf(error);
  }
  return true;
}

/**
 * Work that the user starts.
 * @template {keyof Methods} M
 * @param {M} method
 * @param {Methods[M]['params']} params
 * @param {AbortSignal} [signal] Aborting it cancels the work in the daemon too.
 * @returns {Promise<Methods[M]['reply']>}
 */
export function request(method, params, signal) {
  return inLane('work', signal, async () => {
    // It may hold a secret, which another program on the daemon's port must not get.
    await getRevisions([]).catch(() => {});
    if (connection.state !== 'online') throw new Error('the daemon is not answering, so nothing was sent; try again');
    return send(method, params, signal);
  });
}

/** @param {Topic[]} topics */
export async function getRevisions(topics) {
  return (await send('revisions', { topics }, AbortSignal.timeout(POLL_TIMEOUT_MS))).revisions;
}

/**
 * A request that has its lane. It keeps `connection` up to date.
 * @template {keyof Methods} M
 * @param {M} method
 * @param {Methods[M]['params']} params
 * @param {AbortSignal} [signal]
 * @returns {Promise<Methods[M]['reply']>}
 */
export async function send(method, params, signal) {
  const key = currentLogin()?.key;
  /** @param {string} daemonId */
  const sendTo = async (daemonId) => post(method, params, await sha256(`${key}:${daemonId}`), signal);

  const { daemonId } = connection;
  let reply = await sendTo(daemonId);
  // A new daemon has refused the token for the old one, so nothing has run.
  if (reply.status === 401 && reply.daemonId !== daemonId) reply = await sendTo(reply.daemonId);

  const isLoggedOut = reply.status === 401;
  if (!isLoggedOut && reply.proof !== (await sha256(`proof:${key}:${reply.daemonId}`))) throw goOffline();
  connection.daemonId = reply.daemonId;
  setState(isLoggedOut ? 'logged-out' : 'online');
  return outcomeOf(reply);
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {string} text */
async function sha256(text) {
  const digest = new Uint8Array(await crypto.subtle.digest('SHA-256', new TextEncoder().encode(text)));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, '0')).join('');
}

/**
 * @param {string} method
 * @param {unknown} params
 * @param {string} [bearer]
 * @param {AbortSignal} [signal]
 */
async function post(method, params, bearer, signal) {
  const headers = { 'content-type': 'application/json', ...(bearer && { authorization: `Bearer ${bearer}` }) };
  try {
    const response = await fetch(`/api/${method}`, { method: 'POST', headers, body: JSON.stringify(params), signal });
    const [daemonId, proof] = ['clotho-daemon', 'clotho-proof'].map((name) => response.headers.get(name));
    if (daemonId) return { status: response.status, daemonId, proof, body: await response.json() };
  } catch (error) {
    if (error instanceof DOMException && error.name === 'AbortError') throw error;
  }
  throw goOffline();
}

/** @param {Awaited<ReturnType<typeof post>>} reply */
function outcomeOf({ status, body }) {
  if (status !== 200) throw new Error(body.error.message);
  return body;
}

function goOffline() {
  setState('offline');
  return new Error('the daemon did not answer, so the outcome is unknown');
}

/** @param {typeof connection.state} state */
function setState(state) {
  if (connection.state !== state) redraw();
  connection.state = state;
}
