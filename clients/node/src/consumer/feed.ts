import { type EscrowError, hasCode, ignore } from '../base/errors';
import { MIB } from '../base/validate';
import { Tasks, deferred, rest } from '../base/waiting';
import { Attachment } from './attachment';
import type { Delivery } from './delivery';
import { type MessagesOptions, type Source, claimOf, sourceOf } from './options';
import { MAX_PULL_MESSAGES, type Receiver } from './receiver';

const LONG_POLL_MS = 30_000;
const REST_AFTER_FAILURE_MS = 1000;
/** Two renewals in a row may be late before a lease is lost. */
const RENEWALS_PER_LEASE = 3;
const PREFETCH_HORIZON_MS = 100;
const MAX_PREFETCH = 1024;
const MAX_PREFETCH_BYTES = 8 * MIB;

/**
 * Supplies a number of workers with messages, and renews the leases of all that it holds. It fetches ahead only what
 * the workers get through in about 100 ms, so a slow consumer leaves the rest to others.
 */
export class Feed {
  readonly #waiting = new Set<Delivery>();
  /** With the time when each was begun. */
  readonly #running = new Map<Delivery, number>();
  readonly #idleWorkers: ((delivery: Delivery | undefined) => void)[] = [];
  readonly #stopped = new AbortController();
  /** Pulls and nacks, which the broker has yet to answer. */
  readonly #requests = new Tasks();
  readonly #source: Source;
  readonly #attachment: Attachment | undefined;
  readonly #lost = deferred<EscrowError>();
  readonly #stopWatching: () => void;
  #loss: EscrowError | undefined;
  /** Before the next pull. */
  #attachDue = true;
  #waitingBytes = 0;
  #handlingMs: number | undefined;
  #pulling = false;
  #renewal: NodeJS.Timeout | undefined;
  #renewing = false;

