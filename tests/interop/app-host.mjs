#!/usr/bin/env node
// Usage: app-host.mjs INSPECTOR_URL SCREENSHOT
// Opens the system monitor's app in the Inspector, in headless Chromium, and prints what it shows once it has polled.
import { execFileSync } from 'node:child_process';
import { chromium } from 'playwright-core';

const [url, screenshot] = process.argv.slice(2);
const executablePath = execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim();
const browser = await chromium.launch({ executablePath, args: ['--disable-background-networking'] });
const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
page.setDefaultTimeout(90_000);
await page.route((address) => !['127.0.0.1', 'localhost'].includes(address.hostname), (route) => route.abort());
try {
  await page.goto(url);
  // The Inspector puts an app in a frame inside its sandbox's frame.
  const app = page.frameLocator('iframe').frameLocator('iframe');
  await app.locator('#memory-percent', { hasText: /\d%/ }).waitFor();
  console.log(await app.locator('main').innerText());
} finally {
  await page.screenshot({ path: screenshot });
  await browser.close();
}
