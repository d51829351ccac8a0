import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Report, ignore, reportTo } from '../base/errors';
import { MIB, checkName } from '../base/validate';
import { Tasks, within } from '../base/waiting';
import { toNumber } from '../protocol/codec';
import type * as wire from '../protocol/generated';
import { Session } from '../session/session';
import { Delivery } from './delivery';
import type { ConsumerOptions, PullOptions, Source } from './options';
import { Receipts } from './receipts';

export const MAX_PULL_MESSAGES = 4096;

/** What a consumer and its subscriptions share. */
export class Receiver {
  readonly group: string;
  readonly session: Session;
  readonly receipts: Receipts;
  readonly report: Report;
  readonly #pulls = new Tasks();

  constructor(options: ConsumerOptions) {
    this.group = checkName('consumer group', options.group);
    this.report = reportTo(options.onError);
    this.session = new Session(options);
    this.receipts = new Receipts(this.session);
  }

  /** After an abort, this still gives what the broker had sent. */
  async pull(source: Source, { maxMessages, waitMs, signal, onDamaged }: PullOptions): Promise<Delivery[]> {
    const request = { ...source, maxMessages, waitMs, maxBytes: 4 * MIB };
    const { deliveries, damaged } = await this.#pulls.add(this.session.call('pull', request, { signal, waitMs }));
    for (const message of damaged) this.#dispose(source.topic, message, onDamaged);
    return deliveries.map((delivery) => new Delivery(delivery, this.receipts, source.returnOnDisconnect));
  }

  /** The last reply to a pull may bring messages, which have to be given back before the session ends. */
  async close(timeoutMs: number): Promise<void> {
    const deadline = performance.now() + timeoutMs;
    await within(
      timeoutMs,
      this.#pulls.finished().then(() => nextTurn()),
      ignore,
    );
    this.receipts.flush();
    await this.session.close(Math.max(deadline - performance.now(), 0));
  }

  #dispose(topic: string, { offset, detail, receipt }: wire.DamagedMessage, onDamaged: PullOptions['onDamaged']): void {
    const message = { topic, offset: toNumber(offset), detail };
    let givenUp = false;
    try {
      givenUp = onDamaged?.(message) === true;
    } catch (error) {
      this.report('onDamaged threw', error);
    }
    if (!givenUp)
      this.report(
        `offset ${message.offset} of ${topic} is damaged (${detail}); it returns until onDamaged gives it up`,
      );
    this.receipts.submit(givenUp ? 'ack' : 'nack', receipt).catch(ignore);
  }
}
