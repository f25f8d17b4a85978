#!/usr/bin/env node
// Usage: login-client.mjs auto|legacy TOOL URL SECONDS
// Logs in with the official TypeScript client, lists and calls, and calls again after SECONDS.
// The issuer must show no form.
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';

const [mode, tool, url, seconds] = process.argv.slice(2);
const redirectUrl = 'http://127.0.0.1/callback';
const saved = {};

/** Follows redirects with cookies, as a browser would, and stops before the one that leads back here.
 * @param {URL} start
 * @returns {Promise<URLSearchParams>} */
async function browse(start) {
  const cookies = new Map();
  let address = start;
  for (let hops = 0; hops < 10 && !address.href.startsWith(redirectUrl); hops++) {
    const response = await fetch(address, { redirect: 'manual', headers: { cookie: [...cookies.values()].join('; ') } });
    for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split('=')[0], cookie.split(';')[0]);
    address = new URL(response.headers.get('location'), address);
  }
  return address.searchParams;
}

const authProvider = {
  redirectUrl,
  clientMetadata: {
    redirect_uris: [redirectUrl],
    grant_types: ['authorization_code', 'refresh_token'],
    token_endpoint_auth_method: 'none',
  },
  clientInformation: () => saved.client,
  saveClientInformation: (client) => Object.assign(saved, { client }),
  tokens: () => saved.tokens,
  saveTokens: (tokens) => Object.assign(saved, { tokens }),
  codeVerifier: () => saved.verifier,
  saveCodeVerifier: (verifier) => Object.assign(saved, { verifier }),
  redirectToAuthorization: async (address) => Object.assign(saved, { callback: await browse(address) }),
};

const refreshes = new Map();

/** When a call and the event stream are refused at once, the SDK refreshes for each with the same token, and the
 * issuer takes the second for a theft. So both get the answer to the first.
 * @param {string | URL} address
 * @param {RequestInit} [options]
 * @returns {Promise<Response>} */
async function fetchRefreshingOnce(address, options) {
  const token = options?.body instanceof URLSearchParams && options.body.get('refresh_token');
  if (!token) return fetch(address, options);
  if (!refreshes.has(token)) refreshes.set(token, fetch(address, options));
  return (await refreshes.get(token)).clone();
}

const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider, fetch: fetchRefreshingOnce });
const newClient = () => new Client({ name: 'sdk', version: '1' }, { versionNegotiation: { mode } });

const refused = newTransport();
await newClient().connect(refused).catch((error) => console.log('first attempt:', error.message));
await refused.finishAuth(saved.callback);

const client = newClient();
await client.connect(newTransport());
console.log(client.getNegotiatedProtocolVersion(), ...(await client.listTools()).tools.map(({ name }) => name));
console.log((await client.callTool({ name: tool, arguments: {} })).content);
await sleep(seconds * 1000);
console.log('again', (await client.callTool({ name: tool, arguments: {} })).content);
await client.close();
