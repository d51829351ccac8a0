import type { ClientBase, CustomTypesConfig, Pool, PoolConfig } from 'pg';
import { ignore, invalid } from '../base/errors';
import type { Connection, Database, Sql, SqlResult } from '../sql/database';

/** Whatever parsers the application has set. */
const AS_TEXT = { getTypeParser: () => (text: string) => text } as CustomTypesConfig;

/** Runs the library's statements on a client of `pg`. For drivers of frameworks that are built on it. */
export function postgresSql(client: ClientBase): Sql {
  const query: Sql['query'] = async (text, parameters = []) => {
    let count = 0;
    const numbered = text.replaceAll('?', () => `$${++count}`);
    const result = await client.query<(string | null)[]>({
      text: numbered,
      values: [...parameters],
      rowMode: 'array',
      types: AS_TEXT,
    });
    return { rows: result.rows, changed: result.rowCount ?? 0, command: result.command };
  };
  const queryBoth: Sql['queryBoth'] = async (first, second) => {
    const results: unknown = await client.query({ text: `${first}; ${second}`, rowMode: 'array', types: AS_TEXT });
    return (results as [unknown, SqlResult])[1].rows;
  };
  const inTransaction = async () => {
    // Only the latest versions of pg keep the status. A statement that is its own transaction begins together with it.
    if (typeof client.getTransactionStatus === 'function') return client.getTransactionStatus() !== 'I';
    return (await query('SELECT now() <> statement_timestamp()')).rows[0]?.[0] === 't';
  };
  return { dialect: 'postgres', query, queryBoth, inTransaction };
}

async function borrow(pool: Pool): Promise<Connection & { client: ClientBase }> {
  const client = await pool.connect();
  // Without a listener, a lost connection would end the process. The next statement fails instead.
  client.on('error', ignore);
  const release = (broken: boolean) => {
    client.release(broken);
    client.off('error', ignore);
  };
  return { client, sql: postgresSql(client), release };
}

/** A pool of one, made as the application's was, so that its settings and its `connect` listeners apply. */
async function connect(pool: Pool): Promise<Connection> {
  const Twin = pool.constructor as new (config: PoolConfig) => Pool;
  const twin = new Twin({ ...pool.options, password: pool.options.password, min: 0, max: 1 }).on('error', ignore);
  for (const listener of pool.listeners('connect')) twin.on('connect', listener as () => void);
  const connection = await borrow(twin);
  const release = async () => {
    await connection.release(true);
    await twin.end();
  };
  return { sql: connection.sql, release };
}

/** PostgreSQL through a `pg.Pool`. */
export function postgres(pool: Pool): Database<ClientBase> {
  if (typeof pool?.totalCount !== 'number') throw invalid('postgres() takes a pg.Pool');
  return { connect: () => connect(pool), borrow: () => borrow(pool), sqlOf: postgresSql };
}
