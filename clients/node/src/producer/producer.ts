import { EscrowError, hasCode, textOf } from '../base/errors';
import { DAY_MS, checkInteger, checkText, quote } from '../base/validate';
import { Tasks } from '../base/waiting';
import { encodeMessages } from '../protocol/encoding';
import { type Messages, type Placement, placementOf } from '../protocol/message';
import { type CallOptions, type CloseOptions, closeTimeoutOf } from '../session/options';
import { type Verdict, runningTransactions } from './checks';
import type { ProducerOptions } from './options';
import { Sender } from './sender';

export interface Sent {
  /** The first message has this id, and the later ones have it with ".1", ".2"... added. */
  id: string;
  /** One for each message, in order. */
  placements: Placement[];
}

export interface Decided extends Sent {
  /** False if it was rolled back. */
  committed: boolean;
}

export interface SendInTransactionOptions extends CallOptions {
  /** How long the broker waits for a decision before its first check. Default: the broker's setting. */
  checkAfterMs?: number;
}

export type LocalWork = (transactionId: string) => Verdict | Promise<Verdict>;

const MAX_ID_BYTES = 256;

/** One connection, which reconnects by itself and repeats what was unanswered without making duplicates. Share it. */
export class Producer implements AsyncDisposable {
  /** @internal */
  readonly sender: Sender;
  readonly #transactions = new Tasks();
  #closing: Promise<void> | undefined;

  /** Connects in the background, so a service can start while the broker is away. */
  constructor(options: ProducerOptions) {
    this.sender = new Sender(options);
  }

  get connected(): boolean {
    return this.sender.session.connected;
  }

  /** For a program that would rather fail than start without a broker. Rejects if each address was tried in vain. */
  ready(): Promise<void> {
    return this.sender.session.ready();
  }

  /**
   * Releases the messages at once, all or none. They are on the broker's disk when this resolves, in the order of the
   * calls.
   */
  async send(messages: Messages, { signal }: CallOptions = {}): Promise<Sent> {
    const encoded = this.#encode(messages);
    let id: string | undefined;
    try {
      const { placements } = await this.sender.submit('send', encoded, () => ({ id: (id = this.sender.nextId()) }), {
        signal,
      });
      return { id: id!, placements: placements.map(placementOf) };
    } catch (error) {
      if (id !== undefined && error instanceof EscrowError) {
        error.id = id;
        if (error.outcome === 'not-done') this.sender.abandon(id);
      }
      throw error;
    }
  }

  /**
   * For work outside an SQL database; inside one, use the guard. Prepares the messages, runs `work`, and passes its
   * verdict on. If the prepare fails, the work does not run. Once it has run, do not repeat it: the error is then
   * either `CONFLICT`, or `UNDECIDED` if the check-back has to settle the transaction, as it does when the work throws.
   */
  sendInTransaction(messages: Messages, work: LocalWork, options: SendInTransactionOptions = {}): Promise<Decided> {
    return this.#transactions.add(this.#sendInTransaction(messages, work, options));
  }

  /** Decides by id, as after an unknown outcome. Repeating a decision is fine, and the opposite one is a `CONFLICT`. */
  commit(transactionId: string, options?: CallOptions): Promise<Decided> {
    return this.#decide(transactionId, 'commit', options);
  }

  rollback(transactionId: string, options?: CallOptions): Promise<Decided> {
    return this.#decide(transactionId, 'rollback', options);
  }

  /** Cancels a delayed message, unless it is `TOO_LATE`. */
  async recall(messageId: string, { signal }: CallOptions = {}): Promise<void> {
    await this.sender.session.call(
      'recall',
      { messageId: checkText('the message id', messageId, MAX_ID_BYTES) },
      { signal },
    );
  }

  /**
   * Refuses new sends, lets running transactions and checks finish, closes the guards, and waits for the broker's
   * replies.
   */
  close(options: CloseOptions = {}): Promise<void> {
    return (this.#closing ??= this.#close(closeTimeoutOf(options)));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal */
  throwIfClosed(): void {
    if (this.#closing) throw new EscrowError('CLOSED', 'the producer has been closed; make a new one');
  }

  #encode(messages: Messages): Buffer[] {
    this.throwIfClosed();
    return encodeMessages(messages).map(({ bytes }) => bytes);
  }

  async #sendInTransaction(messages: Messages, work: LocalWork, options: SendInTransactionOptions): Promise<Decided> {
    const id = await this.#prepare(messages, options);
    try {
      const verdict = await work(id);
      if (verdict !== 'commit' && verdict !== 'rollback') throw new Error(`the work answered ${quote(verdict)}`);
      return await this.#decide(id, verdict);
    } catch (cause) {
      if (hasCode(cause, 'CONFLICT') && (cause as EscrowError).id === id) throw cause;
      const text = `the local work ran, and the check-back will settle transaction ${id}: ${textOf(cause)}`;
      throw new EscrowError('UNDECIDED', text, { outcome: 'unknown', id, cause });
    } finally {
      runningTransactions.delete(id);
    }
  }

  async #prepare(messages: Messages, { signal, checkAfterMs = 0 }: SendInTransactionOptions): Promise<string> {
    checkInteger('checkAfterMs', checkAfterMs, 0, DAY_MS);
    let id: string | undefined;
    // It counts as running from now, since a check may overtake a reply that was lost.
    const fields = () => {
      runningTransactions.add((id = this.sender.nextId()));
      return { id, checkAfterMs };
    };
    try {
      await this.sender.submit('prepare', this.#encode(messages), fields, { signal });
      return id!;
    } catch (error) {
      if (id === undefined || !(error instanceof EscrowError)) throw error;
      runningTransactions.delete(id);
      this.sender.abandon(id);
      // Whether the halves arrived makes no difference, since nobody will commit them.
      throw error.outcome === 'unknown'
        ? new EscrowError(error.code, 'the broker did not confirm the messages, so the work did not run', {
            id,
            cause: error,
          })
        : error;
    }
  }

  async #decide(id: string, verdict: 'commit' | 'rollback', { signal }: CallOptions = {}): Promise<Decided> {
    try {
      const { placements } = await this.sender.decide(checkText('the transaction id', id, MAX_ID_BYTES), verdict, {
        signal,
      });
      return { id, committed: verdict === 'commit', placements: placements.map(placementOf) };
    } catch (error) {
      throw Object.assign(error as EscrowError, { id });
    }
  }

  async #close(timeoutMs: number): Promise<void> {
    await Promise.all([this.#transactions.finished(), ...[...this.sender.guards].map((guard) => guard.close())]);
    await this.sender.checks.close();
    await this.sender.session.close(timeoutMs);
  }
}
