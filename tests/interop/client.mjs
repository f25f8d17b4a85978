#!/usr/bin/env node
// Usage: client.mjs auto|legacy TOOL (URL TOKEN | CLOTHO)
// Lists and calls with the official TypeScript client.
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';

const [mode, tool, target, token] = process.argv.slice(2);
const client = new Client({ name: 'sdk', version: '1' }, { versionNegotiation: { mode } });
await client.connect(
  token
    ? new StreamableHTTPClientTransport(new URL(target), { requestInit: { headers: { Authorization: `Bearer ${token}` } } })
    : new StdioClientTransport({ command: target, args: ['mcp', 'serve'], env: process.env }),
);
console.log(client.getNegotiatedProtocolVersion(), ...(await client.listTools()).tools.map(({ name }) => name));
console.log((await client.callTool({ name: tool, arguments: {} })).content);
await client.close();
