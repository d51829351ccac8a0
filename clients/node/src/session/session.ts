import { EscrowError, ignore } from '../base/errors';
import { DAY_MS, checkInteger } from '../base/validate';
import { type Deferred, deferred, within } from '../base/waiting';
import { type Fields, toNumber } from '../protocol/codec';
import type * as wire from '../protocol/generated';
import { Credentials } from './credentials';
import { type ConnectionOptions, addressesOf } from './options';
import { type Body, type Kind, type RequestOptions, type Response, errorOf } from './request';
import { HANDSHAKE_ID, RequestTable } from './request-table';
import { Stream } from './stream';

/** A producer's part in a session. */
export interface Registrant {
  registration(): Fields<wire.RegisterRequest>;
  onRegistered(producerId: string): void;
  onCheck(check: wire.Check): void;
}

/** Doubles from 10 ms to 640 ms, less a random part so that clients do not return in step. */
const redialPauseMs = (failedRounds: number) => (10 << Math.min(failedRounds, 6)) * (1 - Math.random() / 2);

/** Keeps a stream open to one of the addresses, and repeats on the next what the last left unanswered. */
export class Session {
  readonly #addresses: string[];
  readonly #connectTimeoutMs: number;
  readonly #requests: RequestTable;
  readonly #firstRound = deferred();
  /** Why the latest stream to each address ended. */
  readonly #troubles = new Map<string, string>();
  readonly #watchers = new Set<(connected: boolean) => void>();
  #credentials: Credentials;
  #stream: Stream | undefined;
  #dialTimer: NodeJS.Timeout | undefined;
  #dials = 0;
  #failedDials = 0;
  #established = false;
  #handshake: 'due' | 'unanswered' | 'due-again' | 'done' = 'due';
  #denial: EscrowError | undefined;
  #flushScheduled = false;
  /** Set while it is closing. */
  #emptied: Deferred<void> | undefined;
  #closed = false;

