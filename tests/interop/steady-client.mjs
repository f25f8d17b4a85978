#!/usr/bin/env node
// Usage: steady-client.mjs auto|legacy URL TOKEN
// Calls with the official TypeScript client until its input ends, and fails on the first wrong reply.
import assert from 'node:assert';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';

const [mode, url, token] = process.argv.slice(2);
const client = new Client({ name: 'steady', version: '1' }, { versionNegotiation: { mode } });
const requestInit = { headers: { Authorization: `Bearer ${token}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
process.stdin.resume();

let count = 0;
async function keepCalling() {
  while (!process.stdin.readableEnded && count < 100_000) {
    const message = `call ${++count}`;
    if (count % 100 === 0) console.log(client.getNegotiatedProtocolVersion(), message);
    const { content } = await client.callTool({ name: 'everything__echo', arguments: { message } });
    assert.equal(content[0].text, `Echo: ${message}`);
  }
}
const slow = { name: 'everything__trigger-long-running-operation', arguments: { duration: 4, steps: 1 } };
const [reply] = await Promise.all([client.callTool(slow), keepCalling(), keepCalling()]);
assert.ok(!reply.isError);
await client.close();
