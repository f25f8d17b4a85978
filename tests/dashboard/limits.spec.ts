// Both sides of the limits that the page itself enforces. Those of the daemon are in `tests/limits`.

import { readFileSync } from 'node:fs';
import type { Page, Route } from '@playwright/test';
import { expect, fixture, press, test, type World } from './support';

// Limit: A tool's description, and its definition, in the dashboard
// Limit: A result in the dashboard: text; images and audio; blocks
// Limit: A chat in the dashboard
// Limit: A server's log in the dashboard
// Limit: A browser's requests to the dashboard at one time
// Limit: A dashboard's view that is slow to compute
// Limit: A dashboard whose page is closed or hidden
test('the page draws and asks for as much as its limits allow, and no more', async ({ open, page, world }) => {
  world.write('tools.json', [toolOf('at', 20_000, 100_000), toolOf('past', 20_001, 100_001)]);
  world.write('home/gateway.log', '2026-12-25T00:00:00Z  INFO an old line server="s"\n'.repeat(501));
  world.configure({ mcpServers: { s: fixture({ TOOLS: world.path('tools.json') }) } });
  await world.ok('tools');
  await open('#/servers/s/log');
  await expect(page.getByRole('group', { name: 'Log', exact: true }).locator('time')).toHaveCount(500);
  await expect(page.getByText('also reads older lines')).toBeVisible();

  await test.step('a tool', () => checkTool(page));
  await test.step('a result', () => checkResult(page));
  await test.step('a text in a chat', () => checkChat(page, world));
  await test.step('requests at one time', () => checkLanes(page));
  await test.step('a slow view', () => checkSlowView(page, world));
  await test.step('a hidden page', () => checkHidden(page));
});

/** The lengths are those of what the page shows, in which the name has its server's prefix. */
function toolOf(name: string, description: number, definition: number) {
  const tool = { name, description: 'd'.repeat(description), inputSchema: { type: 'object', title: '' } };
  tool.inputSchema.title = 't'.repeat(definition - JSON.stringify({ ...tool, name: `s__${name}` }, null, 2).length);
  return tool;
}

function writeChat(world: World, id: string, texts: string[]): void {
  const messages = texts.map((text) => ({ role: 'user', parts: [{ type: 'text', text }] }));
  const lines = [{ version: 1, title: id, folder: '/' }, ...messages].map((line) => `${JSON.stringify(line)}\n`);
  world.write(`home/chats/${id}.jsonl`, lines.join(''));
}

async function show(page: Page, address: string): Promise<void> {
  await page.goto(new URL(address, page.url()).href);
}

/** Waits until the page has acted on a poll that began after this call. */
async function settle(page: Page): Promise<void> {
  await page.waitForRequest('**/api/revisions');
  await page.waitForRequest('**/api/revisions');
}

async function checkTool(page: Page): Promise<void> {
  for (const [tool, isCut] of [
    ['s__at', false],
    ['s__past', true],
  ] as const) {
    await show(page, `#/tools/${tool}?tab=definition`);
    await expect(page.getByRole('heading', { level: 1 })).toHaveText(tool);
    for (const [name, limit] of Object.entries({ Description: 20_000, 'the definition': 100_000 })) {
      const text = (await page.getByRole('group', { name }).textContent()) ?? '';
      const [shown, note] = text.split('…\n(It is cut here.');
      expect([name, shown.length, note !== undefined]).toEqual([name, limit, isCut]);
    }
  }
}

async function checkResult(page: Page): Promise<void> {
  const text = (length: number) => ({ type: 'text', text: 'x'.repeat(length) });
  const image = { type: 'image', mimeType: 'image/png', bytes: 11_999_997 };
  const audio = (bytes: number) => ({ type: 'audio', mimeType: 'audio/wav', bytes });
  const parts = page.locator('.result-part');
  const drawn = async () => ({
    blocks: await parts.count(),
    text: (await parts.locator('pre').allTextContents()).join('').length,
    media: await parts.locator('img, audio').count(),
    isCut: await page.getByText('only part is shown').isVisible(),
  });

  await show(page, '#/tools/s__at');
  await expect(page.getByRole('heading', { level: 1 })).toHaveText('s__at');
  const tooMany = Array(101).fill(text(1));
  for (const [blocks, expected] of [
    [
      [...Array(97).fill(text(1000)), text(3000), image, audio(3)],
      { blocks: 100, text: 100_000, media: 2, isCut: false },
    ],
    [[audio(4), image], { blocks: 2, text: 0, media: 1, isCut: true }],
    [[text(99_999), text(2)], { blocks: 2, text: 100_000, media: 0, isCut: true }],
    [tooMany, { blocks: 100, text: 100, media: 0, isCut: true }],
  ] as const) {
    await replaceNextResult(page, blocks);
    await press(page, 'Call');
    await expect.poll(drawn).toEqual(expected);
  }

  const [download] = await Promise.all([page.waitForEvent('download'), press(page, 'Download all')]);
  expect(JSON.parse(readFileSync(await download.path(), 'utf8'))).toEqual({ content: tooMany });
}

