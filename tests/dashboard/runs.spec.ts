// Runs as graphs, cancelling and resuming them, and jobs.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Page } from '@playwright/test';
import { checkView, expect, fixture, MARKUP, startModel, test } from './support';

const WAIT_FOR_GO = { tool: 'bash', arguments: { command: 'until [ -e go ]; do sleep 0.1; done; echo went' } };

function step(page: Page, title: string) {
  return page.getByRole('group', { name: 'Steps' }).getByTitle(title, { exact: true });
}

test('a run is followed live, cancelled, and resumed with what it needs', async ({ open, page, world }) => {
  world.configure({ mcpServers: { s: fixture() }, permissions: { mode: 'autonomous' } });
  const answers = Promise.withResolvers<void>();
  await startModel(world, async ({ messages }) => {
    if (!messages.some(({ role }) => role === 'tool')) return { say: `Seen ${MARKUP}`, call: ['s__echo', {}] };
    await answers.promise;
    return { say: 'Nothing is urgent.' };
  });
  world.write('work/publish.yaml', {
    name: 'publish',
    steps: [
      { id: 'render', pipe: "echo 'page'" },
      { id: 'upload', dependsOn: ['render'], tool: 's__echo', arguments: { text: MARKUP } },
    ],
  });
  world.write('work/triage.yaml', {
    name: `triage ${MARKUP}`,
    inputs: { key: { secret: true } },
    agents: { reader: { description: 'Reads issues.', tools: ['s'] } },
    steps: [
      { id: 'fetch', tool: 's__echo', onError: 'report' },
      { id: 'report', pipe: "echo 'no issues'" },
      { id: 'summarise', dependsOn: ['fetch'], agent: 'reader', instructions: 'Summarise them.' },
      { id: 'approve', dependsOn: ['fetch'], ...WAIT_FOR_GO },
      { id: 'publish', dependsOn: ['fetch', 'summarise', 'approve'], include: 'publish.yaml' },
    ],
  });
  await open('#/runs');
  await expect(page.getByText('No runs yet')).toBeVisible();
  await checkView(page, 'runs-empty');

  const { id } = await world.json('flow', 'triage.yaml', '--input', 'key=planted-key', '--deny', 'write', '--detach');
  await page.getByRole('link', { name: `triage ${MARKUP}` }).click();
  await expect(step(page, 'publish.upload: Not started')).toBeVisible();
  await step(page, 'fetch: Completed').focus();
  await page.keyboard.press('ArrowDown');
  await page.keyboard.press('End');
  await expect(step(page, 'publish.upload: Not started')).toBeFocused();
  await step(page, 'summarise: Running').press('Enter');

  const panel = page.getByRole('complementary', { name: 'Step' });
  await expect(panel).toContainText(`Seen ${MARKUP}`);
  await expect(panel).toContainText('1,280 (1,200 in, 80 out)');
  await expect(panel.getByRole('link', { name: 's__echo' }).first()).toHaveAttribute('href', '#/tools/s__echo');
  await checkView(page, 'run-live');
  answers.resolve();
  await expect(panel).toContainText('Nothing is urgent.');
  await expect(step(page, 'summarise: Completed')).toBeFocused();

  await page.getByRole('button', { name: 'Cancel run' }).click();
  await page.getByRole('button', { name: 'Stop the run' }).click();
  await expect(step(page, 'approve: Cancelled')).toBeVisible();
  expect((await world.json('runs', id)).status).toBe('cancelled');

  await page.getByRole('button', { name: 'Resume' }).click();
  const dialog = page.getByRole('dialog');
  await expect(dialog).toContainText('It loses --deny write');
  await dialog.getByLabel('The outcome of approve is unknown').selectOption('repeat');
  await dialog.getByLabel('Input key').fill('planted-key');
  await checkView(page, 'run-resume');
  await dialog.getByRole('button', { name: 'Resume' }).click();
  await expect(step(page, 'approve: Running')).toBeVisible();
  await expect(step(page, 'publish: Not started')).toBeVisible();

  await page.reload();
  world.write('work/go', '');
  await expect(step(page, 'publish.upload: Completed')).toBeVisible();
  await panel.getByRole('button', { name: 'Close the step' }).click();
  await expect(page.getByRole('group', { name: 'answer' })).toContainText(MARKUP);
  await expect(page.getByText('key = [secret]')).toBeVisible();
  await expect(page.getByRole('link', { name: 'View calls' })).toHaveAttribute('href', `#/activity?chat=${id}`);
});

