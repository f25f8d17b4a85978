// Logging in, moving about, and a daemon that goes away.

import { pathToFileURL } from 'node:url';
import { checkView, expect, test } from './support';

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

  await world.ok('stop');
  await expect(page.getByRole('alert')).toContainText('The daemon is not answering');
  await checkView(page, 'offline');
  await world.ok('restart');
  await expect(page.getByRole('alert')).toHaveCount(0);
  await expect(page.getByText(/^Daemon \d/)).toBeVisible();

  await world.ok('ui', '--stop');
  await expect(page.getByRole('alert')).toContainText('The daemon is not answering');
  await world.ok('ui', '--no-browser');
  await expect(page.getByText('This page is not logged in')).toBeVisible();
  await checkView(page, 'logged-out');
  await open('#/nowhere');
  await expect(page.getByText('There is no such view')).toBeVisible();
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
  await page.reload();
  await expect(page.locator('html')).toHaveCSS('background-color', 'rgb(14, 15, 18)');
  await page.getByRole('button', { name: 'Use the light theme' }).click();
  await expect(page.locator('html')).toHaveCSS('background-color', 'rgb(251, 251, 252)');
});
