import { type Deferred, deferred } from '../base/waiting';
import type { Fields } from '../protocol/codec';
import type * as wire from '../protocol/generated';
import { errorOf, refusedRepeat } from '../session/request';
import type { Session } from '../session/session';

const MAX_RECEIPTS = 4096;

type Verb = 'ack' | 'nack' | 'extend';
type Details = Fields<wire.NackRequest & wire.ExtendRequest>;

interface Batch {
  verb: Verb;
  details: Details;
  receipts: string[];
  results: Deferred<void>[];
}

/** Acks, nacks and extensions. Like calls that are made in one turn of the event loop travel as one command. */
export class Receipts {
  readonly #gathering = new Map<string, Batch>();

  constructor(private readonly session: Session) {}

  submit(verb: Verb, receipt: string, details: Details = {}): Promise<void> {
    if (this.#gathering.size === 0) setImmediate(() => this.flush());
    const key = verb + JSON.stringify(details);
    const batch = this.#gathering.get(key) ?? { verb, details, receipts: [], results: [] };
    const result = deferred();
    this.#gathering.set(key, batch);
    batch.receipts.push(receipt);
    batch.results.push(result);
    if (batch.receipts.length === MAX_RECEIPTS) this.flush();
    return result.promise;
  }

  /** For a message that was never handled, so that this attempt is not held against it. */
  giveBack(receipt: string): Promise<void> {
    return this.submit('nack', receipt, { untried: true });
  }

  flush(): void {
    for (const batch of this.#gathering.values()) void this.#send(batch);
    this.#gathering.clear();
  }

  async #send({ verb, details, receipts, results }: Batch): Promise<void> {
    try {
      const bytes = receipts.reduce((sum, { length }) => sum + length, 0);
      // It may be the earlier try of a nack that has ended the lease. A repeated ack is never refused for that.
      let inDoubt = false;
      const onReplyLost = () => (inDoubt = verb === 'nack');
      // If a repeated pull took the messages first, their last delivery would count as handled.
      const first = details.untried && !this.session.connected;
      const { refusals } = await this.session.call(verb, { ...details, receipts }, { bytes, first, onReplyLost });
      for (const { index, error } of refusals)
        results[index]?.reject(inDoubt ? refusedRepeat(errorOf(error!)) : errorOf(error!));
      for (const result of results) result.resolve();
    } catch (error) {
      for (const result of results) result.reject(error);
    }
  }
}