/** A block's `bytes` become its `data` in the page, since it takes long to send megabytes there through Playwright. */
async function replaceNextResult(page: Page, blocks: readonly { type: string; bytes?: number }[]): Promise<void> {
  await page.evaluate((blocks) => {
    const content = blocks.map(({ bytes, ...block }) => (bytes ? { ...block, data: btoa('0'.repeat(bytes)) } : block));
    const read = Response.prototype.json;
    Response.prototype.json = async function () {
      if (!this.url.endsWith('/api/call')) return read.call(this);
      Response.prototype.json = read;
      return { json: JSON.stringify({ content }) };
    };
  }, blocks);
}

async function checkChat(page: Page, world: World): Promise<void> {
  const [at, past] = ['a'.repeat(20_000), 'p'.repeat(20_001)];
  writeChat(world, 'long', [at, past]);
  await show(page, '#/chats/long');

  const texts = page.getByRole('article').getByRole('paragraph');
  await expect(texts).toHaveText([at, `${past.slice(1)}…`]);
  await press(page, 'Show all 20,001 characters');
  await expect(texts).toHaveText([at, past]);
}

async function checkLanes(page: Page): Promise<void> {
  const held: Route[] = [];
  const methods = () => held.map((route) => route.request().url().split('/').pop()).sort();
  await page.route(/api\/(call|tokens)$/, (route) => void held.push(route));

  await page.evaluate(`import('/lib/api.js').then((api) => {
    for (let count = 0; count < 5; count++) api.request('call', { tool: 's__at', arguments: { pairs: [] } });
  })`);
  await expect.poll(() => held.length).toBe(4);
  await page.evaluate(`Promise.all([import('/lib/api.js'), import('/lib/lanes.js')]).then(([api, lanes]) => {
    for (let count = 0; count < 2; count++) lanes.inLane('query', undefined, () => api.send('tokens', {}));
  })`);
  await expect.poll(() => held.length).toBe(5);
  await settle(page);
  expect(methods()).toEqual(['call', 'call', 'call', 'call', 'tokens']);

  for (const route of held.splice(0)) await route.continue();
  await expect.poll(methods).toEqual(['call', 'tokens']);
  for (const route of held) await route.continue();
}

/** The page's clock stands still, except that each reply takes a second. */
async function checkSlowView(page: Page, world: World): Promise<void> {
  const advance = (milliseconds: number) => page.evaluate(`window.now += ${milliseconds}`);
  await page.evaluate('window.now = 0; performance.now = () => window.now');
  let requests = 0;
  await page.route('**/api/chats/browse', async (route) => {
    requests += 1;
    await advance(1000);
    await route.continue();
  });
  const link = (name: string) => page.getByRole('link', { name });

  await show(page, '#/chats');
  await expect(link('long')).toBeVisible();
  writeChat(world, 'second', []);
  await expect(link('second')).toBeVisible();

  writeChat(world, 'third', []);
  await advance(3999);
  await settle(page);
  expect(requests).toBe(2);
  await advance(1);
  await expect(link('third')).toBeVisible();
}

/** The daemon ends the session of a page that asks for nothing. */
async function checkHidden(page: Page): Promise<void> {
  await page.evaluate(`window.skipped = 0;
    Object.defineProperty(document, 'hidden', { configurable: true, get: () => ++window.skipped > 0 })`);
  await page.waitForFunction(() => Reflect.get(window, 'skipped') >= 1);

  const asked: string[] = [];
  page.on('request', (request) => asked.push(request.url()));
  await page.waitForFunction(() => Reflect.get(window, 'skipped') >= 3);
  expect(asked).toEqual([]);

  await page.evaluate('delete document.hidden');
  await expect.poll(() => asked.join()).toContain('/api/revisions');
}
