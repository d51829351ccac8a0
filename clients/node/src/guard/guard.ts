import { EscrowError, hasCode, ignore, invalid, textOf } from '../base/errors';
import { Tasks, within } from '../base/waiting';
import type { Producer } from '../producer/producer';
import type { Sender } from '../producer/sender';
import type { Messages } from '../protocol/message';
import type { Database } from '../sql/database';
import { EndedByWork, UnconfirmedCommit, databaseError } from '../sql/faults';
import type { TransactionHooks } from '../sql/hooks';
import {
  type Held,
  type TransactionOptions,
  requireClient,
  requireTransaction,
  retrying,
  transact,
  withConnection,
} from '../sql/transaction';
import { Drainer } from './drainer';
import { GuardTable } from './guard-table';
import { type GuardOptions, type Limits, limitsOf } from './options';
import { Outbox } from './outbox';
import type { Backlog } from './outbox-table';
import { OwnConnections } from './own-connections';
import { Pruner } from './pruner';
import { Sends, type Work } from './sends';

/** The guard's part in a transaction that the caller ends. */
export interface Joined<T> {
  /** What the work returned. */
  value: T;
  /**
   * Call it once the transaction has ended, either way. It asks the database, tells the broker, and says whether it
   * committed.
   */
  settle(): Promise<boolean>;
}

/**
 * Commits SQL and messages together. It answers the check-backs of every instance of the service, and drains their
 * outbox.
 */
export class Guard<Client> implements AsyncDisposable {
  readonly #sender: Sender;
  readonly #table: GuardTable;
  readonly #outbox: Outbox;
  readonly #limits: Limits;
  readonly #pruner: Pruner;
  readonly #tasks = new Tasks();
  readonly #enlisted = new WeakMap<TransactionHooks, Sends>();
  #drainer: Drainer | undefined;
  #closing: Promise<void> | undefined;

  private constructor(
    producer: Producer,
    private readonly database: Database<Client>,
    private readonly options: GuardOptions,
  ) {
    this.#sender = producer.sender;
    this.#limits = limitsOf(options);
    this.#table = new GuardTable(
      new OwnConnections(() => (options.ownConnections ?? database).connect(), this.#limits),
      options,
    );
    this.#outbox = new Outbox(this.#sender, this.#table, this.#limits);
    this.#pruner = new Pruner(this.#sender.session, this.#table);
  }

  /** Fails unless the database can be reached, has the table, and can commit durably. The broker may be away. */
  static async attach<Client>(
    producer: Producer,
    database: Database<Client>,
    options: GuardOptions = {},
  ): Promise<Guard<Client>> {
    if (typeof database?.sqlOf !== 'function')
      throw invalid('wrap the pool, as with postgres(pool) from escrow-client/pg');
    const guard = new Guard(producer, database, options);
    try {
      await guard.#open(producer);
      return guard;
    } catch (error) {
      await guard.#table.own.close();
      throw error;
    }
  }

  /**
   * Runs `work` in a new transaction, commits, and gives what the work returned. The messages will then be delivered,
   * even if the broker is down right now. If it rejects, nothing took effect, unless `isOutcomeUnknown` says otherwise.
   */
  transaction<T>(work: Work<Client, T>, options: TransactionOptions<Client> = {}): Promise<T> {
    return this.#run(() => retrying(() => this.#transactOnce(work, options), options));
  }

