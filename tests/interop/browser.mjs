#!/usr/bin/env node
// Usage: browser.mjs URL allow|refuse SCREENSHOT
// Goes through oidc-provider's forms in headless Chromium, and prints the page that it ends on.
import { execFileSync } from 'node:child_process';
import { chromium } from 'playwright-core';

const [url, choice, screenshot] = process.argv.slice(2);
const executablePath = execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim();
const browser = await chromium.launch({ executablePath, args: ['--disable-background-networking'] });
const page = await browser.newPage({ viewport: { width: 900, height: 500 } });
await page.route((address) => address.hostname !== '127.0.0.1', (route) => route.abort());
await page.goto(url);
if (choice === 'allow') {
  await page.fill('[name=login]', 'tester');
  await page.fill('[name=password]', 'anything');
  await page.click('text=Sign-in >> nth=-1');
  await page.click('text=Continue');
} else {
  await page.click('text=Cancel');
}
await page.waitForURL(/callback/);
await page.screenshot({ path: screenshot });
console.log(await page.innerText('body'));
await browser.close();
