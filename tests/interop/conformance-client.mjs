#!/usr/bin/env node
// Lets the conformance suite drive the real daemon as its client: the login is `clotho mcp auth`,
// and the calls go through `clotho acp`. Nothing here speaks MCP or OAuth.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { createInterface } from 'node:readline';

const { CLOTHO, MCP_CONFORMANCE_SCENARIO: scenario, MCP_CONFORMANCE_CONTEXT } = process.env;
const context = JSON.parse(MCP_CONFORMANCE_CONTEXT ?? '{}');
const home = mkdtempSync(`${tmpdir()}/conformance-`);
process.env.CLOTHO_HOME = home;

const auth = {
  type: 'oauth',
  client_id: context.client_id,
  client_secret: context.client_secret,
  private_key: context.private_key_pem,
  signing_algorithm: context.signing_algorithm,
  client_metadata_url: 'https://conformance-test.local/client-metadata.json',
  flow: scenario.includes('client-credentials') ? 'client_credentials' : 'code',
};
// Only a server with a folder is offered roots, and one scenario looks for every capability.
const server = { url: process.argv.at(-1), auth, scope: 'project' };
writeFileSync(`${home}/config.json`, JSON.stringify({ mcpServers: { s: server } }));

const bridge = spawn(CLOTHO, ['acp'], { stdio: ['pipe', 'pipe', 'inherit'] });
const send = (/** @type {object} */ message) => bridge.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
const waiting = [];
createInterface(bridge.stdout).on('line', (line) => {
  const { id, method, params, result, error } = JSON.parse(line);
  if (!method) return waiting[id]({ ...result, error });
  // The person accepts each default, and says yes where there is none.
  const fields = Object.entries(params.requestedSchema?.properties ?? {});
  const content = Object.fromEntries(fields.map(([name, field]) => [name, field.default ?? true]));
  if (method === 'elicitation/create') send({ id, result: { action: 'accept', content } });
});

/** @type {(method: string, params: object) => Promise<any>} */
const request = (method, params) => new Promise((resolve) => send({ id: waiting.push(resolve) - 1, method, params }));

/** @type {() => Promise<boolean>} */
async function logIn() {
  const login = spawn(CLOTHO, ['mcp', 'auth', 's', '--no-browser'], { stdio: ['ignore', 'ignore', 'pipe'] });
  createInterface(login.stderr).on('line', (line) => {
    console.error(line);
    if (/^ {2}http/.test(line)) fetch(line.trim()).catch(() => login.kill());
  });
  return (await once(login, 'close'))[0] === 0;
}

/** Returns whether a call asked for a login. @type {() => Promise<boolean>} */
async function callEverything() {
  const { tools, missing } = await request('_clotho/tools', { wait: true });
  const samples = { string: 'x', number: 5, integer: 5, boolean: true, object: {}, array: [] };
  const sampled = tools
    .filter((tool) => tool.server)
    .map(({ tool, inputSchema: { required = [], properties } }) => ({
      name: tool,
      arguments: Object.fromEntries(required.map((name) => [name, samples[properties[name].type]])),
    }));
  const problems = [...missing];
  for (const call of context.toolCalls ?? sampled) {
    const reply = await request('_clotho/call', { tool: `s.${call.name}`, arguments: { json: JSON.stringify(call.arguments) } });
    problems.push(reply.error?.message ?? '');
  }
  for (const { uri } of (await request('_clotho/offers', { wait: true })).resources.slice(0, 1)) {
    await request('_clotho/resource', { server: 's', uri });
  }
  console.error(problems.join('\n'));
  return problems.some((problem) => problem.includes('clotho mcp auth'));
}

try {
  await request('initialize', { protocolVersion: 1, clientCapabilities: { elicitation: { form: {} } } });
  // A person gives up after a few logins.
  for (let logins = 0; (await callEverything()) && logins < 3; logins++) await logIn();
} finally {
  bridge.kill();
  execFileSync(CLOTHO, ['stop']);
  rmSync(home, { recursive: true });
}
