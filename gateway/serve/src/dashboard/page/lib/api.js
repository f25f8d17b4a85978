// Requests to the daemon, and the login that they need. `dashboard/logins.rs` says why a token is made from the key.

import { redraw } from './view.js';

/** @typedef {{ code: string, key: string, folder: string }} Login */

/** Unlike a cookie, this is not shared with other ports. */
const STORAGE_KEY = 'clotho.login';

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

/** Exchanges the code in the address, if there is one, and keeps it out of the history. */
export async function logInFromAddress() {
  const code = /^#code=(\w+)/.exec(location.hash)?.[1];
  if (!code) return;
  history.replaceState(null, '', '/#/servers');
  // The browser has opened this address already, and now the user has too.
  if (code === currentLogin()?.code) return;

  try {
    const { key, folder } = await read(await post('login', { code }));
    localStorage.setItem(STORAGE_KEY, JSON.stringify({ code, key, folder }));
    connection.refusal = '';
  } catch (error) {
    connection.refusal = messageOf(error);
  }
}

/**
 * @template {keyof Methods} M
 * @param {M} method
 * @param {Methods[M]['params']} params
 * @param {AbortSignal} [signal] Aborting it cancels the work in the daemon too.
 * @returns {Promise<Methods[M]['reply']>}
 */
export async function request(method, params, signal) {
  const { daemonId } = connection;
  let response = await post(method, params, await token(daemonId), signal);
  // A new daemon has refused the token for the old one, so nothing has run.
  if (response.status === 401 && connection.daemonId !== daemonId) {
    response = await post(method, params, await token(connection.daemonId), signal);
  }

  setState(response.status === 401 ? 'logged-out' : 'online');
  return read(response);
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {string} daemonId */
async function token(daemonId) {
  const text = new TextEncoder().encode(`${currentLogin()?.key}:${daemonId}`);
  const digest = new Uint8Array(await crypto.subtle.digest('SHA-256', text));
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
    connection.daemonId = response.headers.get('clotho-daemon') ?? '';
    return response;
  } catch (error) {
    if (error instanceof DOMException && error.name === 'AbortError') throw error;
    setState('offline');
    throw new Error('the daemon did not answer, so the outcome is unknown');
  }
}

/** @param {Response} response */
async function read(response) {
  const body = await response.json();
  if (!response.ok) throw new Error(body.error.message);
  return body;
}

/** @param {typeof connection.state} state */
function setState(state) {
  if (connection.state !== state) redraw();
  connection.state = state;
}
