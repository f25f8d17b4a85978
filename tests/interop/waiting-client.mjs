#!/usr/bin/env node
// Usage: waiting-client.mjs auto|legacy TOOL ARGUMENTS COMMAND...
// Follows a handle as a model would, with the official TypeScript client and its default limit of 60 s for a request.
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';

const [mode, name, text, command, ...args] = process.argv.slice(2);
const client = new Client({ name: 'sdk', version: '1' }, { capabilities: { elicitation: {} }, versionNegotiation: { mode } });
client.setRequestHandler('elicitation/create', async () => ({ action: 'accept', content: { age: 77 } }));
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
await client.listTools();

let result = await client.callTool({ name, arguments: JSON.parse(text) });
let waits = 0;
for (;;) {
  const handle = result.content[0].text.match(/wait_for_result.* with (\{.*?\})/);
  if (!handle) break;
  result = await client.callTool({ name: 'wait_for_result', arguments: JSON.parse(handle[1]) });
  waits += 1;
}
console.log(JSON.stringify({ waits, result }));
await client.close();
