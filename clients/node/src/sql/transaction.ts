import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode, ignore, invalid, isOutcomeUnknown, textOf, throwIfAborted } from '../base/errors';
import { checkChoice, checkInteger } from '../base/validate';
import type { Database, Sql } from './database';
import { EndedByWork, UnconfirmedCommit, databaseError, faultOf } from './faults';

const ISOLATIONS = ['read committed', 'repeatable read', 'serializable'] as const;
export type Isolation = (typeof ISOLATIONS)[number];

export interface TransactionOptions<Client> {
  /** Default: the server's. */
  isolation?: Isolation;
  /** How often the work may run. It runs again after a deadlock or a serialization failure. Default: 10. */
  maxAttempts?: number;
  /** A connection of yours to run on, in place of one from the pool. */
  client?: Client;
  /** If it has fired by the time that the work returns, the transaction is rolled back. */
  signal?: AbortSignal;
}

/** @internal A connection in use. */
export interface Held {
  readonly sql: Sql;
  /** It could not even roll back. */
  broken: boolean;
}

interface Plan<T> {
  isolation?: Isolation;
  /** The work is the application's, and may overlook an error or end the transaction. */
  untrusted?: boolean;
  /** The work is given PostgreSQL's id of the transaction, where that costs no round trip. */
  wantsXid?: boolean;
  commitIf?: (result: T) => boolean;
}

async function begin(sql: Sql, { isolation, untrusted, wantsXid }: Plan<never>): Promise<string | undefined> {
  const level = isolation ? ` ISOLATION LEVEL ${checkChoice('isolation', isolation, ISOLATIONS)}` : '';
  if (sql.dialect === 'postgres') {
    if (!wantsXid || !sql.queryBoth) return void (await sql.query(`BEGIN${level}`));
    return (await sql.queryBoth(`BEGIN${level}`, 'SELECT txid_current()'))[0]![0]!;
  }
  // A deadlock ends the transaction. With autocommit on, each statement of work that overlooks it would commit by
  // itself.
  if (untrusted) await sql.query('SET @escrow_autocommit = @@autocommit, autocommit = 0');
  if (level) await sql.query(`SET TRANSACTION${level}`);
  await sql.query('START TRANSACTION');
  return undefined;
}

async function end(held: Held, verb: 'COMMIT' | 'ROLLBACK', untrusted = false): Promise<string | undefined> {
  const { sql } = held;
  if (sql.dialect === 'postgres') return (await sql.query(verb)).command;
  await sql.query(`${verb} AND NO CHAIN NO RELEASE`);
  if (untrusted)
    await sql
      .query('SET autocommit = coalesce(@escrow_autocommit, @@autocommit) + 0')
      .catch(() => (held.broken = true));
  return verb;
}

async function commit(held: Held, untrusted?: boolean): Promise<void> {
  const tag = await end(held, 'COMMIT', untrusted).catch((error) => {
    const fault = faultOf(error);
    throw fault === 'conflict' || fault === 'duplicate' || fault === 'constraint'
      ? error
      : new UnconfirmedCommit(textOf(error), error);
  });
  if (tag === 'ROLLBACK') throw databaseError('COMMIT rolled back, since a statement of the transaction had failed');
}

/** No error ends a transaction of PostgreSQL's on a live connection, so only the work can have done that. */
async function wasEndedByWork(sql: Sql): Promise<boolean> {
  if (sql.dialect !== 'postgres' || (await sql.inTransaction().catch(() => true))) return false;
  return sql.query('SELECT 1').then(
    () => true,
    () => false,
  );
}

/** @internal Unless its error says that the outcome is unknown, a transaction that rejects has had no effect. */
export async function transact<T>(held: Held, work: (xid?: string) => Promise<T>, plan: Plan<T>): Promise<T> {
  // A connection that cannot even roll back is lost, and its transaction with it.
  const rollBack = () => end(held, 'ROLLBACK', plan.untrusted).catch(() => (held.broken = true));
  try {
    const xid = await begin(held.sql, plan);
    const result = await work(xid).catch(async (error) => {
      throw plan.untrusted && !(error instanceof EndedByWork) && (await wasEndedByWork(held.sql))
        ? new EndedByWork(error)
        : error;
    });
    await (plan.commitIf?.(result) === false ? rollBack() : commit(held, plan.untrusted));
    return result;
  } catch (error) {
    await rollBack();
    throw error;
  }
}

/** @internal Runs `attempt` again after a conflict, with a pause at random so that rivals fall out of step. */
export async function retrying<T>(
  attempt: () => Promise<T>,
  { maxAttempts = 10, signal }: TransactionOptions<unknown> = {},
): Promise<T> {
  checkInteger('maxAttempts', maxAttempts, 1, 1000);
  for (let attempts = 1; ; ++attempts) {
    throwIfAborted(signal);
    try {
      return await attempt();
    } catch (error) {
      const mayPass = !isOutcomeUnknown(error) && (faultOf(error) === 'conflict' || hasCode(error, 'STALE_ID'));
      if (!mayPass || attempts === maxAttempts) throw error;
    }
    await sleep(Math.random() * 2 ** Math.min(attempts, 8));
  }
}

/** @internal Runs `job` on the given connection of the application's, or else on one from its pool. */
export async function withConnection<Client, T>(
  database: Database<Client>,
  given: Client | undefined,
  job: (held: Held, client: Client | undefined) => Promise<T>,
): Promise<T> {
  const connection =
    given === undefined ? await database.borrow() : { sql: database.sqlOf(given), client: given, release: ignore };
  const held = { sql: connection.sql, broken: false };
  try {
    if (given !== undefined && (await held.sql.inTransaction()))
      throw invalid('the connection is in a transaction; end it first, or use `join`');
    return await job(held, connection.client);
  } finally {
    // A failure here, as after work that released the connection itself, must not make a commit pass for not done.
    await (async () => connection.release(held.broken))().catch(ignore);
  }
}

/** @internal */
export function requireClient<Client>(client: Client | undefined, remedy: string): Client {
  if (client === undefined)
    throw invalid(`the framework owns this database's transactions; begin one with it, and call ${remedy}`);
  return client;
}

/** @internal */
export async function requireTransaction(sql: Sql): Promise<void> {
  if (!(await sql.inTransaction()))
    throw invalid('the connection is in no transaction; it may have been rolled back, as by a deadlock');
}
