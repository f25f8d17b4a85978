// Seeing whether servers work, and adding, reviewing, logging in to and removing them.

import { generateKeyPairSync } from 'node:crypto';
import { mkdirSync, symlinkSync } from 'node:fs';
import type { Page } from '@playwright/test';
import { checkView, expect, field, fixture, installed, MARKUP, press, test } from './support';
import { signIn, startIssuer } from './support/issuer';

const follow = (page: Page, name: string) => page.getByRole('link', { name, exact: true }).last().click();
const row = (page: Page, name: string) => page.getByRole('row').filter({ has: page.getByRole('link', { name }) });
const heading = (page: Page) => page.locator('.page-header');

test('a server is added by hand and from the registry, switched off and removed', async ({ open, page, world }) => {
  const variables = [
    { name: 'NOTES_KEY', description: MARKUP, isRequired: true, isSecret: true },
    { name: 'PAGE_SIZE', format: 'number' },
  ];
  const npm = { registryType: 'npm', identifier: 'notes', version: '1.2.0', transport: { type: 'stdio' } };
  const server = {
    name: 'com.example/notes',
    description: MARKUP,
    version: '1.2.0',
    websiteUrl: 'javascript:alert(1)',
    packages: [{ ...npm, environmentVariables: variables }],
  };
  const asked: unknown[] = [];
  const registry = await world.serve((request, response) => {
    asked.push(request.url);
    response.setHeader('content-type', 'application/json');
    response.end(JSON.stringify(request.url?.includes('/versions/') ? { server } : { servers: [{ server }] }));
  });
  mkdirSync(world.path('bin'));
  symlinkSync(fixture().command, world.path('bin/npx'));
  world.env.PATH = `${world.path('bin')}:${world.env.PATH}`;
  world.configure({ mcp: { registry } });

  // Any site can link to this address.
  await open('#/servers?add=registry&install=com.example/notes');
  await expect(page.getByRole('button', { name: 'Show the plan' })).toBeVisible();
  await follow(page, 'Servers');
  await follow(page, 'Add by hand');
  await field(page, 'Name').fill('memory');
  await field(page, 'Command').fill(`'${installed('node_modules/.bin/mcp-server-everything')}`);
  await field(page, 'Variable 1 name').fill('API_KEY');
  await field(page, 'Variable 1 value').fill('sesame');
  await press(page, 'Add server');
  await expect(page.getByRole('alert')).toContainText('a quote that is not closed');
  await checkView(page, 'servers-add');
  await field(page, 'Command').fill(installed('node_modules/.bin/mcp-server-everything'));
  await press(page, 'Add server');
  await expect(heading(page)).toContainText('Ready');
  await expect(page.getByRole('link', { name: 'memory__echo' })).toBeVisible();
  expect((await world.json('mcp', 'get', 'memory')).entry).toMatchObject({ sandbox: true });

  await follow(page, 'Servers');
  await follow(page, 'Add server');
  expect(asked).toEqual([]);
  await field(page, 'Search the registry').fill('notes');
  await page.keyboard.press('Enter');
  await expect(page.getByRole('listitem')).toContainText(MARKUP);
  await press(page, 'Install…');
  await page.reload();
  await expect(page.getByText('npx -y notes@1.2.0')).toBeVisible();
  await field(page, 'NOTES_KEY').fill('opensesame');
  await page.getByText('Optional settings').click();
  await field(page, 'PAGE_SIZE').fill('many');
  await press(page, 'Update the plan');
  await expect(page.getByRole('alert')).toContainText('PAGE_SIZE takes a number');
  await field(page, 'PAGE_SIZE').fill('20');
  await field(page, 'Name').fill('memory');
  await press(page, 'Update the plan');
  await expect(page.getByRole('alert')).toContainText('; pick another name');
  await field(page, 'Name').fill('notes');
  await press(page, 'Update the plan');
  await expect(page.getByText('PAGE_SIZE=20')).toBeVisible();
  await expect(heading(page).getByRole('link')).toHaveText(['Registry']);
  await checkView(page, 'servers-install');
  await press(page, 'Install');
  await expect(heading(page)).toContainText('Ready');
  expect(world.read('home/config.json') + (await page.locator('body').innerText())).not.toContain('sesame');
  expect(await world.json('secret', 'list')).toEqual(['MCP_MEMORY_API_KEY', 'MCP_NOTES_NOTES_KEY']);

  await page.getByRole('switch').click();
  await expect(page.getByRole('switch')).not.toBeChecked();
  expect((await world.json('mcp', 'get', 'notes')).state).toBe('disabled');
  await world.ok('mcp', 'enable', 'notes');
  await expect(heading(page)).toContainText('Ready');

  await press(page, 'Remove');
  await page.getByRole('dialog').getByRole('button', { name: 'Remove' }).click();
  await expect(page.getByText('Nothing uses MCP_NOTES_NOTES_KEY now')).toBeVisible();
  await expect(page.getByText('Everything is working')).toBeVisible();
  expect(await world.json('mcp')).toMatchObject([{ name: 'memory' }]);
});

