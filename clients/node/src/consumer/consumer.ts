import { EscrowError, aborted, ignore, invalid, throwIfAborted } from '../base/errors';
import { checkInteger, checkName } from '../base/validate';
import { Tasks, deferred, onAbort, within } from '../base/waiting';
import { toNumber } from '../protocol/codec';
import { type CloseOptions, closeTimeoutOf } from '../session/options';
import { type Delivery, ReleasedMessage } from './delivery';
import { Feed } from './feed';
import {
  type ConsumerOptions,
  type MessagesOptions,
  type PullOptions,
  type ReadOptions,
  type SubscribeOptions,
  filterOf,
  sourceOf,
  startOf,
} from './options';
import { MAX_PULL_MESSAGES, Receiver } from './receiver';
import { type Handler, Subscription } from './subscription';

const MAX_CONCURRENCY = 1024;
const MAX_WAIT_MS = 300_000;
const READ_PAGE_MESSAGES = 256;

/** One connection, which reconnects by itself. Share it among a group's subscriptions. */
export class Consumer implements AsyncDisposable {
  readonly #receiver: Receiver;
  readonly #subscriptions = new Set<Subscription>();
  readonly #loops = new Tasks();
  /** Ends loops and waiting pulls. */
  readonly #stopped = new AbortController();
  #closing: Promise<void> | undefined;

  /** Connects in the background, so a service can start while the broker is away. */
  constructor(options: ConsumerOptions) {
    this.#receiver = new Receiver(options);
  }

  get connected(): boolean {
    return this.#receiver.session.connected;
  }

  /** For a program that would rather fail than start without a broker. Rejects if each address was tried in vain. */
  ready(): Promise<void> {
    return this.#receiver.session.ready();
  }

  /** Calls `handler` for each message, and renews the lease while it runs. */
  async subscribe(topic: string, handler: Handler, options: SubscribeOptions = {}): Promise<Subscription> {
    if (typeof handler !== 'function')
      throw invalid('call subscribe(topic, handler, options), with a function as the handler');
    const concurrency = checkInteger('concurrency', options.concurrency ?? 1, 1, MAX_CONCURRENCY);
    const { report } = this.#receiver;
    const feed = this.#feedOf(topic, concurrency, options);
    const subscription = new Subscription(feed, report);
    const stopListening = onAbort(
      options.signal,
      () => void subscription.close().catch((error) => report('closing', error)),
    );
    this.#subscriptions.add(subscription);
    void subscription.closed
      .catch(ignore)
      .then(() => this.#subscriptions.delete(subscription))
      .then(stopListening);
    try {
      await feed.open();
    } catch (error) {
      await subscription.close();
      throw error;
    }
    subscription.start(handler, concurrency);
    return subscription;
  }

  /**
   * The messages of a topic, until the loop is left, the signal fires or the consumer is closed. Call `ack` on each.
   * A message's lease is renewed until the loop goes on to the next. The loop throws if it loses its exclusive or
   * temporary group.
   */
  async *messages(topic: string, options: MessagesOptions = {}): AsyncGenerator<Delivery, void, void> {
    const feed = this.#feedOf(topic, 1, options);
    const listeners = [options.signal, this.#stopped.signal].map((signal) => onAbort(signal, () => void feed.stop()));
    const ended = deferred();
    void this.#loops.add(ended.promise);
    let current: Delivery | undefined;
    try {
      await feed.open();
      while ((current = await feed.next())) {
        yield current;
        feed.finish(current);
      }
      if (feed.loss) throw feed.loss;
    } finally {
      for (const stopListening of listeners) stopListening();
      void feed.stop();
      if (current) feed.finish(current);
      if (current && !current.settled) current.retry().catch(ignore);
      await within(closeTimeoutOf({}), feed.release(), ignore);
      ended.resolve();
    }
  }

  /** Leases what is there, or what comes first within `waitMs`. Nobody renews these leases. */
  async pull(topic: string, options: PullOptions = {}): Promise<Delivery[]> {
    const { signal, maxMessages = 32, waitMs = 0 } = options;
    this.#throwIfEnded(signal);
    checkInteger('maxMessages', maxMessages, 1, MAX_PULL_MESSAGES);
    checkInteger('waitMs', waitMs, 0, MAX_WAIT_MS);
    const source = sourceOf(this.#receiver.group, topic, options);
    const cancel = new AbortController();
    const result = deferred<Delivery[]>();
    const end = (error: EscrowError) => {
      result.reject(error);
      cancel.abort();
    };
    const listeners = [
      onAbort(signal, () => end(aborted(signal!))),
      onAbort(this.#stopped.signal, () => end(new EscrowError('CLOSED', 'the consumer was closed during the pull'))),
    ];
    this.#receiver.pull(source, { ...options, maxMessages, signal: cancel.signal }).then((deliveries) => {
      if (cancel.signal.aborted) for (const delivery of deliveries) delivery.giveBack().catch(ignore);
      result.resolve(deliveries);
    }, result.reject);
    return result.promise.finally(() => listeners.forEach((stopListening) => stopListening()));
  }

  /** Replays a topic up to its present end, without moving the group. Damaged messages are reported to `onError`. */
  async *read(topic: string, { start, filter, signal }: ReadOptions = {}): AsyncGenerator<ReleasedMessage, void, void> {
    const request = {
      topic: checkName('topic', topic),
      start: startOf(start),
      filter: filterOf(filter),
      maxMessages: READ_PAGE_MESSAGES,
      withDeaths: topic.startsWith('%DLQ%'),
    };
    let endOffset: number | undefined;
    for (;;) {
      this.#throwIfEnded(signal);
      const page = await this.#receiver.session.call('read', { ...request }, { signal });
      endOffset ??= toNumber(page.endOffset);
      for (const { offset, detail } of page.damaged)
        this.#receiver.report(`offset ${toNumber(offset)} of ${topic} is damaged`, detail);
      yield* page.deliveries.map((delivery) => new ReleasedMessage(delivery));
      if (toNumber(page.nextOffset) >= endOffset) return;
      request.start = { offset: page.nextOffset };
    }
  }

  /**
   * Closes the subscriptions, ends pulls, gives loops the time-out to finish their message, and waits for the broker's
   * replies.
   */
  close(options: CloseOptions = {}): Promise<void> {
    return (this.#closing ??= this.#close(closeTimeoutOf(options)));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #throwIfEnded(signal: AbortSignal | undefined): void {
    throwIfAborted(signal);
    if (this.#stopped.signal.aborted) throw new EscrowError('CLOSED', 'the consumer has been closed; make a new one');
  }

  #feedOf(topic: string, workers: number, options: MessagesOptions): Feed {
    this.#throwIfEnded(options.signal);
    return new Feed(this.#receiver, topic, workers, options);
  }

  async #close(timeoutMs: number): Promise<void> {
    this.#stopped.abort();
    const loopsEnded = within(timeoutMs, this.#loops.finished(), ignore);
    const results = await Promise.allSettled(
      [...this.#subscriptions].map((subscription) => subscription.close({ timeoutMs })),
    );
    await loopsEnded;
    const failure = results.find((result) => result.status === 'rejected');
    await this.#receiver.close(failure ? 0 : timeoutMs);
    if (failure) throw failure.reason;
  }
}
