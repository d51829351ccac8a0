import { DAY_MS, checkInteger } from '../base/validate';
import type { Dialect, Parameter, Sql } from './database';
import { surelyLogged, throwIfNotDurable } from './durability';
import { EndedByWork, rolledBackDuringWork } from './faults';
import { Table, isOneOf, repeated } from './table';

export interface TableOptions {
  /** Makes the tables that are missing. */
  createTable?: boolean;
  /** A-Z a-z 0-9 _ and `.`. Default: `escrow_guard`, or `escrow_inbox`. */
  table?: string;
  /** How long rows are kept, 1 s to 100 years. Default: 30 days. */
  horizonMs?: number;
  /** Deletes older rows in small steps, as new ones come. Default: true. */
  autoPrune?: boolean;
  /** Refuses a database whose commits a power cut could undo. Default: true. */
  checkDurability?: boolean;
}

/** @internal */
export interface KeyRow {
  key: string;
  atMs: number;
}

/** @internal An expression that another statement evaluates, to spare a round trip. */
export interface Rider {
  text: string;
  parameters: readonly Parameter[];
}

/** @internal The keys that the open transaction lacks, and the rider's value. */
export interface Found {
  missing: Set<string>;
  rider: string | undefined;
}

/** @internal The guard's or the inbox's table. An id that begins with # is a note, such as how far pruning has come. */
export class KeyTable extends Table {
  readonly horizonMs: number;

  constructor(
    defaultName: string,
    { table = defaultName, horizonMs = 30 * DAY_MS, checkDurability = true }: TableOptions,
  ) {
    super(table, checkDurability);
    checkInteger("the length of the table's name", table.length, 1, 127);
    this.horizonMs = checkInteger('horizonMs', horizonMs, 1000, 36_500 * DAY_MS);
  }

  protected definitionIn(dialect: Dialect): string {
    return dialect === 'postgres'
      ? '(id TEXT COLLATE "C" PRIMARY KEY, at_ms BIGINT NOT NULL)'
      : '(id VARBINARY(400) PRIMARY KEY, at_ms BIGINT NOT NULL) ENGINE = InnoDB';
  }

  /**
   * Says whether the key was new. It waits for an open transaction that has the same key. If the key is taken, it
   * writes to the row, so that a durable COMMIT of this transaction makes the earlier one durable too.
   */
  async insert(sql: Sql, key: string, atLeastMs = 0): Promise<boolean> {
    const insert = `INSERT INTO ${this.name} (id, at_ms) VALUES (?, ?)`;
    const values = [key, Math.max(atLeastMs, Date.now())];
    if (sql.dialect === 'mysql') {
      // The update always changes the row, so it counts as 2 whether the driver reports found rows or changed ones.
      return (await this.query(sql, `${insert} ON DUPLICATE KEY UPDATE at_ms = at_ms + 1`, values)).changed === 1;
    }
    const logged = surelyLogged(this.checksDurability, this.name);
    const { rows } = await this.query(
      sql,
      `${insert} ON CONFLICT (id) DO UPDATE SET at_ms = 0 WHERE false RETURNING ${logged}`,
      values,
    );
    if (rows.some(([value]) => value !== '1')) await this.checkDurability(sql);
    return rows.length > 0;
  }

  /**
   * For PostgreSQL: inserts `key`, and does what `lookUp` does for `other`, in one statement. It also gives the server's
   * id of the open transaction. If the key is taken, it gives nothing.
   */
  async insertAndLookUp(
    sql: Sql,
    key: string,
    other: string,
    rider?: Rider,
  ): Promise<(Found & { xid: string }) | undefined> {
    const { rows } = await this.query(
      sql,
      `INSERT INTO ${this.name} (id, at_ms) VALUES (?, ?), (?, 0) ON CONFLICT (id) DO NOTHING
        RETURNING id, txid_current(), ${surelyLogged(this.checksDurability, this.name)}, ${this.settingsFault(sql)},
        ${rider?.text ?? 'NULL'}`,
      [key, Date.now(), other, ...(rider?.parameters ?? [])],
    );
    const missing = rows.some(([id]) => id === other) ? [other] : [];
    await this.delete(sql, missing);
    const own = rows.find(([id]) => id === key);
    if (!own) return undefined;
    const [, xid, logged, fault, value] = own;
    if (logged !== '1') await this.checkDurability(sql);
    throwIfNotDurable(fault);
    return { xid: xid!, missing: new Set(missing), rider: value ?? undefined };
  }

  /** Finds which of the keys are missing, and raises and checks the settings for durability. */
  async lookUp(sql: Sql, keys: readonly string[], rider?: Rider): Promise<Found> {
    // Under SERIALIZABLE a SELECT would lock PostgreSQL's index pages, and so fail unrelated transactions. With IN,
    // MySQL may scan a small table.
    const lookUp =
      sql.dialect === 'postgres'
        ? `WITH missing AS (INSERT INTO ${this.name} (id, at_ms) VALUES ${repeated('(?, 0)', keys.length)}
          ON CONFLICT (id) DO NOTHING RETURNING id) SELECT id, NULL, NULL FROM missing`
        : repeated(`SELECT id, NULL, NULL FROM ${this.name} WHERE id = ?`, keys.length, ' UNION ALL ');
    const text = `${lookUp} UNION ALL SELECT NULL, ${this.settingsFault(sql)}, ${rider?.text ?? 'NULL'}`;
    const { rows } = await this.query(sql, text, [...keys, ...(rider?.parameters ?? [])]);
    const listed = new Set(rows.flatMap(([key]) => key ?? []));
    if (sql.dialect === 'postgres') await this.delete(sql, [...listed]);
    const [, fault, value] = rows.find(([key]) => key === null)!;
    throwIfNotDurable(fault);
    return {
      missing: sql.dialect === 'postgres' ? listed : new Set(keys.filter((key) => !listed.has(key))),
      rider: value ?? undefined,
    };
  }

  /** Throws if the transaction that inserted `key` is over. */
  async requireOpen(sql: Sql, key: string): Promise<void> {
    if (await sql.inTransaction()) return;
    // Only in MySQL could the later statements not commit by themselves.
    throw sql.dialect === 'mysql' && !(await this.has(sql, key)) ? rolledBackDuringWork() : new EndedByWork();
  }

  async has(sql: Sql, key: string): Promise<boolean> {
    return (await this.select(sql, 'id = ?', [key])).length > 0;
  }

  async select(sql: Sql, where: string, parameters: readonly Parameter[]): Promise<KeyRow[]> {
    const hint = sql.dialect === 'mysql' ? ' FORCE INDEX (PRIMARY)' : '';
    const { rows } = await this.query(sql, `SELECT id, at_ms FROM ${this.name}${hint} WHERE ${where}`, parameters);
    return rows.map(([key, atMs]) => ({ key: key!, atMs: Number(atMs) }));
  }

  /** Passes over the rows that others have locked. */
  async tryLock(sql: Sql, keys: readonly string[]): Promise<KeyRow[]> {
    return keys.length === 0 ? [] : this.select(sql, `${isOneOf('id', keys)} FOR UPDATE SKIP LOCKED`, keys);
  }
}