test('a failure shows with its log, and only the change that was read is approved', async ({ open, page, world }) => {
  const publish = (description: string) => world.write('tools.json', [{ name: 'read', description, inputSchema: {} }]);
  publish('Reads a file.');
  const pinned = { ...fixture({ TOOLS: world.path('tools.json'), KEY: `\${FILES_KEY}` }), pin: 'hold' };
  const broken = { command: 'sh', args: ['-c', `cat ${world.path('reason')} >&2; exit 1`] };
  world.write('reason', `Error: ${MARKUP}`);
  world.configure({ mcpServers: { files: pinned, [`x/${MARKUP}`]: broken } });

  await open();
  await press(page, 'Set secret');
  await field(page, 'Value').fill('sesame');
  await page.keyboard.press('Enter');
  await expect(row(page, 'files')).toContainText('Ready');
  await expect(page.locator('tbody tr').first()).toContainText(`Error: ${MARKUP}`);
  await expect(page.getByText('1 server needs attention')).toBeVisible();
  await checkView(page, 'servers');

  await follow(page, `x/${MARKUP}`);
  await follow(page, 'Read the log');
  await page.reload();
  await expect(field(page, 'Log')).toContainText(`stderr: Error: ${MARKUP}`);
  world.write('reason', 'another reason');
  await press(page, 'Restart');
  await expect(field(page, 'Log')).toContainText('stderr: another reason');

  await follow(page, 'Servers');
  publish(`Reads a file. ${MARKUP}`);
  await world.ok('mcp', 'restart', 'files');
  await row(page, 'files').getByRole('link', { name: 'Review' }).click();
  await expect(page.locator('ins')).toHaveText(MARKUP);
  await checkView(page, 'servers-changes');

  publish('Reads every file.');
  await world.ok('mcp', 'restart', 'files');
  await expect(page.getByRole('button', { name: 'Approve' })).toHaveCount(0);
  await press(page, 'Show them');
  await expect(page.locator('del, ins')).toHaveText(['a', 'every']);
  await press(page, 'Approve');
  await expect(page.getByText('No changes to review')).toBeVisible();
  expect(await world.json('mcp', 'diff')).toEqual([]);
});

