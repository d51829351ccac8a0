import type { Knex } from 'knex';
import { ignore, invalid } from '../base/errors';
import type { Connection, Database, Dialect } from '../sql/database';
import { TransactionHooks } from '../sql/hooks';
import { rawSql, transactionSql } from './framework';

const DIALECTS: Record<string, Dialect | undefined> = { pg: 'postgres', mysql2: 'mysql' };

const COMMIT = 'COMMIT;';

interface Querier {
  query: (connection: unknown, statement: unknown) => Promise<unknown>;
}

const hooksByTransaction = new WeakMap<Knex.Transaction, TransactionHooks>();
/** Knex counts these as completed, while their hooks still run. */
const preparing = new WeakSet<Knex.Transaction>();

function outermostOf(transaction: Knex.Transaction): Knex.Transaction {
  if (!transaction?.isTransaction || transaction.isCompleted())
    throw invalid('pass the open transaction that knex.transaction gave you');
  let outermost = transaction;
  while (outermost.parentTransaction) outermost = outermost.parentTransaction;
  return outermost;
}

/**
 * Knex has no hook before COMMIT. This watches for the statement, since `.then(trx.commit)` takes the method before
 * anything could replace it.
 */
function hook(outermost: Knex.Transaction): TransactionHooks {
  const hooks = new TransactionHooks();
  const client = outermost.client as Querier;
  const query = client.query.bind(client);
  // The transaction's own `query` refuses everything from the moment that a commit is asked for.
  const queryAnyway = (Object.getPrototypeOf(client) as Querier).query.bind(client);
  let committed = false;
  let ending: Promise<unknown> | undefined;
  const commit = async (connection: unknown) => {
    preparing.add(outermost);
    try {
      await hooks.beforeCommit().finally(() => preparing.delete(outermost));
    } catch (error) {
      await queryAnyway(connection, 'ROLLBACK').catch(ignore);
      throw error;
    }
    const result = await queryAnyway(connection, COMMIT);
    committed = true;
    return result;
  };
  client.query = (connection, statement) => {
    // The refusal of a second ending would give the connection back to the pool while the first still uses it.
    if (ending) return ending.catch(ignore).then(() => query(connection, statement));
    if (statement !== COMMIT || outermost.isCompleted()) return query(connection, statement);
    return (ending = commit(connection));
  };
  rejectFailedCommits(outermost);
  const end = () => hooks.afterEnd(committed);
  outermost.executionPromise.then(end, end);
  hooksByTransaction.set(outermost, hooks);
  return hooks;
}

/** Knex's `commit` resolves even if the COMMIT fails, and a handler would go on to acknowledge its message. */
function rejectFailedCommits(outermost: Knex.Transaction): void {
  const commit = outermost.commit.bind(outermost) as (value: unknown) => Promise<unknown>;
  outermost.commit = ((value: unknown) => {
    const done = commit(value).then((result) => outermost.executionPromise.then(() => result));
    // Code that does not await this hears of the failure from `knex.transaction`.
    done.catch(ignore);
    return done;
  }) as Knex.Transaction['commit'];
}

async function borrow(client: Knex.Client, dialect: Dialect): Promise<Connection> {
  const connection = (await client.acquireConnection()) as { __knex__disposed?: string };
  const release = async (broken: boolean) => {
    if (broken) connection.__knex__disposed = 'it could not roll back';
    await client.releaseConnection(connection);
  };
  return { sql: rawSql(dialect, connection), release };
}

/** A pool of one, made as the application's was, so that its search path and its `afterCreate` apply. */
async function connect(client: Knex.Client, dialect: Dialect): Promise<Connection> {
  if ('connectionPool' in client.config && client.config.connectionPool) {
    throw invalid("this Knex has a `connectionPool`; wrap that pool for the guard's option `ownConnections`");
  }
  const Twin = client.constructor as new (config: Knex.Config) => Knex.Client;
  const twin = new Twin({ ...client.config, pool: { ...client.config.pool, min: 0, max: 1 } });
  const destroy = () => Promise.resolve(twin.destroy(undefined));
  try {
    const connection = await borrow(twin, dialect);
    return { sql: connection.sql, release: (broken) => Promise.resolve(connection.release(broken)).then(destroy) };
  } catch (error) {
    await destroy();
    throw error;
  }
}

/** The transactions of a Knex instance on `pg` or `mysql2`. */
export function fromKnex(knex: Knex): Database<Knex.Transaction> {
  const client = knex.client as Knex.Client;
  const dialect = DIALECTS[client?.driverName];
  if (!dialect) throw invalid("fromKnex() takes a Knex instance whose client is 'pg' or 'mysql2'");
  return {
    connect: () => connect(client, dialect),
    borrow: () => borrow(client, dialect),
    sqlOf(transaction) {
      const outermost = outermostOf(transaction);
      return transactionSql(
        dialect,
        () => (outermost.client as Knex.Client).acquireConnection() as Promise<unknown>,
        () => !outermost.isCompleted() || preparing.has(outermost),
      );
    },
    hooksOf(transaction) {
      const outermost = outermostOf(transaction);
      return hooksByTransaction.get(outermost) ?? hook(outermost);
    },
  };
}
