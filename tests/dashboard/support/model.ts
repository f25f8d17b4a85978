// A scripted model, behind the Chat Completions API.

import { json } from 'node:stream/consumers';
import type { World } from './world';

export interface Answer {
  say?: string;
  think?: string;
  call?: [tool: string, input: object];
  /** An HTTP status to fail with. */
  fail?: number;
}

export interface ModelRequest {
  model: string;
  messages: { role: string; content: unknown }[];
}

/**
 * Makes it the world's default model. Each answer uses 1,200 input and 80 output tokens.
 * A function can hold an answer back, or choose one by the request. Once a list is used up, it says "Done."
 */
export async function startModel(
  world: World,
  script: Answer[] | ((request: ModelRequest) => Answer | Promise<Answer>),
  profile: object = {},
): Promise<string> {
  let answered = 0;
  const url = await world.serve(async (request, response) => {
    const body = (await json(request)) as ModelRequest;
    const id = answered++;
    const answer = Array.isArray(script) ? (script[id] ?? { say: 'Done.' }) : await script(body);

    if (answer.fail) {
      response.writeHead(answer.fail).end(JSON.stringify({ error: { message: answer.say ?? 'refused' } }));
    } else {
      response.writeHead(200, { 'content-type': 'text/event-stream' }).end(streamOf(answer, `call-${id}`));
    }
  });

  const test = { provider: 'openai', model: 'scripted', base_url: url, api_key: 'planted-model-key', ...profile };
  world.write('home/profiles.json', { default: 'test', profiles: { test } });
  return url;
}

function streamOf({ say, think, call }: Answer, id: string): string {
  const calls = call && [{ index: 0, id, function: { name: call[0], arguments: JSON.stringify(call[1]) } }];
  const events = [
    { choices: [{ index: 0, delta: { reasoning_content: think, content: say, tool_calls: calls } }] },
    { choices: [{ index: 0, delta: {}, finish_reason: call ? 'tool_calls' : 'stop' }] },
    { choices: [], usage: { prompt_tokens: 1200, completion_tokens: 80 } },
  ];
  return [...events.map((event) => JSON.stringify(event)), '[DONE]'].map((data) => `data: ${data}\n\n`).join('');
}
