import { ignore, textOf } from '../base/errors';
import { deferred, rest, within } from '../base/waiting';
import type { Sender } from '../producer/sender';
import type { Int64 } from '../protocol/generated';
import { DrainRound, endsRound } from './drain-round';
import type { GuardTable } from './guard-table';
import { type Outbox, isBrokerAway, isUnusable } from './outbox';

/** Another instance may have written to the outbox, and died. */
const POLL_MS = 1000;
/** A backlog that cannot be sent takes at most a fifth of a connection's time. */
const REST_FACTOR = 4;
const LONGEST_REST_MS = 30_000;
const WORRYING_AGE_MS = 60_000;

/** Sends what waits in the outbox, round after round, and notices when the broker is back. */
export class Drainer {
  readonly #stopped = new AbortController();
  readonly #serving: Promise<void>;
  #woken = deferred();
  /** It outlives its round, so that a broker that is slow still gets the backlog. */
  #ping: Promise<Int64> | undefined;
  #nextLookMs = POLL_MS;
  #reported = '';
  #hasReportedAge = false;

  constructor(
    private readonly sender: Sender,
    private readonly table: GuardTable,
    private readonly outbox: Outbox,
    private readonly prepareTimeoutMs: number,
  ) {
    this.#serving = table.outbox.hasLegalName ? this.#serve() : Promise.resolve();
  }

  wake(): void {
    this.#woken.resolve();
  }

  stop(): Promise<void> {
    this.#stopped.abort();
    this.wake();
    return this.#serving;
  }

  async #serve(): Promise<void> {
    const { signal } = this.#stopped;
    while (!signal.aborted) {
      this.#woken = deferred();
      const restMs = await this.#drain().catch((error) => this.#report(error));
      if (restMs === undefined) continue;
      await rest(Math.min(restMs, LONGEST_REST_MS), signal);
      await within(POLL_MS, this.#woken.promise, ignore);
    }
  }

  /** Gives how long to rest, or undefined if it has sent something. */
  async #drain(): Promise<number | undefined> {
    let start = performance.now();
    const { backlog, lastSeq } = await this.outbox.count().catch(async (error) => {
      // Transactions without ordering keys need no outbox once the broker is back.
      if (this.table.outbox.exists && this.outbox.brokerIsAway) await this.#awaitPing().catch(ignore);
      throw error;
    });
    const countMs = performance.now() - start;
    this.#watchAge(backlog.oldest);
    if (backlog.messages === 0 && !this.outbox.brokerIsAway) {
      this.#ping = undefined;
      this.#reported = '';
      return REST_FACTOR * countMs;
    }
    const opOffset = await this.#awaitPing();
    if (opOffset === undefined) return REST_FACTOR * countMs;
    start = performance.now();
    const round = new DrainRound(this.sender, this.table, this.outbox, opOffset, this.#stopped.signal);
    await round.run(lastSeq);
    this.#reported = '';
    return round.hasSent ? undefined : REST_FACTOR * (countMs + performance.now() - start);
  }

  #watchAge(oldest: Date | undefined): void {
    if (!oldest) this.#hasReportedAge = false;
    if (!oldest || this.#hasReportedAge || Date.now() - oldest.getTime() <= WORRYING_AGE_MS) return;
    this.#hasReportedAge = true;
    this.sender.report(
      `a message has waited in ${this.table.outbox.name} for over a minute`,
      this.sender.session.trouble() || undefined,
    );
  }

  async #awaitPing(): Promise<Int64 | undefined> {
    const ping = (this.#ping ??= this.#sendPing());
    try {
      const opOffset = await within(POLL_MS, ping, ignore);
      if (opOffset !== undefined) this.#ping = undefined;
      return opOffset;
    } catch (error) {
      this.#ping = undefined;
      throw error;
    }
  }

  async #sendPing(): Promise<Int64> {
    const ping = this.sender.session.call('findUndecided', {}, { signal: this.#stopped.signal });
    this.outbox.brokerIsAway = await within(
      this.prepareTimeoutMs,
      ping.then(() => false, isBrokerAway),
      () => true,
    );
    const { opOffset } = await ping;
    // After a late answer, the next ping shows whether the broker is slow or has just come back.
    if (this.outbox.brokerIsAway) this.wake();
    return opOffset;
  }

  /** Gives how long to rest. An outage of the broker is what the outbox is for, and no news. */
  #report(error: unknown): number {
    // Each look for a table that is missing leaves an error in the database's log.
    if (!this.table.outbox.exists && isUnusable(error))
      return (this.#nextLookMs = Math.min(2 * this.#nextLookMs, LONGEST_REST_MS)) / 2;
    if (!endsRound(error) && textOf(error) !== this.#reported) {
      this.#reported = textOf(error);
      this.sender.report(`the guard cannot send what waits in ${this.table.outbox.name}`, error);
    }
    return POLL_MS / 10;
  }
}
