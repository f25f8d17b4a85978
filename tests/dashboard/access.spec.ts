import type { Page } from '@playwright/test';
import { checkView, expect, fixture, MARKUP, press, test, type World } from './support';

/** The real filesystem server, and a scripted one with markup in a tool's name. `settings` may have comments. */
async function configure(world: World, settings: string): Promise<void> {
  world.write('tools.json', [{ name: MARKUP, inputSchema: {} }]);
  const servers = {
    fs: { command: 'mcp-server-filesystem', args: [world.path('work')] },
    odd: fixture({ TOOLS: world.path('tools.json') }),
  };
  world.write('home/config.json', `{\n"mcpServers": ${JSON.stringify(servers)},\n${settings}\n}`);
  await world.ok('mcp', '--wait');
}

function rowOf(page: Page, text: string) {
  return page.getByRole('row').filter({ hasText: text });
}

async function expectNoTraceOf(page: Page, secret: string): Promise<void> {
  await expect(page.getByRole('dialog')).toHaveCount(0);
  const traces = () => {
    const typed = [...document.querySelectorAll('input, textarea')].map((field) => Reflect.get(field, 'value'));
    const stores = [localStorage, sessionStorage, history.state, document.cookie];
    return JSON.stringify([location.href, document.documentElement.outerHTML, typed, stores]);
  };
  await expect.poll(() => page.evaluate(traces)).not.toContain(secret);
}

test('rules are previewed before they are saved, and an edit made elsewhere is kept', async ({ world, open, page }) => {
  await configure(world, '// mine\n"permissions": {"tool_overrides": {"bash(git status*)": "allow"}}');
  await open('#/access/rules');
  await expect(rowOf(page, 'bash').last()).toContainText('Allow: bash(git status*)');

  await press(page, 'Add override');
  const selector = page.getByLabel('override 2', { exact: true });
  await expect(selector).toBeFocused();
  await selector.fill('fs__write_fiel');
  await expect(page.getByText('did you mean fs__write_file')).toBeVisible();
  await selector.fill('bash(ls');
  await press(page, 'Save');
  await expect(page.getByRole('alert')).toContainText('override 2 is not valid');

  await selector.fill('fs__write*');
  await page.getByLabel('Rule of override 2').selectOption('Deny');
  await expect(page.getByRole('row').nth(1)).toContainText(/fs__write_file.*Ask.*Deny/);
  await expect(page.getByRole('alert')).toHaveCount(0);
  expect(world.read('home/config.json')).not.toContain('fs__write');

  await world.ok('permission', 'set', `odd.${MARKUP.replace(/[()]/g, '?')}`, 'allow');
  await expect(rowOf(page, 'odd__')).toContainText(/<img src=x.*Allow/);
  await expect(page.getByText('also edited elsewhere')).toBeVisible();
  await checkView(page, 'access-rules');

  await page.getByRole('radio', { name: 'Autonomous' }).check();
  await press(page, 'Save');
  await expect(page.getByText('Unsaved')).toHaveCount(0);
  const saved = await world.json('permission', 'list');
  expect([saved.mode, ...Object.values(saved.tool_overrides)]).toEqual(['autonomous', 'allow', 'deny', 'allow']);
  expect(world.read('home/config.json')).toContain('// mine');
  expect((await world.run(['call', 'fs__write_file', 'path=a', 'content=b'])).stderr).toContain('fs__write*');

  await press(page, 'Deny 1');
  await page.reload();
  await expect(page.getByRole('row')).toHaveCount(2);

  world.write('home/config.json', '{ broken');
  await expect(page.getByRole('alert')).toContainText('last good rules');
  await page.getByRole('radio', { name: 'Read-only' }).check();
  await press(page, 'Save');
  await expect(page.getByRole('alert')).toHaveCount(2);
  expect(world.read('home/config.json')).toBe('{ broken');
});

