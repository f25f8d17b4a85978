// Finding, reading and deleting chats, and what they spent.

import { checkView, expect, MARKUP, startModel, test, type World } from './support';
import type { Answer } from './support/model';

const ANSWER = [
  `## Forecast\nIt will **rain**, says \`notes.txt\`. ${MARKUP}`,
  '![chart](http://127.0.0.1:9/a.png) [more](javascript:alert(1))',
  '```sh\necho "<b>umbrella</b>"\n```',
  '| Day | Rain |\n|---|---|\n| Monday | 4 mm |',
].join('\n\n');

function writeLines(world: World, path: string, lines: object[]): void {
  world.write(path, lines.map((line) => `${JSON.stringify(line)}\n`).join(''));
}

test('a chat is followed while it goes on in a terminal, found, resumed and deleted', async ({ open, page, world }) => {
  world.write('work/notes.txt', `Pack the umbrella. ${MARKUP}`);
  let finish = (_: Answer) => {};
  const lastAnswer = new Promise<Answer>((resolve) => {
    finish = resolve;
  });
  const answers: (Answer | Promise<Answer>)[] = [
    { think: `The notes may say. ${MARKUP}`, call: ['read', { path: 'notes.txt' }] },
    { call: [MARKUP, { [MARKUP]: 1 }] },
    lastAnswer,
  ];
  await startModel(world, () => answers.shift() ?? { say: 'Resumed.' });
  await open('#/chats');
  await expect(page.getByText('No chats yet')).toBeVisible();
  await checkView(page, 'chats-empty');

  const turn = world.ok('-p', `Will it rain? ${MARKUP}`);
  await page.getByRole('link', { name: `Will it rain? ${MARKUP}` }).click();
  const messages = page.getByRole('region', { name: 'Messages' });
  await expect(messages.getByRole('button', { name: 'Failed' })).toBeVisible();
  await page.getByRole('button', { name: 'Delete' }).click();
  await page.getByRole('button', { name: 'Delete chat' }).click();
  await expect(page.getByRole('dialog')).toContainText('in the middle of a turn');
  await page.keyboard.press('Escape');

  // Both within one frame, before the page is drawn again.
  await messages.getByRole('button', { name: /^Thinking|Failed$/ }).evaluateAll((folds: HTMLElement[]) => {
    for (const fold of folds) fold.click();
  });
  await messages.getByRole('button', { name: /^read/ }).press('Enter');
  finish({ say: ANSWER });
  await turn;
  await expect(messages.getByRole('heading', { name: 'Forecast' })).toBeVisible();
  await expect(messages.getByRole('button', { name: /^read/ })).toBeFocused();

  await page.reload();
  await expect(messages.getByText(`Pack the umbrella. ${MARKUP}`)).toBeVisible();
  await expect(messages.getByRole('paragraph').filter({ hasText: `The notes may say. ${MARKUP}` })).toBeVisible();
  await expect(messages.getByText('echo "<b>umbrella</b>"', { exact: true })).toBeVisible();
  await expect(messages.getByRole('cell', { name: '4 mm' })).toBeVisible();
  await expect(messages.locator('a, img, b')).toHaveCount(0);
  await checkView(page, 'chat');

  const [{ id }] = await world.json('chats');
  await expect(page.getByRole('link', { name: 'View calls' })).toHaveAttribute('href', `#/activity?chat=${id}`);
  await expect(page.getByRole('group', { name: 'resumes' })).toHaveText(
    `cd ${world.path('work')} && clotho --chat ${id}`,
  );
  await world.ok('--chat', id, '-p', 'Go on');
  await expect(messages.getByText('Resumed.')).toBeVisible();

  await world.ok('-p', 'Another');
  await page.goto(page.url().replace(/#.*/, '#/chats?q=THE+UMBRELLA'));
  await expect(page.getByRole('row')).toHaveCount(2);
  await checkView(page, 'chats-search');
  await page.getByRole('row', { name: 'Pack the umbrella' }).click();
  await expect(messages.locator('mark')).toHaveText('the umbrella');

  await page.getByRole('button', { name: 'Delete' }).click();
  await page.getByRole('button', { name: 'Delete chat' }).click();
  await expect(page.getByText('No chat has that text')).toBeVisible();
  expect(await world.json('chats')).toMatchObject([{ title: 'Another' }]);
});

test('a long chat is read in parts and followed at its end, and a damaged one is named', async ({
  open,
  page,
  world,
}) => {
  const entry = (index: number) => ({ role: 'user', parts: [{ type: 'text', text: `Message ${index}.` }] });
  const entries = Array.from({ length: 5000 }, (_, index) => entry(index));
  const write = () =>
    writeLines(world, 'home/chats/long.jsonl', [{ version: 1, title: 'Long', folder: '/' }, ...entries]);
  write();
  world.write('home/chats/damaged.jsonl', 'not a chat');

  await open('#/chats/long');
  await expect(page.getByText('Message 4999.')).toBeInViewport();
  await expect(page.getByRole('article')).toHaveCount(200);
  entries.push(...[5000, 5001, 5002].map(entry));
  write();
  await expect(page.getByText('Message 5002.')).toBeInViewport();

  await page.getByText('Message 4900.').scrollIntoViewIfNeeded();
  entries.push(...Array.from({ length: 20 }, (_, index) => entry(5003 + index)));
  write();
  await expect(page.getByText('Message 5022.')).toBeAttached();
  await expect(page.getByText('Message 4900.')).toBeInViewport();

  await page.getByRole('link', { name: 'Earlier messages' }).click();
  await expect(page.getByText('Message 4822.')).toBeInViewport();
  await page.getByRole('link', { name: 'First' }).click();
  await expect(page.getByText('Message 0.')).toBeInViewport();
  await page.getByRole('link', { name: 'Later messages' }).click();
  await expect(page.getByText('Message 200.')).toBeInViewport();

  await page.getByRole('main').getByRole('link', { name: 'Chats' }).click();
  await page.getByRole('searchbox').fill('message 2500.');
  await page.getByRole('row', { name: 'Message 2500.' }).click();
  await expect(page.getByRole('article').locator('mark')).toBeInViewport();

  await page.getByRole('navigation', { name: 'Screens' }).getByRole('link', { name: 'Chats' }).click();
  await page.getByRole('row', { name: 'Unreadable' }).click();
  await expect(page.getByRole('alert')).toContainText('the file is damaged');
  await expect(page.getByRole('button', { name: 'Delete' })).toBeVisible();
  await world.ok('chats', 'delete', 'damaged');
  await expect(page.getByRole('alert')).toContainText('there is no chat damaged');
});

test.describe(() => {
  test.use({ timezoneId: 'Asia/Tokyo' });

  test("usage is added up by the browser's days, and a missing price is never zero", async ({ open, page, world }) => {
    await startModel(world, []);
    await open('#/chats/usage');
    await expect(page.getByText('No usage in this period')).toBeVisible();
    await checkView(page, 'usage-empty');

    await world.ok('-p', MARKUP);
    const models = page.getByRole('table', { name: 'By model' });
    await expect(models.getByRole('row', { name: 'openai/scripted 1,200 0 80 1,280 No price' })).toBeVisible();
    await expect(page.getByText('Tokens were spent without a price')).toContainText(world.path('home/profiles.json'));
    await expect(page.getByRole('main')).not.toContainText('$');
    await expect(page.getByRole('table', { name: 'By chat' }).getByRole('link')).toHaveText(MARKUP);

    await startModel(world, [], { price: { input: 1000, output: 0 } });
    await world.ok('-p', 'Priced');
    await expect(models.getByRole('row', { name: '2,560 $1.20+' })).toBeVisible();
    await expect(page.getByText('Plus 1,280 tokens without a price')).toBeVisible();

    // In Tokyo, that is the next morning.
    const evening = new Date(Date.now() - 10 * 86_400_000);
    evening.setUTCHours(20);
    const usage = { input: 5000, output: 0, cached: 0, cost: 2 };
    const line = {
      version: 1,
      time: evening,
      turn: evening,
      job: 'nightly',
      model: MARKUP,
      usage,
      totals: { [MARKUP]: usage },
    };
    writeLines(world, 'home/usage/run-1.jsonl', [line]);
    await page.getByRole('button', { name: 'Job', exact: true }).click();
    await expect(page.getByRole('link', { name: 'nightly' })).toHaveAttribute('href', '#/runs/jobs/nightly');
    await checkView(page, 'usage');

    await page.getByRole('button', { name: 'Day', exact: true }).click();
    const day = evening.toLocaleDateString('en-US', { dateStyle: 'medium', timeZone: 'Asia/Tokyo' });
    await expect(page.getByRole('row', { name: day })).toContainText('$2.00');
    await page.getByRole('button', { name: '7 days' }).click();
    await page.reload();
    await expect(page.getByRole('table', { name: 'By day' })).not.toContainText(day);
  });
});