  constructor(
    private readonly options: ConnectionOptions,
    private readonly registrant?: Registrant,
  ) {
    this.#addresses = addressesOf(options);
    this.#credentials = new Credentials(options);
    this.#connectTimeoutMs = checkInteger('connectTimeoutMs', options.connectTimeoutMs ?? 5000, 1, DAY_MS);
    this.#requests = new RequestTable(checkInteger('requestTimeoutMs', options.requestTimeoutMs ?? 30_000, 1, DAY_MS), {
      onQueued: () => this.#scheduleFlush(),
      onEmpty: () => this.#emptied?.resolve(),
      trouble: () => this.trouble(),
    });
    this.#firstRound.promise.catch(ignore);
    this.#dial();
  }

  get connected(): boolean {
    return this.#established;
  }

  /** Waits until a broker has answered, and fails if each address was tried in vain. Dialling goes on either way. */
  ready(): Promise<void> {
    return this.#established ? Promise.resolve() : this.#firstRound.promise;
  }

  call<K extends Kind>(kind: K, body: Body<K> | (() => Body<K>), options: RequestOptions = {}): Promise<Response<K>> {
    if (this.#closed) return Promise.reject(new EscrowError('CLOSED', 'the client has been closed; make a new one'));
    return this.#requests.submit(kind, body, options);
  }

  /**
   * Tells `watcher` when a stream ends, and when one is open but has yet to carry a request. Gives the function that
   * stops that.
   */
  watch(watcher: (connected: boolean) => void): () => void {
    this.#watchers.add(watcher);
    return () => this.#watchers.delete(watcher);
  }

  /** Sends the registration anew, ahead of whatever is queued. */
  registerAgain(): void {
    if (this.#handshake === 'done') this.#handshake = 'due';
    if (this.#handshake === 'unanswered') this.#handshake = 'due-again';
    this.#scheduleFlush();
  }

  /** Requests that are still unanswered after `timeoutMs` fail, each with its own outcome. */
  async close(timeoutMs: number): Promise<void> {
    if (!this.#established) this.#requests.dropExpendable();
    if (this.#requests.size > 0) await within(timeoutMs, (this.#emptied ??= deferred()).promise, ignore);
    this.#closed = true;
    this.#firstRound.reject(new EscrowError('CLOSED', 'the client was closed before it had connected'));
    this.#requests.failAll(
      ({ outcome }) => new EscrowError('CLOSED', 'the client was closed before the broker answered', { outcome }),
    );
    this.#stream?.end('the client was closed');
    clearTimeout(this.#dialTimer);
  }

  /** Why there is no stream, or else nothing. */
  trouble(): string {
    return [...this.#troubles].map(([address, cause]) => `${address}: ${cause}`).join('; ');
  }

  #dial(): void {
    const address = this.#addresses[this.#dials++ % this.#addresses.length]!;
    try {
      this.#credentials = new Credentials(this.options);
    } catch {
      // While a file is being replaced, what was read before serves.
    }
    const stream = new Stream(address, this.#credentials, this.#addresses.length > 1, {
      onFrame: (frame) => this.#receive(frame),
      onWritable: () => this.#scheduleFlush(),
      onEnd: (cause, unauthenticated) => this.#takeEnd(address, cause, unauthenticated),
    });
    this.#stream = stream;
    this.#handshake = 'due';
    this.#dialTimer = setTimeout(
      () => stream.end(`no answer within ${this.#connectTimeoutMs} ms`),
      this.#connectTimeoutMs,
    );
    this.#scheduleFlush();
  }

  /** What is submitted in one turn of the event loop travels in one frame. */
  #scheduleFlush(): void {
    if (this.#flushScheduled) return;
    this.#flushScheduled = true;
    setImmediate(() => {
      this.#flushScheduled = false;
      const frame = this.#stream?.writable && this.#nextFrame();
      if (frame) this.#stream?.write(frame);
    });
  }

  #nextFrame(): Fields<wire.ClientFrame> | undefined {
    if (this.#handshake !== 'due') return this.#established ? this.#requests.takeFrame() : undefined;
    this.#handshake = 'unanswered';
    // Cancelling nothing is the cheapest proof that a broker is listening.
    const greeting = this.registrant ? { registerProducer: this.registrant.registration() } : { cancel: {} };
    return { commands: [{ requestId: HANDSHAKE_ID, ...greeting }] };
  }

  #receive({ replies, checks }: wire.ServerFrame): void {
    for (const reply of replies) {
      if (toNumber(reply.requestId) === HANDSHAKE_ID) this.#takeHandshake(reply);
      else this.#requests.answer(reply);
    }
    for (const check of checks) this.registrant?.onCheck(check);
  }

  #takeHandshake({ error, registerProducer }: wire.Reply): void {
    if (error) {
      const refusal = errorOf(error);
      if (refusal.code !== 'UNAVAILABLE') this.#firstRound.reject(refusal);
      if (refusal.code === 'PERMISSION_DENIED') this.#denial = refusal;
      return this.#stream?.end(`the broker refused: ${refusal.message}`);
    }
    if (registerProducer) this.registrant?.onRegistered(registerProducer.producerId);
    this.#handshake = this.#handshake === 'due-again' ? 'due' : 'done';
    if (!this.#established) for (const watcher of this.#watchers) watcher(true);
    this.#established = true;
    this.#denial = undefined;
    this.#failedDials = 0;
    this.#troubles.clear();
    clearTimeout(this.#dialTimer);
    this.#firstRound.resolve();
    this.#scheduleFlush();
  }

  #takeEnd(address: string, cause: string, unauthenticated: boolean): void {
    const wasEstablished = this.#established;
    this.#established = false;
    this.#stream = undefined;
    clearTimeout(this.#dialTimer);
    if (this.#closed) return;
    this.#troubles.set(address, cause);
    if (wasEstablished) {
      this.#requests.streamEnded();
      for (const watcher of this.#watchers) watcher(false);
      if (this.#emptied) this.#requests.dropExpendable();
    } else {
      ++this.#failedDials;
      if (unauthenticated) this.#denial = new EscrowError('UNAUTHENTICATED', `${address}: ${cause}`);
    }
    const rounds = this.#failedDials / this.#addresses.length;
    const roundIsOver = Number.isInteger(rounds);
    if (roundIsOver && !wasEstablished) this.#takeFailedRound();
    this.#dialTimer = setTimeout(() => this.#dial(), roundIsOver ? redialPauseMs(rounds) : 0);
  }

  /** Dialling goes on after a denial, so the client recovers if its key is restored. */
  #takeFailedRound(): void {
    const denial = this.#denial;
    this.#denial = undefined;
    if (denial) this.#requests.failAll((request) => request.errorAfter(denial));
    const trust = this.options.tls ? ", and that each side trusts the other's certificate" : '';
    const remedy = `Check the address, and that escrow-broker is running${trust}`;
    const text = `no broker answers at ${this.trouble()}. ${remedy}`;
    this.#firstRound.reject(denial ?? new EscrowError('UNAVAILABLE', text));
  }
}
