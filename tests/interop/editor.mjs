#!/usr/bin/env node
// Usage: editor.mjs CLOTHO
// Takes a turn and runs a command through `clotho acp` with the official ACP SDK, and prints what it is sent.
import { spawn } from 'node:child_process';
import { Readable, Writable } from 'node:stream';
import { client, ndJsonStream, PROTOCOL_VERSION } from '@agentclientprotocol/sdk';

const agent = spawn(process.argv[2], ['acp'], { stdio: ['pipe', 'pipe', 'inherit'] });
const place = { cwd: process.cwd(), mcpServers: [{ name: 'time', command: 'mcp-server-time', args: [], env: [] }] };

await client({ name: 'sdk' })
  .onNotification('session/update', ({ params: { update } }) => console.log(update.sessionUpdate, JSON.stringify(update)))
  .onRequest('session/request_permission', ({ params }) => {
    console.log('asked about', params.toolCall.title);
    return { outcome: { outcome: 'selected', optionId: params.options[0].optionId } };
  })
  .connectWith(ndJsonStream(Writable.toWeb(agent.stdin), Readable.toWeb(agent.stdout)), async (link) => {
    await link.request('initialize', { protocolVersion: PROTOCOL_VERSION, clientCapabilities: {} });
    const { sessionId } = await link.request('session/new', place);
    const { stopReason } = await link.request('session/prompt', { sessionId, prompt: [{ type: 'text', text: 'When?' }] });
    console.log('stopped with', stopReason);
    await link.request('session/prompt', { sessionId, prompt: [{ type: 'text', text: '/undo' }] });
    const { configOptions } = await link.request('session/set_config_option', { sessionId, configId: 'model', value: 'test' });
    console.log('model', configOptions[0].currentValue);
    await link.request('session/close', { sessionId });
    const { sessions } = await link.request('session/list', { cwd: place.cwd });
    console.log('listed', sessions[0].title);
    await link.request('session/load', { sessionId, ...place });
    await link.request('session/delete', { sessionId });
  });
agent.stdin.end();
