import { randomUUID } from 'node:crypto';
import { invalid } from '../base/errors';
import type { Sql } from '../sql/database';
import { throwIfNotDurable } from '../sql/durability';
import { EndedByWork, databaseError, faultOf } from '../sql/faults';
import { type Found, KeyTable, type Rider } from '../sql/key-table';
import { repeated } from '../sql/table';
import type { GuardOptions } from './options';
import { OutboxTable } from './outbox-table';
import { type OwnConnections, refuseReplica } from './own-connections';

const DATABASE_NOTE = '#database ';

/** The ids of the transactions that have committed, and the database's own id. */
export class GuardTable {
  readonly keys: KeyTable;
  readonly outbox: OutboxTable;
  databaseId = '';

  constructor(
    readonly own: OwnConnections,
    options: GuardOptions,
  ) {
    this.keys = new KeyTable('escrow_guard', options);
    this.outbox = new OutboxTable(this.keys.name, options.checkDurability ?? true);
  }

  get databaseNote(): string {
    return DATABASE_NOTE + this.databaseId;
  }

  async open(create: boolean): Promise<void> {
    // Reading takes no lock, so an instance can start while another's transaction is open.
    await this.#readDatabaseId().catch(async (error) => {
      if (!create || faultOf(error) !== 'no-table') throw error;
      await this.own.use(({ sql }) => refuseReplica(sql).then(() => this.keys.create(sql)));
    });
    await this.own.transact((sql) => this.keys.checkDurability(sql));
    if (!this.databaseId) await this.#nameDatabase();
  }

  async enter(sql: Sql, id: string): Promise<void> {
    if (!(await this.keys.insert(sql, id))) throw this.#taken(id);
  }

  /** The last statement before COMMIT. Finds which of the ids have been rolled back meanwhile. */
  async verify(sql: Sql, ids: readonly string[], rider?: Rider): Promise<Found> {
    return this.#requireNote(await this.keys.lookUp(sql, [this.databaseNote, ...ids], rider));
  }

  /** Both in one statement, if PostgreSQL's transaction `xid` is still the open one. */
  async enterAndVerify(sql: Sql, id: string, xid: string, rider?: Rider): Promise<Found> {
    const found = await this.keys.insertAndLookUp(sql, id, this.databaseNote, rider);
    if (!found) throw this.#taken(id);
    if (found.xid !== xid) throw new EndedByWork();
    return this.#requireNote(found);
  }

  /**
   * Finds out how a transaction ended, and rejects if that cannot be told. A probe that finds the id commits, which
   * puts the id on disk. Any other need leave nothing behind, since an id is inserted before anyone can ask about it.
   */
  async probe(id: string, enteredByMs: number, { brokerHasMessages = false } = {}): Promise<'commit' | 'rollback'> {
    const probe = async (sql: Sql) => {
      await refuseReplica(sql);
      const taken = !(await this.keys.insert(sql, id));
      const waited = brokerHasMessages && this.outbox.exists && (await this.outbox.delete(sql, [id])) > 0;
      // After the insert, since pruning commits its note together with its deletions.
      const notes = `SELECT at_ms, ${this.keys.settingsFault(sql)} FROM ${this.keys.name}
        WHERE id IN (?, '#pruned') ORDER BY id`;
      const [prunedMs, fault] = (await this.keys.query(sql, notes, [this.databaseNote])).rows[1] ?? [];
      if (!prunedMs)
        throw databaseError(`wrong database: the guard's connections no longer lead to ${this.databaseId}`);
      if (!taken && !waited)
        return enteredByMs >= Math.max(Number(prunedMs), Date.now() - this.keys.horizonMs) ? 'rollback' : 'too-old';
      throwIfNotDurable(fault);
      return 'commit';
    };
    const verdict = await this.own
      .transact(probe, (found) => found === 'commit')
      .catch((error) => {
        const fault = faultOf(error);
        throw fault === 'lock-timeout' || fault === 'conflict'
          ? databaseError('the database transaction may still be open', error)
          : error;
      });
    if (verdict === 'too-old')
      throw databaseError("it is older than the guard's horizon, so its id may have been pruned");
    return verdict;
  }

  /** Deletes transactions from the outbox once the broker has them, and leaves their ids for the check-back to find. */
  takeOutOfOutbox(ids: readonly string[]): Promise<void> {
    // In one order, so that drainers do not deadlock.
    const sorted = ids.toSorted();
    return this.own.write(async (sql) => {
      const renew =
        sql.dialect === 'postgres'
          ? 'ON CONFLICT (id) DO UPDATE SET at_ms = EXCLUDED.at_ms'
          : `ON DUPLICATE KEY UPDATE at_ms = greatest(at_ms + 1, ${Date.now()})`;
      const insert = `INSERT INTO ${this.keys.name} (id, at_ms) VALUES ${repeated('(?, ?)', sorted.length)} ${renew}`;
      await this.keys.query(
        sql,
        insert,
        sorted.flatMap((id) => [id, Date.now()]),
      );
      await this.outbox.delete(sql, sorted);
      await this.verify(sql, []);
    });
  }

  #taken(id: string): Error {
    return databaseError(`the id ${id} is in ${this.keys.name} already`);
  }

  #requireNote(found: Found): Found {
    if (!found.missing.has(this.databaseNote)) return found;
    throw invalid(
      "the connection leads to another database than the guard's, or the guard's table has been emptied; " +
        'attach a guard to this database',
    );
  }

  async #readDatabaseId(): Promise<void> {
    const [note] = await this.own.transact((sql) =>
      this.keys.select(sql, 'id > ? AND id < ?', [DATABASE_NOTE, '#database!']),
    );
    this.databaseId = note?.key.slice(DATABASE_NOTE.length) ?? '';
  }

  /** Of the instances that start together, the one that inserts "#pruned" names the database. */
  async #nameDatabase(): Promise<void> {
    await this.own
      .write(async (sql) => {
        // Nobody could answer for halves that carry an id which the database has lost.
        await this.keys.checkDurability(sql);
        await this.keys.query(sql, `INSERT INTO ${this.keys.name} (id, at_ms) VALUES ('#pruned', 0), (?, 0)`, [
          DATABASE_NOTE + randomUUID(),
        ]);
      })
      .catch((error) => {
        if (faultOf(error) !== 'duplicate') throw error;
      });
    await this.#readDatabaseId();
    if (this.databaseId) return;
    throw databaseError(
      `the row '#database ...' has been deleted from ${this.keys.name}; put it back, ` +
        "or delete '#pruned' too for the database to get a new id",
    );
  }
}
