// A temporary home, and the real executable in it.

import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type RequestListener, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';

const EXECUTABLE = required('CLOTHO_UNDER_TEST');
const FIXTURE = required('CLOTHO_FIXTURE');

/** A path in the folder where the outside software is installed. Its programs are on the `PATH` too. */
export function installed(name: string): string {
  return join(required('INTEROP'), name);
}

/** An entry for the scripted server of `tests/fixture`. */
export function fixture(env: Record<string, string> = {}) {
  return { command: FIXTURE, env };
}

export class World {
  readonly root = realpathSync(mkdtempSync(join(tmpdir(), 'clotho-')));
  readonly env: Record<string, string> = {
    HOME: this.path('user'),
    CLOTHO_HOME: this.path('home'),
    PATH: required('PATH'),
    BROWSER: 'true',
    // These are no addresses, so a test that sets none fails rather than reach the real registry or hub.
    CLOTHO_REGISTRY: 'none',
    HF_ENDPOINT: 'none',
  };
  readonly #children: ChildProcess[] = [];
  readonly #servers: Server[] = [];

  constructor() {
    mkdirSync(this.path('user'));
    mkdirSync(this.path('work'));
  }

  /** Under the root are `home`, `user`, and `work`, where commands run. */
  path(relative: string): string {
    return join(this.root, relative);
  }

  write(relative: string, content: string | object): void {
    mkdirSync(dirname(this.path(relative)), { recursive: true, mode: 0o700 });
    writeFileSync(this.path(relative), typeof content === 'string' ? content : JSON.stringify(content));
  }

  read(relative: string): string {
    return readFileSync(this.path(relative), 'utf8');
  }

  configure(config: object): void {
    this.write('home/config.json', config);
  }

  /** Starts a program, which is ended with the world. */
  spawn(program: string, args: string[], env: Record<string, string> = {}) {
    const child = spawn(program, args, { cwd: this.path('work'), env: { ...this.env, ...env } });
    this.#children.push(child);
    return child;
  }

  /** Runs clotho to its end. */
  async run(args: string[], input = '') {
    const child = this.spawn(EXECUTABLE, args);
    child.stdin.on('error', () => {}).end(input);
    const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')]);
    return { code: code as number | null, stdout, stderr };
  }

  async ok(...args: string[]): Promise<string> {
    const { code, stdout, stderr } = await this.run(args);
    if (code !== 0) throw new Error(`clotho ${args.join(' ')} ended with ${code}: ${stderr}`);
    return stdout;
  }

  async json(...args: string[]) {
    return JSON.parse(await this.ok(...args, '--json'));
  }

  /** Serves HTTP on loopback, and returns the origin. */
  async serve(listener: RequestListener, port = 0): Promise<string> {
    const server = createServer(listener).listen(port, '127.0.0.1');
    this.#servers.push(server);
    await once(server, 'listening');
    return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  }

  async close(): Promise<void> {
    await this.run(['stop']);
    for (const child of this.#children) child.kill();
    for (const server of this.#servers) server.close().closeAllConnections();
    rmSync(this.root, { recursive: true, force: true, maxRetries: 3 });
  }
}

function required(variable: string): string {
  const value = process.env[variable];
  if (!value) throw new Error(`${variable} is not set; run these tests with \`tests/interop/run dashboard\``);
  return value;
}
