// Finding a tool, reading about it, and calling it.

import { readFileSync } from 'node:fs';
import type { Page } from '@playwright/test';
import { checkView, expect, field, fixture, installed, MARKUP, press, test, type World } from './support';

const EVERYTHING = { command: installed('node_modules/.bin/mcp-server-everything') };
const LONG_NUMBER = '123456789012345678901234567890';

/** 8,000 samples of 8 bits, after a header that says 8 kHz and one channel. */
const SECOND_OF_SOUND = Buffer.concat([
  Buffer.from(
    'RIFF\x64\x1f\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x40\x1f\0\0\x40\x1f\0\0\x01\0\x08\0data\x40\x1f\0\0',
    'latin1',
  ),
  Buffer.alloc(8000, 128),
]).toString('base64');

function withTools(world: World, tools: object[]) {
  world.write('tools.json', tools);
  return fixture({ TOOLS: world.path('tools.json'), JOURNAL: world.path('journal') });
}

async function show(page: Page, tool: string) {
  await page.goto(new URL(`#/tools/${tool}`, page.url()).href);
  await expect(page.getByRole('heading', { level: 1 })).toHaveText(tool);
}

const result = (page: Page) => page.locator('section', { has: page.getByRole('heading', { name: 'Result' }) });

test('tools are searched, filtered and paged, and show the rules that the command line sets', async ({
  open,
  page,
  world,
}) => {
  const many = Array.from({ length: 120 }, (_, index) => ({ name: `t${index}`, inputSchema: {} }));
  world.configure({ mcpServers: { everything: EVERYTHING, many: withTools(world, many) } });
  const ranked: { name: string }[] = await world.json('tools', 'sum of two numbers');
  await open('#/tools');
  const names = page.locator('tbody td:first-child');
  await expect(names).toHaveCount(50);

  await page.getByRole('combobox', { name: 'Server' }).selectOption('many');
  await press(page, 'Next');
  await expect(page.getByText('51–100 of 120')).toBeVisible();
  await page.reload();
  await press(page, 'Next');
  await expect(names).toHaveCount(20);

  await page.getByRole('searchbox').fill('sum of two numbers');
  await expect(page.getByText('No tool matches that')).toBeVisible();
  await page.getByRole('combobox', { name: 'Server' }).selectOption('');
  await expect(names).toContainText(ranked.map((tool) => tool.name));

  const row = page.getByRole('row', { name: /everything__get-sum/ });
  await expect(row).toContainText('Ask');
  await world.ok('permission', 'set', 'everything', 'allow');
  await world.ok('permission', 'set', 'everything__get-sum(a=13)', 'deny');
  await expect(row).toContainText('Allowwith exceptions');
  await checkView(page, 'tools');

  await row.getByRole('link', { name: 'everything__get-sum' }).click();
  await expect(page.locator('.tool-rule')).toHaveText([/Allow.*rule everything$/, /Deny.*get-sum\(a=13\)/]);
  await field(page, 'a').fill('13');
  await field(page, 'b').fill('two');
  await press(page, 'Call');
  await expect(page.getByRole('alert')).toContainText('b must be of type number');
  await field(page, 'b').fill('2');
  await press(page, 'Call');
  await expect(page.getByRole('alert')).toContainText('the override everything__get-sum(a=13)');
  await field(page, 'a').fill('40');
  await page.keyboard.press('Enter');
  await expect(result(page)).toContainText('is 42');

  await show(page, 'everything__get-structured-content');
  await field(page, 'location').selectOption('Chicago');
  await press(page, 'Call');
  await expect(result(page).getByRole('figure')).toHaveText([/^Structured content\{\s+"temperature": \d+/]);

  await show(page, 'everything__get-tiny-image');
  await press(page, 'Call');
  await expect(result(page).getByRole('img')).toHaveJSProperty('naturalWidth', 20);
  const calls: { tool: string }[] = await world.json('calls');
  expect(calls.map((call) => call.tool)).toContain('everything__get-tiny-image');
});

test('a sloppy schema with markup makes a form that sends what was typed, and no more', async ({
  open,
  page,
  world,
}) => {
  const node = { type: 'object', properties: { label: { type: 'string' }, next: { $ref: '#/$defs/node' } } };
  const properties = {
    id: { type: 'integer', description: MARKUP },
    zip: { anyOf: [{ type: 'string' }, { type: 'null' }], default: null },
    unit: { allOf: [{ $ref: '#/$defs/unit' }], default: 'cm' },
    exact: { type: 'boolean', default: true },
    tree: { $ref: '#/$defs/node' },
    tags: { type: 'array', items: { type: 'string' } },
    [MARKUP]: {},
  };
  const inputSchema = { properties, required: ['id'], $defs: { node, unit: { enum: ['cm', MARKUP] } } };
  const tools = [
    { name: 'echo', description: MARKUP, inputSchema, annotations: { destructiveHint: true } },
    { name: MARKUP, description: 'Oddly named.', inputSchema: {} },
  ];
  world.configure({ mcpServers: { s: withTools(world, tools) } });
  await open('#/tools?server=s');

  await page.getByRole('cell', { name: 'Oddly named.' }).click();
  await page.getByRole('link', { name: 'Definition' }).click();
  await expect(page.getByRole('group', { name: 'the definition' })).toContainText('"description": "Oddly named."');
  await page.getByRole('link', { name: 'Call', exact: true }).click();
  await press(page, 'Call');
  await expect(result(page)).toContainText(`${MARKUP} of fixture got {}`);

  await page.getByRole('main').getByRole('link', { name: 'Tools' }).click();
  await expect(page).toHaveURL(/server=s$/);
  await page.getByRole('cell', { name: MARKUP }).click();
  await expect(page.getByRole('group', { name: 'Description' })).toHaveText(MARKUP);
  await field(page, 'id').fill(LONG_NUMBER);
  await field(page, 'zip').fill('00700');
  await field(page, 'unit').selectOption(MARKUP);
  await field(page, 'tree').fill('{"next": {}}');
  await field(page, MARKUP).fill('[1]');
  await world.ok('mcp', 'restart', 's');

  await press(page, 'JSON');
  const editor = field(page, 'Arguments as JSON');
  const json = await editor.inputValue();
  expect(json).toContain(`"id": ${LONG_NUMBER},`);
  await editor.fill('{"zip": 7}');
  await press(page, 'Form');
  await expect(page.getByRole('alert')).toContainText('cannot hold this value of zip');
  await editor.fill(json.replace('{', '{"exact": false,'));
  await press(page, 'Form');
  await expect(field(page, 'exact')).toHaveValue('false');
  await field(page, 'exact').selectOption('');

  await press(page, 'Call');
  await press(page, 'Call it');
  await expect(result(page)).toContainText(LONG_NUMBER);
  const sent = world
    .read('journal')
    .split('\n')
    .filter((line) => line.includes('tools/call'));
  expect(sent[1]).toContain(`"id":${LONG_NUMBER},`);
  expect(JSON.parse(sent[1]).params.arguments).toEqual({
    id: Number(LONG_NUMBER),
    zip: '00700',
    unit: MARKUP,
    tree: { next: {} },
    [MARKUP]: [1],
  });
  await checkView(page, 'tool');
});

test('a call can be cancelled, and a huge or odd result or a question does no harm', async ({ open, page, world }) => {
  world.configure({ mcpServers: { s: fixture({ JOURNAL: world.path('journal') }) } });
  // Any site can link to an address, so none may call a tool.
  await open('#/tools/s__echo?tab=call&result=json&call=1');
  await expect(page.getByRole('button', { name: 'Call', exact: true })).not.toBeFocused();
  expect(await world.json('calls')).toEqual([]);
  const callWith = async (tool: string, input: object) => {
    await show(page, tool);
    await press(page, 'JSON');
    await field(page, 'Arguments as JSON').fill(JSON.stringify(input));
    await page.keyboard.press('Control+Enter');
  };

  const blocks = JSON.stringify([
    { type: 'image', mimeType: 'image/svg+xml', data: btoa('<svg xmlns="http://www.w3.org/2000/svg"/>') },
    { type: 'resource_link', name: MARKUP, uri: 'javascript:alert(1)' },
    { type: 'audio', mimeType: 'audio/wav; codecs=1', data: SECOND_OF_SOUND },
    'a bare text',
  ]);
  const structured = `{"n":${LONG_NUMBER},"odd":["\\\\","\\"}",{},[]]}`;
  await callWith('s__raw', { result: `{"content":${blocks},"structuredContent":${structured},"isError":true}` });
  await expect(result(page)).toContainText('Failed');
  await expect(result(page).getByRole('figure')).toContainText([
    'Not shown: image/svg+xml',
    MARKUP,
    'audio/wav',
    'a bare text',
    LONG_NUMBER,
  ]);
  await expect(result(page).locator('audio')).toHaveJSProperty('duration', 1);
  await expect(result(page).locator('img, a')).toHaveCount(0);
  expect((await result(page).locator('pre').last().innerText()).replace(/\s/g, '')).toBe(structured);

  await callWith('s__big', { bytes: 5_000_000 });
  await expect(result(page)).toContainText('only part is shown');
  expect((await result(page).locator('pre').textContent())?.length).toBe(100_000);
  const [download] = await Promise.all([page.waitForEvent('download'), press(page, 'Download all')]);
  expect(JSON.parse(readFileSync(await download.path(), 'utf8')).content[0].text.length).toBe(5_000_000);

  await callWith('s__ask', {});
  await expect(result(page)).toContainText('there is no user here to answer');

  await callWith('s__echo', { after_file: world.path('never') });
  await expect.poll(() => world.read('journal')).toContain('after_file');
  await press(page, 'Cancel');
  await expect(page.getByText('The call was cancelled')).toBeVisible();
  await expect.poll(() => world.read('journal')).toContain('notifications/cancelled');

  await world.ok('mcp', 'disable', 's');
  await expect(page.getByText('This tool is not available')).toBeVisible();
});
