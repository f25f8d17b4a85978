// oidc-provider, with an MCP server that takes only its tokens.

import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import type { Page } from '@playwright/test';
import { installed, type World } from './world';

/** Returns the MCP server's URL. `flags` are those of oauth-server.mjs. */
export async function startIssuer(world: World, ...flags: string[]): Promise<string> {
  // It needs two ports in a row, and the second may be taken.
  for (let attempt = 0; attempt < 5; attempt++) {
    const port = await freePort();
    const issuer = world.spawn('node', [installed('oauth-server.mjs'), '--port', String(port), ...flags]);
    issuer.stderr.resume();
    const isReady = new Promise((resolve) => {
      issuer.stdout.on('data', (text) => String(text).includes('ready') && resolve(true));
      issuer.on('exit', () => resolve(false));
    });
    if (await isReady) return `http://127.0.0.1:${port}/mcp`;
  }
  throw new Error('oauth-server.mjs does not start');
}

/** Goes through the issuer's forms. */
export async function signIn(page: Page): Promise<void> {
  await page.locator('[name=login]').fill('tester');
  await page.locator('[name=password]').fill('anything');
  await page.getByRole('button', { name: 'Sign-in' }).click();
  await page.getByRole('button', { name: 'Continue' }).click();
}

async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}