  constructor(
    private readonly receiver: Receiver,
    topic: string,
    private readonly workers: number,
    private readonly options: MessagesOptions,
  ) {
    const source = sourceOf(receiver.group, topic, options);
    const claim = claimOf(source, options);
    this.#source = { ...source, owner: claim?.owner };
    this.#attachment = claim && new Attachment(receiver.session, claim, (error) => this.#lose(error));
    // Such leases end with their stream. After a restart of the broker, a new stream can still take them over.
    this.#stopWatching = source.returnOnDisconnect
      ? receiver.session.watch((connected) => (connected ? void this.#renew() : this.#dispatch(true)))
      : ignore;
  }

  /** Set if it has stopped since its exclusive or temporary group is no longer its own. */
  get loss(): EscrowError | undefined {
    return this.#loss;
  }

  /** Resolves when `loss` is set. */
  get lost(): Promise<EscrowError> {
    return this.#lost.promise;
  }

  /** Makes a first pull, so that a bad filter or a missing right fails at once. A broker that is away is no failure. */
  async open(): Promise<void> {
    try {
      await this.receiver.session.ready();
      await this.#requests.add(this.#pull(this.workers, 0));
    } catch (error) {
      if (this.#loss) throw this.#loss;
      if (this.#stopped.signal.aborted) return;
      if (!hasCode(error, 'UNAVAILABLE')) throw error;
      this.#report('waiting for the broker', error);
    }
  }

  /** Gives undefined once it has been stopped. */
  next(): Promise<Delivery | undefined> {
    if (this.#stopped.signal.aborted) return Promise.resolve(undefined);
    const next = new Promise<Delivery | undefined>((resolve) => this.#idleWorkers.push(resolve));
    this.#dispatch();
    return next;
  }

  /** Its lease is no longer renewed. */
  finish(delivery: Delivery): void {
    const now = performance.now();
    const tookMs = now - (this.#running.get(delivery) ?? now);
    this.#handlingMs = ((this.#handlingMs ?? tookMs) * 7 + tookMs) / 8;
    this.#running.delete(delivery);
    this.#keepRenewing();
  }

  /** Pulls no more, and gives back what waits. Resolves when the broker has answered. */
  stop(): Promise<void> {
    // The cancel goes first, or the waiting pull would take what is given back.
    this.#stopped.abort();
    for (const worker of this.#idleWorkers.splice(0)) worker(undefined);
    this.#dispatch();
    return this.#requests.finished();
  }

  /** Gives an exclusive or temporary group up. Call it once, after `stop` and the last acks. */
  async release(): Promise<void> {
    this.#stopWatching();
    this.receiver.receipts.flush();
    await this.#attachment?.release();
  }

  #lose(error: EscrowError): void {
    if (this.#stopped.signal.aborted) return;
    this.#loss = error;
    this.#lost.resolve(error);
    void this.stop();
  }

  #report(what: string, error: unknown): void {
    this.receiver.report(`group ${this.#source.group} on ${this.#source.topic}: ${what}`, error);
  }

  #dispatch(giveAllBack = false): void {
    const stopped = this.#stopped.signal.aborted;
    for (const delivery of this.#waiting) {
      const unwanted = stopped || giveAllBack || delivery.stale;
      if (!unwanted && this.#idleWorkers.length === 0) break;
      this.#drop(delivery);
      if (unwanted) {
        // If this is lost, the lease runs out.
        this.#requests.add(delivery.giveBack()).catch(ignore);
      } else {
        this.#running.set(delivery, performance.now());
        this.#idleWorkers.shift()!(delivery);
      }
    }
    this.#keepRenewing();
    if (!stopped && !this.#pulling && this.#pullSize() > 0) void this.#requests.add(this.#keepPulling());
  }

  #drop(delivery: Delivery): void {
    if (this.#waiting.delete(delivery)) this.#waitingBytes -= delivery.body.length;
  }

  #pullSize(): number {
    const ahead = this.#handlingMs === undefined ? 0 : (PREFETCH_HORIZON_MS * this.workers) / this.#handlingMs;
    const target = Math.min(Math.floor(ahead), MAX_PREFETCH);
    // Waiting until half is used up makes for few, large pulls.
    if (this.#waitingBytes >= MAX_PREFETCH_BYTES || this.#waiting.size > target / 2) return 0;
    return Math.min(this.#idleWorkers.length + target - this.#waiting.size, MAX_PULL_MESSAGES);
  }

  async #keepPulling(): Promise<void> {
    const { signal } = this.#stopped;
    this.#pulling = true;
    // Workers that become idle together share a pull.
    await Promise.resolve();
    while (!signal.aborted && this.#pullSize() > 0) {
      try {
        await this.#pull(this.#pullSize(), LONG_POLL_MS);
        this.#dispatch();
      } catch (error) {
        // The answer to an attach tells whether the group is lost.
        this.#attachDue = true;
        if (!signal.aborted) this.#report('a pull failed', error);
        await rest(REST_AFTER_FAILURE_MS, signal);
      }
    }
    this.#pulling = false;
  }

  async #pull(maxMessages: number, waitMs: number): Promise<void> {
    const { signal } = this.#stopped;
    if (this.#attachDue) await this.#attachment?.attach();
    this.#attachDue = false;
    for (const delivery of await this.receiver.pull(this.#source, {
      maxMessages,
      waitMs,
      signal,
      onDamaged: this.options.onDamaged,
    })) {
      this.#waiting.add(delivery);
      this.#waitingBytes += delivery.body.length;
    }
    if (signal.aborted) this.#dispatch();
  }

  #keepRenewing(): void {
    if (this.#waiting.size + this.#running.size > 0) {
      this.#renewal ??= setInterval(() => void this.#renew(), this.#source.leaseMs / RENEWALS_PER_LEASE).unref();
    } else {
      clearInterval(this.#renewal);
      this.#renewal = undefined;
    }
  }

  async #renew(): Promise<void> {
    // While the broker is away, renewals do not pile up.
    if (this.#renewing) return;
    this.#renewing = true;
    let failure: unknown;
    const held = [...this.#running.keys(), ...this.#waiting].filter(({ settled }) => !settled);
    await Promise.all(
      held.map((delivery) =>
        delivery.extend(this.#source.leaseMs).catch((error) => {
          if (delivery.settled) return;
          failure = error;
          if (!hasCode(error, 'LEASE_LOST', 'CLOSED')) return;
          this.#drop(delivery);
          this.#running.delete(delivery);
        }),
      ),
    );
    this.#renewing = false;
    if (failure === undefined) return;
    if (!hasCode(failure, 'CLOSED')) this.#report('a lease was not renewed', failure);
    this.#dispatch();
  }
}
