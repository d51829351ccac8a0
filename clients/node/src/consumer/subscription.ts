import { EscrowError, type Report, hasCode, ignore } from '../base/errors';
import { inTrace } from '../base/trace';
import { Tasks, deferred, within } from '../base/waiting';
import { type CloseOptions, closeTimeoutOf } from '../session/options';
import type { Delivery } from './delivery';
import type { Feed } from './feed';

/**
 * If it returns, the message is acknowledged. If it throws, the message is retried, and operators see the error as the
 * reason. It may also settle the message itself.
 */
export type Handler = (message: Delivery) => unknown;

/** Messages flow until this, or its consumer, is closed. */
export class Subscription implements AsyncDisposable {
  readonly #feed: Feed;
  readonly #report: Report;
  readonly #workers = new Tasks();
  readonly #settlements = new Tasks();
  readonly #closed = deferred();
  #unconfirmed = 0;
  #closing: Promise<void> | undefined;

  /** @internal */
  constructor(feed: Feed, report: Report) {
    this.#feed = feed;
    this.#report = report;
    this.#closed.promise.catch(ignore);
  }

  /**
   * Resolves once it has been closed. It rejects instead if the subscription has ended by itself, since its temporary
   * group was gone or its exclusive group taken when it came back from a lost connection.
   */
  get closed(): Promise<void> {
    return this.#closed.promise;
  }

  /**
   * Gives back the messages that it has not begun, waits for the running handlers, and then for the broker to confirm
   * their acks. So a handler may call this, but must not await it.
   */
  close(options: CloseOptions = {}): Promise<void> {
    return (this.#closing ??= this.#close(closeTimeoutOf(options)).finally(() => {
      if (this.#feed.loss) this.#closed.reject(this.#feed.loss);
      else this.#closed.resolve();
    }));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal */
  start(handler: Handler, concurrency: number): void {
    for (let worker = 0; worker < concurrency; ++worker) void this.#workers.add(this.#work(handler));
    void this.#feed.lost.then((loss) => {
      this.#report('a subscription has ended', loss);
      this.close().catch(ignore);
    });
  }

  async #work(handler: Handler): Promise<void> {
    for (let message; (message = await this.#feed.next());) {
      const delivery = message;
      try {
        await inTrace(delivery.trace, () => handler(delivery));
        if (!delivery.settled) this.#confirm(delivery, delivery.ack());
      } catch (error) {
        this.#report(`the handler failed for message ${delivery.id} of ${delivery.topic}`, error);
        if (!delivery.settled) this.#confirm(delivery, delivery.retry(undefined, error));
      }
      this.#feed.finish(delivery);
    }
  }

  #confirm({ id, topic }: Delivery, settlement: Promise<void>): void {
    this.#settlements.add(settlement).catch((error) => {
      if (this.#closing && !hasCode(error, 'LEASE_LOST')) ++this.#unconfirmed;
      else this.#report(`message ${id} of ${topic} may be delivered again`, error);
    });
  }

  async #close(timeoutMs: number): Promise<void> {
    const stopped = this.#feed.stop();
    await this.#workers.finished();
    const settled = this.#settlements.finished().then(() => true);
    const deadline = performance.now() + timeoutMs;
    await within(timeoutMs, Promise.all([stopped, settled]), ignore);
    await within(Math.max(deadline - performance.now(), 0), this.#feed.release(), ignore);
    if ((await within(0, settled, () => false)) && this.#unconfirmed === 0) return;
    const text = 'the broker did not confirm the last acks, so their messages may be delivered again';
    throw new EscrowError('UNAVAILABLE', text, { outcome: 'unknown' });
  }
}
