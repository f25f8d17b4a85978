// The Activity screen: following, filtering and opening calls, and their charts.

import { appendFileSync, renameSync } from 'node:fs';
import type { Page } from '@playwright/test';
import { checkView, expect, fixture, installed, MARKUP, startModel, test } from './support';

const NOON = Date.parse('2026-06-01T12:00:00Z');

test.use({ timezoneId: 'UTC' });

function rows(page: Page, table = 'Calls') {
  return page.getByRole('table', { name: table, exact: true }).locator('tbody tr');
}

function figure(page: Page, label: string) {
  return page.locator(`dt:text-is("${label}") + dd`);
}

/** One call a second from noon. `slow` gets every fourth, and fails one in ten of them. */
function lines(first: number, end: number): string {
  let text = '';
  for (let index = first; index < end; index++) {
    const server = index % 4 === 0 ? 'slow' : MARKUP;
    const record = {
      time: new Date(NOON + index * 1000).toISOString(),
      caller: index % 2 === 0 ? 'mcp editor' : 'http script',
      tool: `tool${index}`,
      server,
      duration_ms: server === 'slow' ? 2000 : 10,
      outcome: index % 40 === 0 ? 'error' : 'ok',
    };
    text += `${JSON.stringify(record)}\n`;
  }
  return text;
}

test('calls show as they are made, and can be paused, filtered and opened', async ({ open, page, world }) => {
  const config = {
    mcpServers: { s: fixture(), everything: { command: installed('node_modules/.bin/mcp-server-everything') } },
    permissions: { tool_overrides: { s__crash: 'deny' } },
  };
  world.configure(config);
  await open('#/activity');
  await expect(page.getByText('No calls yet')).toBeVisible();
  await checkView(page, 'activity-empty');

  await world.ok('call', 'everything__echo', 'message=first');
  await expect(rows(page)).toHaveText([/OK.*everything__echo.*clotho call/]);
  await page.getByRole('button', { name: 'Pause' }).click();
  await world.run(['call', 's__crash']);
  await world.run(['call', MARKUP]);
  await page.reload();
  await expect(page.getByText('Paused, 2 newer calls')).toBeVisible();
  await expect(rows(page)).toHaveCount(1);
  await page.getByRole('button', { name: 'Resume' }).click();
  await expect(rows(page)).toContainText([MARKUP, 'override s__crash', 'everything__echo']);

  await page.getByRole('link', { name: 'everything__echo' }).click();
  const call = page.getByRole('complementary', { name: 'Call' });
  await expect(call).toContainText(`add this to ${world.path('home/config.json')}`);
  await checkView(page, 'activity-call');
  world.configure({ ...config, call_log: { payloads: true } });
  await expect(call).toContainText('this one is from before');

  await startModel(world, [{ call: ['everything__echo', { message: MARKUP }] }]);
  await world.ok('--allow', 'everything', '-p', 'Echo it');
  await page.reload();
  await expect(call.getByRole('link', { name: 'everything', exact: true })).toHaveAttribute(
    'href',
    '#/servers/everything',
  );
  await expect(rows(page)).toHaveCount(4);
  await page.keyboard.press('Escape');
  await expect(rows(page).last().getByRole('link')).toBeFocused();
  await world.run(['call', 's__echo', '-'], '{"id": 12345678901234567890123}');
  await expect(page.getByText('Paused for the keyboard, 1 newer call')).toBeVisible();
  await page.getByRole('searchbox').focus();
  await page.getByRole('link', { name: 's__echo' }).click();
  await expect(call.getByRole('group', { name: 'Arguments' })).toContainText('"id": 12345678901234567890123');
  await call.getByRole('button', { name: 'Close' }).click();

  await page.getByLabel('Client').selectOption('clotho chat');
  await expect(rows(page)).toHaveCount(1);
  await rows(page).click();
  await expect(call.getByRole('group', { name: 'Arguments' })).toContainText(MARKUP);
  await expect(call).toContainText(`Echo: ${MARKUP}`);
  const [{ chat }] = await world.json('calls', '--client', 'clotho chat');
  await expect(call.getByRole('link', { name: chat, exact: true })).toHaveAttribute('href', `#/chats/${chat}`);
  await checkView(page, 'activity-payloads');

  for (const [filter, tools] of [
    [`chat=${chat.slice(0, 6)}`, ['everything__echo']],
    ['server=s&outcome=denied', ['s__crash']],
    ['tool=everything__echo&since=1h', ['everything__echo', 'everything__echo']],
    ['outcome=failed', [MARKUP]],
  ] as const) {
    await page.goto(new URL(`#/activity?${filter}`, page.url()).href);
    await expect(rows(page).getByRole('link')).toHaveText([...tools]);
  }
  await page.getByRole('searchbox').fill('Cras');
  await expect(page.getByText('No call matches')).toBeVisible();
  await page.getByLabel('Outcome').selectOption('All outcomes');
  await expect(rows(page).getByRole('link')).toHaveText(['s__crash']);

  await page.goto(new URL('#/activity?since=yesterday&call=1-0', page.url()).href);
  await expect(page.getByRole('alert')).toContainText(['such as 30m', 'no longer in the log']);
});

