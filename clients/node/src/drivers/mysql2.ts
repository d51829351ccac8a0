import type { Connection as CallbackConnection, Pool as CallbackPool } from 'mysql2';
import type { Connection as Client, Pool, QueryOptions, ResultSetHeader } from 'mysql2/promise';
import { ignore, invalid } from '../base/errors';
import type { Connection, Database, Parameter, Sql } from '../sql/database';

const SERVER_STATUS_IN_TRANS = 1;

/** Whatever the application has set for its own queries. */
const AS_TEXT: Omit<QueryOptions, 'sql'> = {
  rowsAsArray: true,
  nestTables: false,
  namedPlaceholders: false,
  typeCast: (field) => field.string('utf8'),
};

/**
 * Text stays text whatever the character set and the SQL mode, unlike with mysql2's backslashes. Base64 is not doubled
 * in size.
 */
function literalOf(value: Parameter | undefined): string {
  if (typeof value !== 'string') return String(value ?? 'NULL');
  return /[^\w+/=#. -]/.test(value) ? `_utf8mb4 X'${Buffer.from(value).toString('hex')}'` : `'${value}'`;
}

/** Runs the library's statements on a connection of `mysql2`. For drivers of frameworks that are built on it. */
export function mysqlSql(connection: Client | CallbackConnection): Sql {
  const client = 'promise' in connection ? connection.promise() : connection;
  const run = async (sql: string) =>
    (await client.query({ sql, ...AS_TEXT }))[0] as unknown as (string | null)[][] | ResultSetHeader;
  return {
    dialect: 'mysql',
    async query(text, parameters = []) {
      let index = 0;
      const result = await run(text.replaceAll('?', () => literalOf(parameters[index++])));
      return Array.isArray(result) ? { rows: result, changed: 0 } : { rows: [], changed: Number(result.affectedRows) };
    },
    inTransaction: async () => (((await run('DO 0')) as ResultSetHeader).serverStatus & SERVER_STATUS_IN_TRANS) !== 0,
  };
}

async function borrow(pool: Pool): Promise<Connection & { client: Client }> {
  const client = await pool.getConnection();
  return { client, sql: mysqlSql(client), release: (broken) => (broken ? client.destroy() : client.release()) };
}

/** A pool of one, made as the application's was, so that its settings and its `connection` listeners apply. */
async function connect(pool: CallbackPool): Promise<Connection> {
  const { connectionConfig } = pool.config as { connectionConfig: object };
  // A pool writes its own name into the settings that it is given.
  const copy = Object.create(
    Object.getPrototypeOf(connectionConfig) as object,
    Object.getOwnPropertyDescriptors(connectionConfig),
  ) as object;
  const Twin = pool.constructor as new (options: object) => CallbackPool;
  const twin = new Twin({ config: { ...pool.config, connectionConfig: copy, connectionLimit: 1, maxIdle: 1 } });
  twin.on('connection', (connection) => connection.on('error', ignore));
  for (const listener of pool.listeners('connection')) twin.on('connection', listener as () => void);
  const connection = await borrow(twin.promise());
  return { sql: connection.sql, release: async (broken) => (broken ? connection.release(true) : twin.promise().end()) };
}

/**
 * MySQL or MariaDB through a pool of `mysql2`, with promises or callbacks. The work gets a connection with promises.
 */
export function mysql(pool: Pool | CallbackPool): Database<Client> {
  if (typeof pool?.getConnection !== 'function') throw invalid('mysql() takes a pool from createPool of mysql2');
  const promised = 'promise' in pool ? pool.promise() : pool;
  return { connect: () => connect(promised.pool), borrow: () => borrow(promised), sqlOf: mysqlSql };
}
