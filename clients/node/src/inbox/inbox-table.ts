import { EscrowError } from '../base/errors';
import { DAY_MS } from '../base/validate';
import type { Sql } from '../sql/database';
import { type KeyRow, KeyTable } from '../sql/key-table';
import { KEYS_PER_STEP, type OldKeys, deleteOld, pruneAll, readNextPage, readPage } from '../sql/pruning';
import { type Held, retrying, transact } from '../sql/transaction';

const groupAndTopicOf = (key: string) => key.slice(0, key.lastIndexOf(' '));
const prunedNoteOf = (key: string) => `#pruned ${groupAndTopicOf(key)}`;
const failedNoteOf = (key: string) => `#failed ${key}`;
const oldKeysUnder = (prefix: string, cutoffMs: number): OldKeys => ({
  after: `${prefix} `,
  before: `${prefix}!`,
  cutoffMs,
});

// A TCC participant that shares the table has "#try", "#confirm" or "#cancel" for a topic. A try goes only with its
// ending.
const isTccKey = (key: string) => key.includes(' #');
const isTccTry = (key: string) => key.includes(' #try ');
const prunedTogetherWith = (key: string) => (isTccKey(key) ? key.replace(/ #\w+ /, ' #try ') : failedNoteOf(key));

function write<T>(held: Held, job: () => Promise<T>, maxAttempts?: number): Promise<T> {
  return retrying(() => transact(held, job, { isolation: 'read committed' }), { maxAttempts });
}

/**
 * The keys of the messages that have been handled, and the notes that keep a pruned message from passing for a new one.
 */
export class InboxTable extends KeyTable {
  /** By chance and not by count, so that short-lived processes take their turns too. */
  static isTurnToPrune(): boolean {
    return Math.random() < 1 / KEYS_PER_STEP;
  }

  /** For a key that was missing. */
  async mayHaveBeenPruned(sql: Sql, key: string, releasedMs: number): Promise<boolean> {
    // A young message costs no statement. The day allows for instances with a shorter horizon.
    if (Date.now() - releasedMs < Math.min(this.horizonMs / 2, DAY_MS)) return false;
    const [note] = await this.select(sql, 'id = ?', [prunedNoteOf(key)]);
    if (!note || releasedMs >= note.atMs) return false;
    // Unlike a SELECT, this cannot find a note that was pruned after the transaction's snapshot.
    return (await this.delete(sql, [failedNoteOf(key)])) === 0;
  }

  async noteFailure(held: Held, key: string): Promise<void> {
    await write(held, () => this.insert(held.sql, failedNoteOf(key)), 1);
  }

  /** Counts back from the message in hand, so that a group that lags puts none of its backlog in doubt. */
  async pruneStep(held: Held, key: string, releasedMs: number): Promise<void> {
    const range = oldKeysUnder(groupAndTopicOf(key), Math.min(releasedMs, Date.now()) - this.horizonMs);
    const { old } = await write(held, () => readNextPage(held.sql, this, range), 1);
    await this.#forget(held, old, range.cutoffMs, 1);
  }

  prune(held: Held, group: string): Promise<number> {
    const range = oldKeysUnder(group, Date.now() - this.horizonMs);
    return pruneAll(
      range,
      (rest) => write(held, () => readPage(held.sql, this, rest)),
      (old) => this.#forget(held, old, range.cutoffMs),
    );
  }

  async #forget(held: Held, old: readonly KeyRow[], cutoffMs: number, maxAttempts?: number): Promise<number> {
    const expired = old.map(({ key }) => key).filter((key) => !isTccTry(key));
    if (expired.length === 0) return 0;
    const notes = new Map<string, number>();
    for (const { key, atMs } of old.filter(({ key }) => !isTccKey(key))) {
      // The tenth allows for a consumer's clock that was behind the broker's.
      notes.set(prunedNoteOf(key), Math.max(notes.get(prunedNoteOf(key)) ?? 0, atMs + Math.floor(this.horizonMs / 10)));
    }
    // In a transaction of their own, so that a handler that misses a key has the note in its snapshot.
    await write(
      held,
      async () => {
        for (const [note, atMs] of notes) await this.#raise(held.sql, note, atMs);
      },
      maxAttempts,
    );
    return write(
      held,
      async () => {
        const deleted = await deleteOld(held.sql, this, expired, cutoffMs);
        await this.delete(held.sql, deleted.map(prunedTogetherWith));
        return deleted.length;
      },
      maxAttempts,
    );
  }

  async #raise(sql: Sql, note: string, atMs: number): Promise<void> {
    const [found] = await this.select(sql, 'id = ?', [note]);
    if (found && found.atMs >= atMs) return;
    const isOurs = found
      ? (await this.tryLock(sql, [note])).some((locked) => locked.atMs < atMs)
      : await this.insert(sql, note);
    if (!isOurs) throw new EscrowError('ROLLED_BACK', 'another instance is pruning the same keys');
    await this.query(sql, `UPDATE ${this.name} SET at_ms = ? WHERE id = ?`, [atMs, note]);
  }
}
