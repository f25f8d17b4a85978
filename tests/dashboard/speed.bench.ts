// `benches/run dashboard`: how long each view takes in a small home, and in one a hundred times as large.

import { appendFileSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Page } from '@playwright/test';
import { fixture, test, World } from './support';

const ROUNDS = 9;
const TOOLS_PER_SERVER = 50;
const CALLS_PER_SERVER = 500;
const DAY_MS = 86_400_000;

/** Each view's address, and what shows that it has been drawn. */
const VIEWS: [name: string, address: string, drawn: string][] = [
  ['Servers', '#/servers', 'tbody a[href="#/servers/s1"]'],
  ['Tools', '#/tools', 'tbody a[href^="#/tools/"]'],
  ['Tools, a search', '#/tools?q=merge+a+branch', 'tbody a[href^="#/tools/"]'],
  ['Activity', '#/activity', 'main:has(.stats) tbody a'],
  ['Activity, filtered', '#/activity?server=s1&outcome=failed', 'main:has(.stats) tbody a'],
  ['Activity, charts by server', '#/activity/charts?by=server', 'main tbody tr'],
  ['Rules, with their preview', '#/access/rules', 'tbody a[href^="#/tools/"]'],
];

test('the dashboard at two sizes', async ({ browser }) => {
  const small = await measure(await browser.newPage(), 2);
  const large = await measure(await browser.newPage(), 200);

  console.log('| | 2 servers, 100 tools, 1,000 calls | 200, 10,000 and 100,000 | Ratio |\n|---|--:|--:|--:|');
  for (const [name, before] of small) {
    const after = large.get(name) ?? Number.NaN;
    console.log(`| ${name} | ${before.toFixed(0)} | ${after.toFixed(0)} | ${(after / before).toFixed(1)} |`);
  }
});

async function measure(page: Page, servers: number): Promise<Map<string, number>> {
  const world = new World();
  const figures = new Map<string, number>();
  try {
    fill(world, servers);
    await world.ok('mcp', '--wait');
    figures.set("The daemon's memory before the dashboard, MiB", await residentMemory(world));
    const { url } = await world.json('ui', '--no-browser');

    const start = performance.now();
    await page.goto(url);
    await page.getByText(/ms median/).waitFor();
    figures.set('The first page, with its sums of calls, ms', performance.now() - start);

    for (const [name, address, drawn] of VIEWS) {
      const times = await repeat(async () => {
        await timeToShow(page, '#/nowhere', '.empty');
        return timeToShow(page, address, drawn);
      });
      figures.set(`${name}, ms`, times[Math.floor(ROUNDS / 2)]);
    }

    await timeToShow(page, '#/activity', 'tbody a');
    const calls = await repeat(async (round) => {
      await world.ok('call', 's0__tool_0', `path=round-${round}`);
      return timeToShow(page, '#/activity', 'tbody', `round-${round}`);
    });
    figures.set('From `clotho call` to its row, slowest, ms', Math.max(...calls));

    await timeToShow(page, '#/servers', 'tbody a');
    const switches = await repeat(async (round) => {
      const isOn = round % 2 === 1;
      await world.ok('mcp', isOn ? 'enable' : 'disable', 's0');
      return timeToShow(page, '#/servers', `tr:has(a[href="#/servers/s0"]) [aria-checked=${isOn}]`);
    });
    figures.set('From `mcp disable` to its switch, slowest, ms', Math.max(...switches));

    figures.set("The daemon's memory after these, MiB", await residentMemory(world));
  } finally {
    await page.close();
    await world.close();
  }
  return figures;
}

async function residentMemory(world: World): Promise<number> {
  const status = readFileSync(`/proc/${(await world.json('status')).pid}/status`, 'utf8');
  return Number(/VmRSS:\s*(\d+)/.exec(status)?.[1]) / 1024;
}

function fill(world: World, servers: number): void {
  const verbs = ['Lists', 'Creates', 'Reads', 'Merges', 'Deletes'];
  const nouns = ['a branch', 'an issue', 'a file', 'a page', 'a row', 'a message', 'a user'];
  const properties = { path: { type: 'string', description: 'Where it is.' }, limit: { type: 'integer' } };
  const tools = Array.from({ length: TOOLS_PER_SERVER }, (_, index) => ({
    name: `tool_${index}`,
    description: `${verbs[index % verbs.length]} ${nouns[index % nouns.length]} in the service, and says what it did.`,
    inputSchema: { type: 'object', properties },
  }));
  world.write('tools.json', tools);

  const names = Array.from({ length: servers }, (_, index) => `s${index}`);
  const entries = names.map((name) => [name, fixture({ TOOLS: world.path('tools.json') })]);
  world.configure({
    mcpServers: Object.fromEntries(entries),
    permissions: { tool_overrides: { '*__tool_4*': 'allow' } },
  });

  const calls = servers * CALLS_PER_SERVER;
  const lines = Array.from({ length: calls }, (_, index) => {
    const server = names[index % servers];
    return JSON.stringify({
      version: 2,
      time: new Date(Date.now() - DAY_MS + (index / calls) * DAY_MS).toISOString(),
      caller: `mcp client-${index % 7}`,
      tool: `${server}__tool_${Math.floor(index / servers) % TOOLS_PER_SERVER}`,
      server,
      summary: `path=src/file-${index}.rs`,
      duration_ms: 1 + ((index * 37) % 400),
      outcome: index % 23 === 0 ? 'error' : 'ok',
    });
  });
  appendFileSync(world.path('home/calls.jsonl'), `${lines.join('\n')}\n`);
}

/** The times of each round, sorted. The pauses differ, so that changes fall at each point between two polls. */
async function repeat(time: (round: number) => Promise<number>): Promise<number[]> {
  const times = [];
  for (let round = 0; round < ROUNDS; round++) {
    times.push(await time(round));
    await sleep(round * 50);
  }
  return times.sort((a, b) => a - b);
}

function timeToShow(page: Page, address: string, selector: string, text = ''): Promise<number> {
  return page.evaluate(
    async ([address, selector, text]) => {
      const start = performance.now();
      location.hash = address;
      while (!document.querySelector(selector)?.textContent.includes(text)) await new Promise(requestAnimationFrame);
      return performance.now() - start;
    },
    [address, selector, text],
  );
}