test('a long loop, a large output and a long list are shown a part at a time', async ({ open, page, world }) => {
  const sample = readFileSync(join(__dirname, '../samples/version-1/runs/fedcba987654.jsonl'), 'utf8');
  for (let index = 0; index < 60; index++) world.write(`home/runs/old${index}.jsonl`, sample);
  world.write('work/small', 'small');
  const items = Array.from({ length: 120 }, (_, index) => (index === 110 ? 'missing' : 'small'));
  world.write('work/w.yaml', {
    name: 'digest',
    steps: [
      { id: 'large', tool: 's__echo', arguments: { text: `${'words '.repeat(30_000)}the end` } },
      { id: 'each', tool: 'read', arguments: { path: '{{ item }}' }, loop: { forEach: items } },
      { id: 'send', dependsOn: ['large', 'each'], pipe: 'echo 1' },
    ],
  });
  world.configure({ mcpServers: { s: fixture() } });
  await world.run(['flow', 'w.yaml', '--allow', 's']);

  await open('#/runs?offset=100');
  await page.getByRole('button', { name: 'Go to the first page' }).click();
  await expect(page.getByText('1–50 of 61')).toBeVisible();
  await page.getByRole('searchbox').fill('DIG');
  await expect(page.getByRole('row')).toHaveCount(2);
  await page.getByRole('link', { name: 'digest' }).click();
  await page.getByRole('link', { name: 'Show the step' }).click();

  const panel = page.getByRole('complementary', { name: 'Step' });
  await expect(panel.getByRole('heading', { level: 2 })).toHaveText('each[110]');
  await expect(panel.getByRole('alert')).toContainText('missing');
  await checkView(page, 'run-loop');
  await panel.getByRole('button', { name: 'Earlier items' }).click();
  await panel.getByRole('link', { name: 'Item 57: Completed' }).click();
  await page.reload();
  await expect(step(page, 'each[57]: Completed')).toHaveAttribute('aria-current', 'true');

  await step(page, 'large: Completed').click();
  const download = page.waitForEvent('download');
  await panel.getByRole('button', { name: 'Download all' }).click();
  expect(readFileSync(await (await download).path(), 'utf8')).toContain('the end');
  await expect(panel).not.toContainText('the end');

  await page.goto(new URL('#/runs/old7?step=a', page.url()).href);
  await expect(page.getByText('recorded this run without its graph')).toBeVisible();
  await expect(panel).toContainText('stored');
});

test('a job is switched, checked, and run with no page left open', async ({ open, page, world }) => {
  await open('#/runs/jobs');
  await expect(page.getByText('No jobs yet')).toBeVisible();
  world.write('work/report.yaml', { name: 'report', steps: [{ id: 'wait', ...WAIT_FOR_GO }] });
  const job = (allow: string) =>
    `# Kept.\ntrigger: {expression: '0 7 29 2 *', timezone: UTC}\nworkflow: report.yaml\nfolder: ${world.path('work')}\n` +
    `allow: [${allow}]\ndelivery: [{type: file, path: out.md}]\n`;
  world.write('home/jobs/nightly.yaml', job('read'));
  world.write('home/jobs/broken.yaml', { [MARKUP]: 1 });
  await expect(page.getByRole('row', { name: 'broken' })).toContainText(MARKUP);

  const isOn = page.getByRole('switch', { name: 'Run nightly on its schedule' });
  await isOn.click();
  await expect(isOn).not.toBeChecked();
  expect(world.read('home/jobs/nightly.yaml')).toContain('# Kept.\nenabled: false\n');
  await world.ok('jobs', 'enable', 'nightly');
  await expect(isOn).toBeChecked();
  await checkView(page, 'jobs');

  await page.getByRole('link', { name: 'nightly' }).click();
  await page.getByRole('button', { name: 'Check' }).click();
  await expect(page.getByText("bash is not in the job's allow").first()).toBeVisible();
  world.write('home/jobs/nightly.yaml', job('grep'));
  await expect(page.getByText("bash is not in the job's allow")).toHaveCount(0);
  await page.getByRole('button', { name: 'Run now' }).click();
  await expect(step(page, 'wait: Failed')).toBeVisible();
  await expect(page.getByRole('button', { name: 'Resume' })).toHaveCount(0);

  world.write('home/jobs/nightly.yaml', job('bash'));
  await expect.poll(async () => (await world.json('jobs', 'show', 'nightly')).last.status).toBe('failed');
  await page.getByRole('button', { name: 'Run the job again' }).click();
  await expect(step(page, 'wait: Running')).toBeVisible();
  const address = new URL('#/runs/jobs/nightly', page.url()).href;
  await page.goto('about:blank');
  world.write('work/go', '');

  await page.goto(address);
  await expect(page.getByText('Delivered')).toBeVisible();
  expect(world.read('work/out.md')).toContain('went');
  await expect(page.getByRole('table', { name: 'Runs' }).getByRole('row')).toHaveText([/Run/, /Completed/, /Failed/]);
  await checkView(page, 'job');
  await page.getByRole('link', { name: 'Its steps and output' }).click();
  await expect(step(page, 'wait: Completed')).toBeVisible();
  await expect(page.getByText('Delivered')).toBeVisible();

  world.write('home/jobs/nightly.yaml', job('bash').replace('out.md', 'go/out.md'));
  await world.run(['jobs', 'run', 'nightly']);
  world.write('home/jobs/nightly.yaml', job('bash'));
  await world.ok('jobs', 'run', 'nightly');
  await page.goto(address);
  await page.getByRole('row', { name: 'Delivery problem' }).getByRole('link').click();
  await expect(page.getByText('It completed, but')).toContainText('go/out.md');
});
