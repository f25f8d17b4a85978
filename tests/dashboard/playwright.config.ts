import { execFileSync } from 'node:child_process';
import { defineConfig } from '@playwright/test';

const chromium = execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim();
/** The issuer's forms would load a font from elsewhere. */
const ONLY_LOOPBACK = '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1';

export default defineConfig({
  projects: [
    { name: 'tests', testMatch: '*.spec.ts' },
    { name: 'benchmark', testMatch: '*.bench.ts' },
  ],
  outputDir: '../../target/dashboard-results',
  reporter: 'list',
  forbidOnly: true,
  workers: 1,
  timeout: 240_000,
  expect: { timeout: 30_000 },
  use: {
    viewport: { width: 1280, height: 800 },
    locale: 'en-US',
    actionTimeout: 30_000,
    screenshot: 'only-on-failure',
    launchOptions: { executablePath: chromium, args: ['--disable-background-networking', ONLY_LOOPBACK] },
  },
});
