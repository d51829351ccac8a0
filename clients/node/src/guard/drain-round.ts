import { hasCode, textOf } from '../base/errors';
import type { Sender } from '../producer/sender';
import { wireMessage } from '../protocol/codec';
import { MAX_BATCH_BYTES, checkBatch } from '../protocol/encoding';
import type { Int64 } from '../protocol/generated';
import { databaseError } from '../sql/faults';
import type { GuardTable } from './guard-table';
import { type Outbox, isBrokerAway } from './outbox';
import { ROLLED_BACK, type Waiting } from './outbox-table';

const MAX_KEYS_IN_QUERY = 100;

/** Whether the error is about the broker or the guard, and not about the transaction that got it. */
export const endsRound = (error: unknown) => isBrokerAway(error) || hasCode(error, 'STORAGE_FULL', 'ABORTED', 'CLOSED');

/**
 * A frame that is malformed or too large would end the stream for every request on it, so each row is decoded first.
 */
function messagesIn(payloads: readonly string[]): Buffer[] {
  const messages = payloads.map((payload) => {
    try {
      const bytes = Buffer.from(payload, 'base64');
      if (bytes.toString('base64') !== payload) throw new Error('it is not standard base64');
      return wireMessage.decode(bytes);
    } catch (error) {
      throw databaseError('the column `message` does not hold a message in base64', error);
    }
  });
  checkBatch(messages.map(({ body }) => ({ size: body.length })));
  const encoded = messages.map(wireMessage.encode);
  if (encoded.reduce((sum, { length }) => sum + length, 0) > 1.5 * MAX_BATCH_BYTES)
    throw databaseError('the messages are too large');
  return encoded;
}

/** One pass over the outbox. It holds no lock while it waits for the broker, so any number may run at once. */
export class DrainRound {
  hasSent = false;
  /** Keys with a transaction that stays behind, which no later one may overtake. */
  readonly #blocked = new Set<string>();
  readonly #firstBlocked: string[] = [];
  #hasWarned = false;

  constructor(
    private readonly sender: Sender,
    private readonly table: GuardTable,
    private readonly outbox: Outbox,
    private readonly opOffset: Int64,
    private readonly signal: AbortSignal,
  ) {}

  /** The bound makes sure that no page shows a transaction without those that came before it. */
  async run(lastSeq: number): Promise<void> {
    for (let seq = 0; seq < lastSeq && !this.signal.aborted;) {
      const blocked = this.#firstBlocked;
      const { transactions, endSeq } = await this.table.own.transact((sql) =>
        this.table.outbox.readPage(sql, seq, lastSeq, blocked),
      );
      await this.#sendPage(transactions);
      seq = endSeq;
    }
  }

  async #sendPage(transactions: readonly Waiting[]): Promise<void> {
    let batch: Waiting[] = [];
    let bytes = 0;
    for (const transaction of transactions) {
      if (bytes + transaction.bytes > MAX_BATCH_BYTES) {
        await this.#sendBatch(batch);
        [batch, bytes] = [[], 0];
      }
      if (this.#passesOver(transaction)) continue;
      batch.push(transaction);
      bytes += transaction.bytes;
    }
    await this.#sendBatch(batch);
  }

  async #sendBatch(batch: readonly Waiting[]): Promise<void> {
    if (batch.length === 0) return;
    const { own, outbox, databaseNote } = this.table;
    const payloads = await own.transact((sql) =>
      outbox.readMessages(
        sql,
        batch.map(({ id }) => id),
        databaseNote,
      ),
    );
    // Another instance has sent the others.
    const present = batch.filter(({ id }) => payloads.has(id));
    const lastWithKey = new Map<string, string>();
    const results = await Promise.allSettled(
      present.map((each) => this.#prepare(each, payloads.get(each.id)!, lastWithKey)),
    );
    await this.#commit(present.filter((_, index) => results[index]!.status === 'fulfilled'));
    for (const [index, result] of results.entries()) {
      if (result.status === 'fulfilled') continue;
      if (endsRound(result.reason)) throw result.reason;
      this.#block(present[index]!);
      if (!hasCode(result.reason, 'INCOMPLETE')) await this.#noteRefusal(present[index]!, result.reason);
    }
  }

  /** Submits before its first wait, so the prepares keep the batch's order. */
  async #prepare(
    { id, group, orderKeys }: Waiting,
    payloads: readonly string[],
    lastWithKey: Map<string, string>,
  ): Promise<void> {
    const follows = [...new Set([...orderKeys].flatMap((key) => lastWithKey.get(key) ?? []))];
    for (const key of orderKeys) lastWithKey.set(key, id);
    const fields = { id, group, guard: this.table.databaseId, fromOutbox: { follows, opOffset: this.opOffset } };
    await this.sender.submit('prepare', messagesIn(payloads), () => fields, { signal: this.signal });
  }

  async #commit(taken: readonly Waiting[]): Promise<void> {
    if (taken.length === 0) return;
    await this.table.takeOutOfOutbox(taken.map(({ id }) => id));
    this.hasSent = true;
    for (const transaction of taken) {
      this.outbox.subtract(transaction);
      void this.sender.tell(transaction.id, 'commit');
    }
  }

  /** A note that fails is written in the next round. */
  async #noteRefusal({ id, refusal }: Waiting, error: unknown): Promise<void> {
    const text = (hasCode(error, 'CONFLICT') ? ROLLED_BACK : '') + textOf(error);
    if (text === refusal) return;
    const noted = await this.table.own
      .write((sql) => this.table.outbox.noteRefusal(sql, id, text))
      .then(
        () => true,
        () => false,
      );
    if (!noted || refusal !== undefined || this.#hasWarned) return;
    this.#hasWarned = true;
    this.sender.report(`transaction ${id} stays in ${this.table.outbox.name}, and holds up its ordering keys`, text);
  }

  #passesOver(transaction: Waiting): boolean {
    const isBlocked = [...transaction.orderKeys].some((key) => this.#blocked.has(key));
    const isRolledBack = transaction.refusal?.startsWith(ROLLED_BACK) ?? false;
    if (transaction.group === this.sender.group && !isBlocked && !isRolledBack) return false;
    this.#block(transaction);
    return true;
  }

  #block({ orderKeys }: Waiting): void {
    for (const key of orderKeys) {
      if (!this.#blocked.has(key) && this.#blocked.size < MAX_KEYS_IN_QUERY) this.#firstBlocked.push(key);
      this.#blocked.add(key);
    }
  }
}
