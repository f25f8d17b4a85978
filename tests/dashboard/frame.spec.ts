// Logging in, moving about, and a daemon that goes away.

import { pathToFileURL } from 'node:url';
import { checkView, expect, fixture, test } from './support';

test('the browser is logged in once, and the page outlasts a reload and a restart', async ({
  browser,
  open,
  page,
  world,
}) => {
  const { url } = await world.json('ui');
  await page.goto(pathToFileURL(world.path('home/dashboard.html')).href);
  await expect(page.getByRole('heading', { level: 1 })).toHaveText('Servers');
  expect(page.url()).not.toContain('code');

  const other = await browser.newPage();
  await other.goto(url);
  await expect(other.getByRole('alert')).toContainText('has been used');
  await other.close();

  await page.goto(url);
  await page.getByRole('link', { name: 'Tools', exact: true }).click();
  await page.reload();
  await expect(page).toHaveTitle('Tools · clotho');
  await expect(page.getByText(/^Daemon \d/)).toBeVisible();

  await world.ok('stop');
  await expect(page.getByRole('alert')).toContainText('The daemon is not answering');
  await checkView(page, 'offline');
  await page.route('**/api/status', async (route) => {
    const response = await route.fetch();
    await route.fulfill({ response, json: { ...(await response.json()), version: '99.0.0' } });
  });
  await world.ok('restart');
  await expect(page.getByRole('alert')).toHaveCount(0);
  await expect(page.getByText('The daemon is now 99.0.0')).toBeVisible();
  await page.unrouteAll();
  await page.getByRole('button', { name: 'Reload' }).click();
  await expect(page.getByText(/^Daemon \d/)).toBeVisible();
  await expect(page.getByRole('button', { name: 'Reload' })).toHaveCount(0);

  await world.ok('ui', '--stop');
  await expect(page.getByRole('alert')).toContainText('The daemon is not answering');
  await world.ok('ui', '--no-browser');
  await expect(page.getByText('This page is not logged in')).toBeVisible();
  await checkView(page, 'logged-out');
  await open('#/nowhere');
  await expect(page.getByText('There is no such view')).toBeVisible();
});

test('slow work leaves the page live, and another program on the port is not taken for the daemon', async ({
  open,
  page,
  world,
}) => {
  world.configure({ mcpServers: { slow: fixture({ JOURNAL: world.path('journal') }) } });
  await open('#/access/secrets');
  const send = (method: string, params: object) =>
    page.evaluate(`import('/lib/api.js').then((api) => api.request('${method}', ${JSON.stringify(params)}))
      .catch((error) => error.message)`);

  // More than the six connections that a browser opens.
  const calls = Array.from({ length: 7 }, () =>
    send('call', { tool: 'slow__sleep', arguments: { json: '{"ms": 600000}' } }),
  );
  await world.run(['secret', 'set', 'FIRST'], 'value');
  await expect.poll(() => world.read('journal').split('tools/call').length - 1).toBe(4);
  await world.run(['secret', 'set', 'SECOND'], 'value');
  await expect(page.getByText('SECOND')).toBeVisible();

  const { pid } = await world.json('status');
  process.kill(pid, 'SIGKILL');
  expect(new Set(await Promise.all(calls))).toEqual(
    new Set([
      'the daemon did not answer, so the outcome is unknown',
      'the daemon is not answering, so nothing was sent; try again',
    ]),
  );

  const asked: (string | undefined)[] = [];
  await world.serve(
    (request, response) => {
      asked.push(request.url);
      response.setHeader('clotho-daemon', 'another').end('{"revisions": {}}');
    },
    Number(new URL(page.url()).port),
  );
  expect(await send('secrets/set', { name: 'THIRD', value: 'value' })).toContain('nothing was sent');
  await expect(page.getByRole('alert')).toContainText('The daemon is not answering');
  expect(new Set(asked)).toEqual(new Set(['/api/revisions']));
});

test('a new search does not wait for the old one', async ({ open, page }) => {
  await open('#/chats');
  await page.route(
    '**/api/chats/browse',
    (route) => route.request().postDataJSON().text === 'slow' || route.fallback(),
  );
  const searchFor = async (text: string) => {
    const sent = page.waitForRequest((request) => request.postData()?.includes(`"${text}"`) === true);
    await page.getByRole('searchbox').fill(text);
    return sent;
  };

  const slow = await searchFor('slow');
  await searchFor('quick');
  await expect.poll(() => slow.failure()?.errorText).toContain('ABORTED');
});

test('the keyboard reaches each screen and the theme, which is remembered', async ({ open, page }) => {
  await open();
  await page.getByRole('button', { name: 'Skip to content' }).focus();
  for (const screen of ['Servers', 'Tools', 'Activity', 'Runs', 'Chats', 'Access']) {
    await page.keyboard.press('Tab');
    await page.keyboard.press('Enter');
    await expect(page.getByRole('heading', { level: 1 })).toContainText(screen);
  }

  await page.keyboard.press('Tab');
  await page.keyboard.press('Enter');
  await page.goBack();
  await expect(page.getByRole('heading', { level: 1 })).toContainText('Chats');
  await expect(page.getByRole('button', { name: 'Use the light theme' })).toBeFocused();
  await page.reload();
  await expect(page.locator('html')).toHaveCSS('background-color', 'rgb(14, 15, 18)');
  await page.getByRole('button', { name: 'Use the light theme' }).click();
  await expect(page.locator('html')).toHaveCSS('background-color', 'rgb(251, 251, 252)');
});