test('100,000 calls are paged and charted, also across a rotation', async ({ open, page, world }) => {
  const log = world.path('home/calls.jsonl');
  for (const [age, suffix] of ['.3', '.2', '.1', ''].entries()) {
    world.write(`home/calls.jsonl${suffix}`, lines(age * 25_000, (age + 1) * 25_000));
  }
  await open('#/activity');
  await expect(figure(page, 'Calls')).toHaveText('100,000');
  await expect(figure(page, 'Failed')).toHaveText('2,500 2.5%');
  await expect(figure(page, 'Latency, p50')).toHaveText('10 ms');
  await expect(figure(page, 'Latency, p95')).toHaveText('2 s');
  await expect(page.getByText('The log goes back only to Jun 1, 2026, 12:00:00')).toBeVisible();

  await page.getByRole('button', { name: 'Older' }).click();
  await expect(rows(page).first()).toContainText('tool99949');
  for (const [from, to] of [
    ['.2', '.3'],
    ['.1', '.2'],
    ['', '.1'],
  ])
    renameSync(log + from, log + to);
  appendFileSync(log, lines(100_000, 100_010));
  await expect(page.getByText('61–110 of 75,010')).toBeVisible();
  await expect(rows(page).first()).toContainText('tool99949');

  await page.goto(new URL('#/activity/charts?since=2026-06-02T12:00:00Z&until=2026-06-02T13:00:00Z', page.url()).href);
  await expect(figure(page, 'Calls')).toHaveText('3,600');
  await expect(page.getByText('The log goes back')).toHaveCount(0);
  await page.getByRole('button', { name: 'By client' }).click();
  await expect(rows(page, 'Clients')).toContainText(['http script1,8000', 'mcp editor1,80090 5%']);
  await page.getByRole('button', { name: 'By server' }).click();
  await page.getByRole('button', { name: 'Slowest' }).click();
  await page.reload();
  await expect(rows(page, 'Servers')).toContainText(['slow90090 10%', `${MARKUP}2,700`]);

  const latency = page.getByRole('figure', { name: 'Latency over time' });
  await latency.getByRole('slider').hover({ position: { x: 1, y: 20 } });
  await expect(latency.locator('.chart-tooltip')).toContainText(`12:00 – 12:01${MARKUP}10 msslow2 s`);
  await checkView(page, 'activity-charts');
  await latency.getByRole('button', { name: 'Show table' }).click();
  await expect(rows(page, 'Latency over time')).toHaveCount(60);

  const calls = page.getByRole('slider', { name: 'Calls over time' });
  await calls.press('Home');
  await calls.press('ArrowRight');
  await expect(calls).toHaveAttribute('aria-valuetext', `Jun 2, 12:01 – 12:02: ${MARKUP} 45, slow 15`);
  await calls.press('Enter');
  await expect(page.getByText('1–50 of 60')).toBeVisible();
  await expect(rows(page).first()).toContainText('tool86519');
  await expect(page.getByRole('button', { name: 'Pause' })).toHaveCount(0);

  await page.goto(new URL(`#/activity?from=${NOON}-0`, page.url()).href);
  await page.getByRole('button', { name: 'Show the latest' }).click();
  await expect(rows(page).first()).toContainText('tool100009');
});