  /**
   * Sends in a transaction that a framework owns. A rollback, of all of it or to a savepoint, discards the messages.
   */
  send(transaction: Client, messages: Messages): Promise<void> {
    return this.#run(async () => {
      const hooks = this.database.hooksOf?.(transaction);
      if (!hooks)
        throw invalid("this driver does not tell when a transaction ends; use the guard's `transaction` or `join`");
      const sql = this.database.sqlOf(transaction);
      await (this.#enlisted.get(hooks) ?? this.#enlist(hooks, transaction)).enter(sql, messages);
    });
  }

  /**
   * Runs `work` once, in the transaction that you have begun on `client`. Call it last before COMMIT, and roll back if
   * it rejects.
   */
  join<T>(client: Client, work: Work<Client, T>): Promise<Joined<T>> {
    return this.#run(async () => {
      const sql = this.database.sqlOf(client);
      await requireTransaction(sql);
      const sends = this.#newSends();
      const value = await sends.gather(sql, client, work).catch((error) => {
        this.#abandon(sends);
        throw error;
      });
      return { value, settle: () => this.#tasks.add(this.#settle(sends)) };
    });
  }

  /** Counts what waits in the outbox. */
  backlog(): Promise<Backlog> {
    const empty = { messages: 0, bytes: 0, refused: 0, oldest: undefined };
    return this.#run(async () => (this.#table.outbox.exists ? (await this.#outbox.count()).backlog : empty));
  }

  /** Does at once what `autoPrune` does over time, and counts the ids. */
  prune(): Promise<number> {
    return this.#run(() => this.#pruner.pruneAll());
  }

  /**
   * Lets running calls and checks finish, and closes the guard's own connections. Closing the producer does this too.
   */
  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #open(producer: Producer): Promise<void> {
    const [sender, table, create] = [this.#sender, this.#table, this.options.createTable ?? false];
    await table.open(create);
    await this.#outbox.open(create);
    await within(this.#limits.prepareTimeoutMs, sender.session.ready(), ignore).catch((error) => {
      if (!hasCode(error, 'UNAVAILABLE')) throw error;
    });
    producer.throwIfClosed();
    sender.checks.addGuard(table.databaseId, ({ id, preparedAt }) =>
      table.probe(id, preparedAt.getTime(), { brokerHasMessages: true }),
    );
    sender.session.registerAgain();
    sender.guards.add(this);
    this.#outbox.brokerIsAway = !sender.session.connected;
    this.#drainer = new Drainer(sender, table, this.#outbox, this.#limits.prepareTimeoutMs);
  }

  #run<T>(task: () => Promise<T>): Promise<T> {
    if (this.#closing) return Promise.reject(new EscrowError('CLOSED', 'the guard has been closed; attach a new one'));
    return this.#tasks.add(task());
  }

  #newSends(): Sends {
    return new Sends(this.#sender, this.#table, this.#outbox);
  }

  #enlist(hooks: TransactionHooks, transaction: Client): Sends {
    const sends = this.#newSends();
    const sql = this.database.sqlOf(transaction);
    const beforeCommit = () => {
      this.#enlisted.delete(hooks);
      return this.#run(() => sends.handOverSurvivors(sql));
    };
    const afterEnd = () => {
      this.#enlisted.delete(hooks);
      // What this cannot find out is left to the check-back.
      if (sends.handedOver) this.#tasks.add(this.#settle(sends)).catch(ignore);
      else this.#abandon(sends);
    };
    hooks.add(beforeCommit, afterEnd);
    this.#enlisted.set(hooks, sends);
    return sends;
  }

  async #transactOnce<T>(work: Work<Client, T>, { client, isolation, signal }: TransactionOptions<Client>): Promise<T> {
    const sends = this.#newSends();
    let value: T;
    try {
      await withConnection(this.database, client, async (held, db) => {
        const connection = requireClient(db, 'guard.send(transaction, message)');
        const gather = async (xid?: string) => (value = await sends.gather(held.sql, connection, work, signal, xid));
        await transact(held, gather, { isolation, untrusted: true, wantsXid: true }).catch(async (error) => {
          throw (await this.#wasCommittedByWork(held, sends)) ? new EndedByWork(error) : error;
        });
      });
    } catch (error) {
      if (!(error instanceof UnconfirmedCommit) || !sends.handedOver) {
        this.#abandon(sends);
        throw error;
      }
      if (await this.#settle(sends)) return value!;
      throw databaseError('COMMIT was not confirmed, and the database has rolled back', error.cause);
    }
    await this.#release(sends);
    return value!;
  }

  /** MySQL ends a transaction on some errors, so only the id shows whether work that failed had committed before. */
  async #wasCommittedByWork(held: Held, sends: Sends): Promise<boolean> {
    if (held.sql.dialect !== 'mysql' || !sends.workFailed || held.broken) return false;
    return transact(held, () => this.#table.keys.has(held.sql, sends.ids[0]!), {}).catch(() => false);
  }

  /** Asks the database how the transaction ended, and tells the broker. */
  async #settle(sends: Sends): Promise<boolean> {
    const { id } = sends.handedOver!;
    const verdict = await this.#table.probe(id, sends.beganAtMs).catch((cause) => {
      this.#abandon(sends, sends.handedOver?.route && id);
      const text = `the end of transaction ${id} is unclear (${textOf(cause)}). Its messages will follow the database`;
      throw new EscrowError('DATABASE', text, { outcome: 'unknown', id, cause });
    });
    if (verdict === 'commit') await this.#release(sends);
    else this.#abandon(sends);
    return verdict === 'commit';
  }

  async #release(sends: Sends): Promise<void> {
    const { id, route } = sends.handedOver!;
    this.#abandon(sends, route && id);
    if (route === 'outbox') return this.#drainer?.wake();
    if (route === 'broker') await within(this.#limits.releaseWaitMs, this.#sender.tell(id, 'commit'), ignore);
    if (this.options.autoPrune ?? true) this.#pruner.countCommit();
  }

  #abandon(sends: Sends, except?: string): void {
    for (const id of sends.ids) if (id !== except) this.#sender.abandon(id);
  }

  async #close(): Promise<void> {
    await this.#tasks.finished();
    this.#sender.checks.removeGuard(this.#table.databaseId);
    this.#sender.session.registerAgain();
    await Promise.all([this.#drainer?.stop(), this.#pruner.stop()]);
    await this.#table.own.close();
    this.#sender.guards.delete(this);
  }
}
