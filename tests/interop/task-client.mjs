#!/usr/bin/env node
// Usage: task-client.mjs CLOTHO TOOL ARGUMENTS
// Calls one tool with each official TypeScript client, with and without tasks, and prints a line for each.
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { createTaskSessionFromClient, resultFromTaskOutcome } from '@modelcontextprotocol/ext-tasks/client';
import { Client as OldClient } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport as OldTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js';

const [command, name, text] = process.argv.slice(2);
const call = { name, arguments: JSON.parse(text) };
const server = { command, args: ['mcp', 'serve'], env: process.env };
const clientInfo = { name: 'sdk', version: '1' };
const capabilities = { elicitation: { form: {} } };
const answer = async () => ({ action: 'accept', content: { interpretation: 'snake', name: 'snake' } });

function print(label, kind, result) {
  console.log(label, kind, !result.isError && result.content[0].text.includes('snake') ? 'answered' : JSON.stringify(result));
}

async function withOldSdk() {
  const client = new OldClient(clientInfo, { capabilities });
  client.setRequestHandler(ElicitRequestSchema, answer);
  await client.connect(new OldTransport(server));
  await client.listTools();
  const plain = client.callTool(call);

  let kind = 'plain';
  for await (const message of client.experimental.tasks.callToolStream(call, undefined, { task: {} })) {
    if (message.type === 'error') throw message.error;
    if (message.type === 'taskCreated') kind = 'task';
    if (message.type === 'result') print('v1', kind, message.result);
  }
  print('v1', 'plain', await plain);
  await client.close();
}

// The extension's package leaves the sending of its stateless requests to its host.
function rawDispatchOver(transport) {
  const waiting = new Map();
  const toClient = transport.onmessage;
  transport.onmessage = (message) => (waiting.get(message.id) ?? toClient)(message);
  return (request) =>
    new Promise((resolve) => {
      const id = `raw-${waiting.size}`;
      waiting.set(id, ({ result, error }) => resolve(error ? { kind: 'error', error } : { kind: 'result', result }));
      transport.send({ jsonrpc: '2.0', id, ...request });
    });
}

async function withSdk(mode, hasTasks) {
  const client = new Client(clientInfo, { capabilities, versionNegotiation: { mode } });
  client.setRequestHandler('elicitation/create', answer);
  const transport = new StdioClientTransport(server);
  await client.connect(transport);
  await client.listTools();
  const protocolVersion = client.getNegotiatedProtocolVersion();

  if (hasTasks) {
    const session = createTaskSessionFromClient(client, {
      endpointId: 'clotho',
      onInputRequest: answer,
      rawDispatch: rawDispatchOver(transport),
      v2RequestFraming: { protocolVersion, clientInfo, clientCapabilities: capabilities },
    });
    const execution = await session.callTool(name, call.arguments);
    print(protocolVersion, execution.kind, resultFromTaskOutcome((await execution.settle()).outcome));
    await session.close();
  } else {
    print(protocolVersion, 'plain', await client.callTool(call));
  }
  await client.close();
}

await Promise.all([withOldSdk(), withSdk('legacy', false), withSdk('auto', false), withSdk('auto', true)]);
