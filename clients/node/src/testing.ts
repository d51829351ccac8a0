// A throw-away broker for an application's own tests.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import type { Socket } from 'node:net';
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
 * A real broker on a free port of loopback, with its data in a temporary folder. Both are gone when the process exits.
 */
export class TestBroker implements AsyncDisposable {
  readonly #folder = mkdtempSync(join(tmpdir(), 'escrow-'));
  readonly #cleanUp = () => {
    this.#process?.kill('SIGKILL');
    rmSync(this.#folder, { recursive: true, force: true, maxRetries: 3 });
  };
  #process: ChildProcess | undefined;
  #address = '127.0.0.1:0';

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
    const child = spawn(program, ['--data-dir', this.#folder, '--listen', this.#address, ...args], {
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