test('a toolset is made and edited, and its token works until it is revoked', async ({
  world,
  open,
  page,
  context,
}) => {
  await configure(world, '');
  await open('#/access/toolsets');
  await page.getByRole('link', { name: 'Create a toolset' }).click();
  await page.getByLabel('Name', { exact: true }).fill(MARKUP);
  await page.getByLabel('selector 1', { exact: true }).fill('fs');
  await page.getByLabel('Read-only').check();
  await expect(rowOf(page, 'fs__write_file')).toContainText('not marked read-only');
  await press(page, 'Create');
  await expect(page.getByRole('heading', { name: MARKUP })).toBeVisible();

  await press(page, 'Add exclusion');
  await page.getByLabel('exclusion 1', { exact: true }).fill('fs__list*');
  await expect(rowOf(page, 'fs__list_allowed_directories')).toContainText('removed');
  await checkView(page, 'access-toolset');
  await press(page, 'Save');
  await expect(rowOf(page, 'fs__list_allowed_directories')).toContainText('left out');
  const granted = await page.getByRole('row').filter({ hasText: 'granted' }).getByRole('link').allTextContents();
  expect(granted).toContain('fs__read_text_file');

  await press(page, 'New token');
  await press(page.getByRole('dialog'), 'Create');
  const dialog = page.getByRole('dialog');
  await expect(dialog).toContainText('The HTTP endpoint is off');
  world.configure({ ...JSON.parse(world.read('home/config.json')), http: { listen: 0 } });
  const endpoint = await dialog.getByRole('group', { name: 'the endpoint' }).innerText();
  await context.grantPermissions(['clipboard-read', 'clipboard-write']);
  await press(page.getByRole('dialog'), 'Copy the token');
  const token = await page.evaluate(() => navigator.clipboard.readText());
  await checkView(page, 'access-new-token');
  await page.keyboard.press('Escape');
  await expectNoTraceOf(page, token);

  const listTools = () =>
    fetch(endpoint, {
      method: 'POST',
      headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
      body: JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/list' }),
    });
  const { result } = await (await listTools()).json();
  expect(result.tools.map((tool: { name: string }) => tool.name)).toEqual(granted);

  await press(page, 'Remove');
  await expect(dialog).toContainText('Its 1 token will open nothing');
  await press(page.getByRole('dialog'), 'Remove');
  await expect(page.getByText('No toolsets yet')).toBeVisible();

  await page.getByRole('link', { name: 'Tokens' }).click();
  const { id } = await world.json('token', '--read-only');
  await expect(rowOf(page, id)).toContainText(/Every tool.*read-only.*Never/);
  await rowOf(page, 'toolset removed').getByRole('button', { name: 'Revoke' }).click();
  await press(page.getByRole('dialog'), 'Revoke');
  await expect(dialog).toHaveCount(0);
  expect((await listTools()).status).toBe(401);
  expect(await world.json('token', 'list')).toMatchObject([{ id }]);
});

test('a missing secret is set, starts its server, and is never shown', async ({ world, open, page }) => {
  const value = 'first-line-of-a-key\nsecond-line';
  world.configure({ mcpServers: { needy: fixture({ KEY: `\${NEEDED_KEY}` }) } });
  await open('#/access/secrets');
  await expect(rowOf(page, 'NEEDED_KEY')).toContainText('Not set');
  await expect(page.getByRole('link', { name: 'needy' })).toHaveAttribute('href', '#/servers/needy');

  await press(page, 'Set');
  await page.getByLabel('Value').fill('typed-and-cancelled');
  await press(page.getByRole('dialog'), 'Cancel');
  await expectNoTraceOf(page, 'typed-and-cancelled');

  await press(page, 'Set');
  await page.getByLabel('Value').fill(value);
  await page.keyboard.press('Enter');
  await expectNoTraceOf(page, 'first-line');
  expect(JSON.parse(world.read('home/secrets.json')).secrets).toEqual({ NEEDED_KEY: value });
  await expect.poll(async () => (await world.json('mcp', 'get', 'needy')).state).toBe('ready');

  await world.run(['secret', 'set', 'OTHER'], 'from-a-shell');
  await expect(rowOf(page, 'OTHER')).toContainText('Stored');
  await checkView(page, 'access-secrets');

  await press(page, 'Remove NEEDED_KEY');
  await expect(page.getByRole('dialog')).toContainText('still used by the server needy');
  await press(page.getByRole('dialog'), 'Remove');
  await expect(rowOf(page, 'NEEDED_KEY')).toContainText('Not set');
  expect(await world.json('secret', 'list')).toEqual(['OTHER']);
});
