// What the drivers of frameworks share. Their statements go straight to the connection of pg or mysql2 underneath.
import { invalid } from '../base/errors';
import type { Dialect, Sql } from '../sql/database';
import { mysqlSql } from './mysql2';
import { postgresSql } from './pg';

export function rawSql(dialect: Dialect, connection: unknown): Sql {
  return dialect === 'postgres' ? postgresSql(connection as never) : mysqlSql(connection as never);
}

/** Runs nothing once the transaction has ended, since its connection may be somebody else's by then. */
export function transactionSql(dialect: Dialect, connect: () => Promise<unknown>, isOpen: () => boolean): Sql {
  const current = async () => {
    const connection = await connect();
    if (!isOpen()) throw invalid('the transaction has ended; await each call before it does');
    return rawSql(dialect, connection);
  };
  return {
    dialect,
    query: async (text, parameters) => (await current()).query(text, parameters),
    inTransaction: async () => (await current()).inTransaction(),
  };
}
