// What each test gets: a world, and a page that must log no error.

import { join } from 'node:path';
import AxeBuilder from '@axe-core/playwright';
import { test as base, expect, type Locator, type Page } from '@playwright/test';
import { World } from './world';

export { startModel } from './model';
export { fixture, installed, World } from './world';
export { expect };

/** Drawn as markup, it would break the content security policy, which fails the test. */
export const MARKUP = '<img src=x onerror=alert(1)><b>bold</b>';

const PAGE_FILES = join(__dirname, '../../../gateway/serve/src/dashboard/page');
const NARROW = { width: 390, height: 800 };

interface Fixtures {
  world: World;
  /** Runs `clotho ui`, logs the page in, and goes to an address such as `#/tools`. */
  open: (address?: string) => Promise<void>;
}

export const test = base.extend<Fixtures>({
  // biome-ignore lint/correctness/noEmptyPattern: Playwright reads a fixture's needs from this pattern.
  world: async ({}, use) => {
    const world = new World();
    await use(world);
    await world.close();
  },

  open: async ({ context, page, world }, use) => {
    const problems: string[] = [];
    context.on('weberror', (error) => problems.push(String(error.error().stack)));
    context.on('console', (message) => {
      const isOwn = !message.page()?.url().includes('/interaction/');
      const isRefusedRequest =
        message.text().startsWith('Failed to load') && !/\.(js|css|svg)$/.test(message.location().url);
      if (message.type() === 'error' && isOwn && !isRefusedRequest) problems.push(message.text());
    });
    // For trying an edit to the page without building.
    if (process.env.DASHBOARD_FROM_DISK) {
      await context.route(/127\.0\.0\.1:\d+\/[\w/-]+\.(js|css)$/, (route) =>
        route.fulfill({ path: join(PAGE_FILES, new URL(route.request().url()).pathname) }),
      );
    }

    await use(async (address = '#/servers') => {
      const { url } = await world.json('ui', '--no-browser');
      await page.goto(url);
      await expect(page.getByRole('navigation', { name: 'Screens' })).toBeVisible();
      await page.goto(new URL(address, url).href);
    });
    expect(problems).toEqual([]);
  },
});

export function field(page: Page, name: string): Locator {
  return page.getByLabel(name, { exact: true });
}

export function press(within: Page | Locator, name: string): Promise<void> {
  return within.getByRole('button', { name, exact: true }).click();
}

/**
 * Checks what is shown with axe-core in both themes, and that it fits a narrow window.
 * With `SCREENSHOTS=FOLDER`, it also saves a picture of each.
 */
export async function checkView(page: Page, name: string): Promise<void> {
  await expect(page.getByText('Loading…')).toHaveCount(0);
  const viewport = page.viewportSize() ?? NARROW;

  await expectNothingSerious(new AxeBuilder({ page }));
  await save(page, `${name}-light`);

  await page.emulateMedia({ colorScheme: 'dark' });
  await expectNothingSerious(new AxeBuilder({ page }).withRules('color-contrast'));
  await save(page, `${name}-dark`);
  await page.emulateMedia({ colorScheme: 'light' });

  await page.setViewportSize(NARROW);
  await expect.poll(() => page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(NARROW.width);
  await save(page, `${name}-narrow`);
  await page.setViewportSize(viewport);
}

async function expectNothingSerious(axe: AxeBuilder): Promise<void> {
  // The page has no frames, which is all that the other mode is for.
  const { violations } = await axe.setLegacyMode().analyze();
  const serious = violations.filter(({ impact }) => impact === 'serious' || impact === 'critical');
  expect(serious.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`))).toEqual(
    [],
  );
}

async function save(page: Page, name: string): Promise<void> {
  const folder = process.env.SCREENSHOTS;
  const viewport = page.viewportSize();
  if (!folder || !viewport) return;

  // `fullPage` would draw the sidebar wherever the page has been scrolled to.
  const height = await page.evaluate(() => document.documentElement.scrollHeight);
  await page.setViewportSize({ ...viewport, height });
  await page.screenshot({ path: join(folder, `${name}.png`) });
  await page.setViewportSize(viewport);
}