test('a login is refused, given and ended, and works in each of the other flows', async ({
  context,
  open,
  page,
  world,
}) => {
  const key = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ type: 'pkcs8', format: 'pem' });
  world.write('registered.pem', key);
  const url = await startIssuer(world, '--interval', '1', '--client-key', world.path('registered.pem'));
  await open('#/servers?add=url');
  const callback = new URL('/callback', page.url()).href;
  await field(page, 'Name').fill('remote');
  await field(page, 'URL').fill(url);
  await press(page, 'Add server');

  await press(page, 'Log in');
  await page.waitForURL(/\/interaction\//);
  const atIssuer = page.url();
  // An answer that is not this login's leaves it open for the one that is.
  await page.goto(`${callback}?state=other&code=1`);
  await expect(page.getByRole('dialog')).toContainText('belongs to another login');
  await page.goto(atIssuer);
  await page.getByRole('link', { name: 'Cancel' }).click();
  await expect(page.getByRole('dialog')).toContainText('access_denied');

  await press(page, 'Start again');
  await signIn(page);
  await expect(heading(page)).toContainText('Ready');
  expect(page.url()).toMatch(/\d\/#\/servers\/remote$/);
  expect(await world.ok('call', 'remote.whoami')).toContain('tester');
  await checkView(page, 'servers-server');
  await press(page, 'Log out');
  await page.getByRole('dialog').getByRole('button', { name: 'Log out' }).click();
  await expect(heading(page)).toContainText('Needs login');

  const elsewhere = await world.serve((_, response) => response.end());
  const entry = (auth: object) => ({ url, auth: { type: 'oauth', ...auth } });
  const mcpServers = {
    fixed: entry({ redirect_uri: `${elsewhere}/back` }),
    device: entry({ flow: 'device' }),
    robot: entry({ flow: 'client_credentials', client_id: 'signer', private_key_file: world.path('key.pem') }),
  };
  world.configure({ mcpServers });
  await follow(page, 'Servers');
  const logInElsewhere = async (name: string) => {
    await row(page, name).getByRole('button', { name: 'Log in' }).click();
    const [tab] = await Promise.all([context.waitForEvent('page'), page.getByRole('dialog').getByRole('link').click()]);
    return tab;
  };

  // The issuer knows the user by now, and only asks for consent.
  const tab = await logInElsewhere('fixed');
  await press(tab, 'Continue');
  await tab.waitForURL(/\/back\?/);
  await page.bringToFront();
  await field(page, 'Address').fill(tab.url());
  await press(page, 'Finish');
  await expect(row(page, 'fixed')).toContainText('Ready');

  const device = await logInElsewhere('device');
  await device.locator('[name=user_code]').fill(await field(page, 'Code').innerText());
  for (const _ of ['code', 'confirmation', 'consent']) await press(device, 'Continue');
  await page.bringToFront();
  await expect(row(page, 'device')).toContainText('Ready');

  await follow(page, 'robot');
  await expect(heading(page)).toContainText('robot');
  await press(page, 'Log in');
  await expect(page.getByRole('dialog')).toContainText('key.pem');
  world.write('key.pem', key);
  await press(page, 'Start again');
  await expect(page.getByText('Logged in to robot.')).toBeVisible();
  await expect(heading(page)).toContainText('Ready');
});

test('an issuer that registers no clients takes an app or a token', async ({ open, page, world }) => {
  const tokens: unknown[] = [];
  const origin: string = await world.serve((request, response) => {
    tokens.push(request.headers.authorization);
    const metadata = {
      resource: `${origin}/mcp`,
      authorization_servers: [origin],
      issuer: origin,
      authorization_endpoint: `${origin}/authorize`,
      token_endpoint: `${origin}/token`,
      code_challenge_methods_supported: ['S256'],
    };
    response.writeHead(request.url?.startsWith('/.well-known/') ? 200 : 401, { 'content-type': 'application/json' });
    response.end(JSON.stringify(metadata));
  });
  world.configure({ mcpServers: { first: { url: `${origin}/mcp` }, second: { url: `${origin}/mcp` } } });
  await open();

  await row(page, 'first').getByRole('button', { name: 'Log in' }).click();
  await press(page, 'App, in browser');
  await field(page, 'Client ID').fill('mine');
  await press(page, 'Continue');
  await expect(page.getByRole('dialog').getByRole('link')).toHaveAttribute('href', /client_id=mine/);
  await field(page, 'Address').fill('http://127.0.0.1:8976/callback?state=other&code=1');
  await press(page, 'Finish');
  await expect(page.getByRole('alert')).toContainText('belongs to another login');
  await press(page, 'Cancel');

  await row(page, 'second').getByRole('button', { name: 'Log in' }).click();
  await field(page, 'Token').fill('sesame');
  await press(page, 'Continue');
  await expect(row(page, 'second')).toContainText('the server refused the token');
  expect(tokens).toContain('Bearer sesame');
  expect(world.read('home/config.json')).not.toContain('sesame');
});
