// A throw-away broker for an application's own tests.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { type AddressInfo, type Socket, connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { textOf } from './base/errors';
import { deferred, within } from './base/waiting';
import { Consumer } from './consumer/consumer';
import type { ReleasedMessage } from './consumer/delivery';

const START_TIMEOUT_MS = 60_000;
const MAX_LOG_LENGTH = 8192;

export interface TestBrokerOptions {
  /** Default: `escrow-broker`, from the PATH. */
  program?: string;
  /** More flags, such as `['--check-after', '1s']`. */
  args?: readonly string[];
}

/**
 * While the two ends of this connection are open, the system gives the port to nobody else, and yet a broker can listen
 * on it. Node has no way to bind a socket and leave it at that.
 */
async function reservePort(): Promise<{ port: number; ends: Socket[] }> {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  const near = connect(port, '127.0.0.1');
  const accepted = once(server, 'connection') as Promise<[Socket]>;
  const [[far]] = await Promise.all([accepted, once(near, 'connect')]).finally(() => server.close());
  return { port, ends: [near, far].map((end) => end.on('error', () => {}).unref()) };
}

/**
 * A real broker on a free port of loopback, with its data in a temporary folder. Both are gone when the process exits.
 */
export class TestBroker implements AsyncDisposable {
  readonly #folder = mkdtempSync(join(tmpdir(), 'escrow-'));
  readonly #cleanUp = () => {
    this.#process?.kill('SIGKILL');
    this.#reservation?.ends.forEach((end) => end.destroy());
    rmSync(this.#folder, { recursive: true, force: true, maxRetries: 3 });
  };
  #process: ChildProcess | undefined;
  #reservation: { port: number; ends: Socket[] } | undefined;
  #address = '';

  /** @internal */
  constructor(private readonly options: TestBrokerOptions) {
    process.once('exit', this.#cleanUp);
  }

  /** For a client's option `brokers`. */
  get address(): string {
    return this.#address;
  }

  /** All that has been released on a topic so far. */
  async messages(topic: string): Promise<ReleasedMessage[]> {
    await using consumer = new Consumer({ brokers: this.#address, group: 'test-broker' });
    const messages: ReleasedMessage[] = [];
    try {
      for await (const message of consumer.read(topic)) messages.push(message);
    } catch (error) {
      if ((error as { code?: string }).code !== 'TOPIC_NOT_FOUND') throw error;
    }
    return messages;
  }

  /** As a crash would. Its data stays. */
  async kill(): Promise<void> {
    const child = this.#process;
    this.#process = undefined;
    if (!child?.kill('SIGKILL')) return;
    child.ref();
    await once(child, 'exit');
  }

  /** Starts it again, with the same data and address. */
  async restart(): Promise<void> {
    await this.kill();
    const { program = 'escrow-broker', args = [] } = this.options;
    const { port } = (this.#reservation ??= await reservePort());
    const child = spawn(program, ['--data-dir', this.#folder, '--listen', `127.0.0.1:${port}`, ...args], {
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    this.#process = child;
    const ready = deferred<string>();
    let [output, log] = ['', ''];
    child.stdout.on('data', (chunk) => {
      const address = /ready on (\S+)\s/.exec((output = (output + chunk).slice(-MAX_LOG_LENGTH)))?.[1];
      if (address) ready.resolve(address);
    });
    child.stderr.on('data', (chunk) => (log = (log + chunk).slice(-MAX_LOG_LENGTH)));
    child.on('error', (error) =>
      ready.reject(new Error(`cannot run ${program}; install it, or name it as \`program\`: ${textOf(error)}`)),
    );
    child.on('close', () => ready.reject(new Error(`the broker did not start:\n${log}`)));
    this.#address = await within(START_TIMEOUT_MS, ready.promise, () => {
      throw new Error(`the broker did not start within ${START_TIMEOUT_MS} ms:\n${log}`);
    });
    // A test that forgets to close it still ends.
    for (const handle of [child, child.stdout as Socket, child.stderr as Socket]) handle.unref();
  }

  async close(): Promise<void> {
    await this.kill();
    process.off('exit', this.#cleanUp);
    this.#cleanUp();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

export async function startBroker(options: TestBrokerOptions = {}): Promise<TestBroker> {
  const broker = new TestBroker(options);
  try {
    await broker.restart();
    return broker;
  } catch (error) {
    await broker.close();
    throw error;
  }
}
