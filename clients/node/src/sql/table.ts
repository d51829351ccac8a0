import { invalid } from '../base/errors';
import type { Dialect, Parameter, Sql, SqlResult } from './database';
import { settingsFault, tableFault, throwIfNotDurable } from './durability';
import { databaseError, faultOf } from './faults';

export const repeated = (text: string, count: number, separator = ', ') =>
  Array<string>(count).fill(text).join(separator);

export const isOneOf = (column: string, values: readonly unknown[]) => `${column} IN (${repeated('?', values.length)})`;

/** What the guard's, the inbox's and the outbox's tables have in common. */
export abstract class Table {
  constructor(
    readonly name: string,
    protected readonly checksDurability: boolean,
  ) {
    if (!/^[\w.]{1,134}$/.test(name))
      throw invalid("a table's name must be 1 to 127 characters of A-Z a-z 0-9 _ and .");
  }

  protected abstract definitionIn(dialect: Dialect): string;

  async query(sql: Sql, text: string, parameters?: readonly Parameter[]): Promise<SqlResult> {
    try {
      return await sql.query(text, parameters);
    } catch (error) {
      if (faultOf(error) !== 'no-table') throw error;
      throw databaseError(
        `this database has no table ${this.name}; check the connection, or have it made with \`createTable\``,
        error,
      );
    }
  }

  /** Outside any transaction. */
  async create(sql: Sql): Promise<void> {
    const create = () => sql.query(`CREATE TABLE IF NOT EXISTS ${this.name} ${this.definitionIn(sql.dialect)}`);
    // PostgreSQL fails one of two that make the table at the same moment.
    await create().catch(create);
  }

  settingsFault(sql: Sql): string {
    return settingsFault(sql.dialect, this.checksDurability);
  }

  async checkDurability(sql: Sql): Promise<void> {
    const { rows } = await this.query(
      sql,
      `SELECT ${this.settingsFault(sql)}, ${tableFault(sql.dialect, this.checksDurability, this.name)}`,
    );
    rows.flat().forEach(throwIfNotDurable);
  }

  /** Counts the rows. */
  async delete(sql: Sql, ids: readonly string[]): Promise<number> {
    // Given several ids, MySQL may scan a small table whatever the index hint, and wait for the rows of other
    // transactions.
    const batches = sql.dialect === 'mysql' || ids.length === 0 ? ids.map((id) => [id]) : [ids];
    let count = 0;
    for (const batch of batches)
      count += (await this.query(sql, `DELETE FROM ${this.name} WHERE ${isOneOf('id', batch)}`, batch)).changed;
    return count;
  }
}
