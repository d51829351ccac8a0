import { EscrowError, ignore } from '../base/errors';
import { Tasks, deferred, within } from '../base/waiting';
import type { Connection, Sql } from '../sql/database';
import { databaseError, faultOf } from '../sql/faults';
import { type Held, retrying, transact } from '../sql/transaction';
import type { Limits } from './options';

/** How much longer than the lock time-out a job may wait for a connection, and the server may stay silent. */
const BUSY_GRACE_MS = 10_000;
const SILENCE_GRACE_MS = 30_000;

async function discard(connection: Connection, broken: boolean): Promise<void> {
  await connection.release(broken);
}

/** MySQL lets privileged users write to a replica. */
export async function refuseReplica(sql: Sql): Promise<void> {
  if (sql.dialect !== 'mysql') return;
  const value = (await sql.query('SELECT @@read_only')).rows[0]?.[0];
  // Since MariaDB 12 it is a word.
  if (value !== '0' && value !== 'OFF')
    throw databaseError('the server is read-only; connect the guard to the primary');
}

/**
 * The guard's own connections, which are opened when first needed. A job may run twice, if its connection had died
 * while idle.
 */
export class OwnConnections {
  readonly #idle: Connection[] = [];
  readonly #queue = new Set<() => void>();
  readonly #tasks = new Tasks();
  #inUse = 0;
  #closed = false;

  constructor(
    private readonly connect: () => Promise<Connection>,
    private readonly limits: Limits,
  ) {}

  /** Outside any transaction. */
  use<T>(job: (held: Held) => Promise<T>): Promise<T> {
    return this.#tasks.add(this.#use(job));
  }

  /** In a READ COMMITTED transaction with the lock time-out. */
  transact<T>(job: (sql: Sql) => Promise<T>, commitIf?: (result: T) => boolean): Promise<T> {
    return this.use((held) =>
      transact(
        held,
        async () => {
          if (held.sql.dialect === 'postgres')
            await held.sql.query(`SET LOCAL lock_timeout = ${this.limits.lockTimeoutMs}`);
          return job(held.sql);
        },
        { isolation: 'read committed', commitIf },
      ),
    );
  }

  /** The same on the primary only, and again after a deadlock. */
  write<T>(job: (sql: Sql) => Promise<T>): Promise<T> {
    return retrying(() => this.transact((sql) => refuseReplica(sql).then(() => job(sql))));
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#tasks.finished();
    await Promise.allSettled(this.#idle.splice(0).map((connection) => this.#inTime(discard(connection, false))));
  }

  async #use<T>(job: (held: Held) => Promise<T>): Promise<T> {
    if (this.#closed) throw new EscrowError('CLOSED', 'the guard has been closed');
    await this.#awaitTurn();
    try {
      for (;;) {
        const idle = this.#idle.pop();
        const connection = idle ?? (await this.#open());
        const held = { sql: connection.sql, broken: false };
        let keep = true;
        try {
          return await this.#inTime(job(held));
        } catch (error) {
          // A connection that fails may lead to a server that is no longer the primary.
          keep = faultOf(error) !== undefined;
          if (!idle || !held.broken) throw error;
        } finally {
          if (keep && !held.broken) this.#idle.push(connection);
          else discard(connection, true).catch(ignore);
        }
      }
    } finally {
      this.#passTurn();
    }
  }

  async #awaitTurn(): Promise<void> {
    if (this.#inUse < this.limits.maxConnections) return void ++this.#inUse;
    const turn = deferred();
    this.#queue.add(turn.resolve);
    await within(this.limits.lockTimeoutMs + BUSY_GRACE_MS, turn.promise, () => {
      if (this.#queue.delete(turn.resolve))
        throw databaseError("the guard's connections are busy; raise maxConnections");
    });
  }

  #passTurn(): void {
    const [next] = this.#queue;
    if (!next) return void --this.#inUse;
    this.#queue.delete(next);
    next();
  }

  async #open(): Promise<Connection> {
    const opening = this.connect();
    try {
      const connection = await this.#inTime(opening);
      const seconds = Math.ceil(this.limits.lockTimeoutMs / 1000);
      if (connection.sql.dialect === 'mysql') {
        await this.#inTime(
          connection.sql.query(`SET innodb_lock_wait_timeout = ${seconds}, lock_wait_timeout = ${seconds}`),
        );
      }
      return connection;
    } catch (error) {
      opening.then((connection) => discard(connection, true)).catch(ignore);
      throw error;
    }
  }

  #inTime<T>(promise: Promise<T>): Promise<T> {
    const limitMs = this.limits.lockTimeoutMs + SILENCE_GRACE_MS;
    return within(limitMs, promise, () => {
      throw databaseError(`the database did not answer within ${limitMs} ms`);
    });
  }
}
