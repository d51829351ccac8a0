import { hasCode } from '../base/errors';
import { rest } from '../base/waiting';
import type { Sql } from '../sql/database';
import type { KeyRow } from '../sql/key-table';
import { KEYS_PER_STEP, type OldKeys, PAGE_ROWS, deleteOld, pruneAll, readNextPage, readPage } from '../sql/pruning';
import type { Session } from '../session/session';
import type { GuardTable } from './guard-table';

/** What piles up while the database is slow must not come down on it all at once. */
const MAX_STEPS_DUE = 16;
const BACKLOG_PAUSE_MS = 100;

/** Deletes the ids that are older than the horizon, and that the broker no longer waits on. */
export class Pruner {
  readonly #stopped = new AbortController();
  #commits = 0;
  #stepsDue = 0;
  #serving: Promise<void> | undefined;

  constructor(
    private readonly session: Session,
    private readonly table: GuardTable,
  ) {}

  /** The first commit has a turn, so that short-lived processes prune too. */
  countCommit(): void {
    if (this.#commits++ % KEYS_PER_STEP !== 0) return;
    this.#stepsDue = Math.min(this.#stepsDue + 1, MAX_STEPS_DUE);
    this.#serving ??= this.#serve().finally(() => (this.#serving = undefined));
  }

  async pruneAll(): Promise<number> {
    const { own, keys } = this.table;
    const range = this.#oldIds();
    await own.write((sql) => this.#notePruned(sql, range.cutoffMs));
    return pruneAll(
      range,
      (rest) => own.write((sql) => readPage(sql, keys, rest)),
      (old) => this.#forget(old),
    );
  }

  async stop(): Promise<void> {
    this.#stopped.abort();
    await this.#serving;
  }

  async #serve(): Promise<void> {
    const { signal } = this.#stopped;
    while (this.#stepsDue > 0 && !signal.aborted) {
      // After an error, the page's ids stay until the next round.
      const deleted = await this.#step().catch(() => 0);
      if (--this.#stepsDue > 0 || deleted < PAGE_ROWS / 2) continue;
      this.#stepsDue = 1;
      await rest(BACKLOG_PAUSE_MS, signal);
    }
  }

  async #step(): Promise<number> {
    const { old } = await this.table.own.write((sql) => readNextPage(sql, this.table.keys, this.#oldIds()));
    return this.#forget(old);
  }

  #oldIds(): OldKeys {
    return { after: '$', before: '~', cutoffMs: Date.now() - this.table.keys.horizonMs };
  }

  /** No connection is held while the broker is asked. */
  async #forget(old: readonly KeyRow[]): Promise<number> {
    // A key with a space is an inbox's, in the same table.
    const rows = old.filter(({ key }) => !key.includes(' '));
    const decided = await this.#findDecided(rows.map(({ key }) => key));
    if (decided.length === 0) return 0;
    return this.table.own.write(async (sql) => {
      // The note follows the rows and not this host's clock, which may have jumped by years.
      await this.#notePruned(sql, Math.max(...rows.map(({ atMs }) => atMs)));
      return (await deleteOld(sql, this.table.keys, decided, this.#oldIds().cutoffMs)).length;
    });
  }

  /** One foreign id has a whole request refused, so each producer's ids go by themselves. */
  async #findDecided(all: readonly string[]): Promise<string[]> {
    const producerOf = (id: string) => id.split('-')[0];
    const decided = [...new Set(all.map(producerOf))].map(async (producer) => {
      const ids = all.filter((id) => producerOf(id) === producer);
      try {
        const undecided = await this.session.call('findUndecided', { ids }, { signal: this.#stopped.signal });
        return ids.filter((id) => !undecided.ids.includes(id));
      } catch (error) {
        if (hasCode(error, 'PERMISSION_DENIED')) return [];
        throw error;
      }
    });
    return (await Promise.all(decided)).flat();
  }

  /** A half is younger than its id by the length of the work, and is dated by another clock. */
  async #notePruned(sql: Sql, beforeMs: number): Promise<void> {
    const { keys } = this.table;
    const doubtfulMs = beforeMs + Math.floor(keys.horizonMs / 10);
    await keys.query(sql, `UPDATE ${keys.name} SET at_ms = ? WHERE id = '#pruned' AND at_ms < ?`, [
      doubtfulMs,
      doubtfulMs,
    ]);
  }
}
