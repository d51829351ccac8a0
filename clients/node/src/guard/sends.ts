import { ignore, invalid, throwIfAborted } from '../base/errors';
import type { Sender } from '../producer/sender';
import { type EncodedMessage, encodeMessages } from '../protocol/encoding';
import type { Messages } from '../protocol/message';
import type { Sql } from '../sql/database';
import { EndedByWork, rolledBackDuringWork } from '../sql/faults';
import { requireTransaction } from '../sql/transaction';
import type { GuardTable } from './guard-table';
import type { Outbox, Route } from './outbox';

/** What the work gets. */
export interface Transaction<Client> {
  /** The connection that the transaction is open on. */
  readonly db: Client;
  /** The id of the transaction, and of its first message. */
  readonly id: string;
  /**
   * The messages are delivered if the transaction commits, and never otherwise. A bad one throws, and fails the
   * transaction.
   */
  readonly send: (messages: Messages) => void;
}

export type Work<Client, T> = (transaction: Transaction<Client>) => T | Promise<T>;

/**
 * @internal The sends of one database transaction. They stay in memory until the work is over. By then it holds all its
 * row locks, so transactions that touch the same row reach the broker in the database's order.
 */
export class Sends {
  readonly beganAtMs = Date.now();
  /** Once they have been handed over: the id that the messages have, and where they are, if there are any. */
  handedOver: { id: string; route?: Route } | undefined;
  workFailed = false;
  /** By the id whose row they stand or fall with. */
  readonly #byId = new Map<string, EncodedMessage[]>();
  readonly #all: EncodedMessage[] = [];
  #entered: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly sender: Sender,
    private readonly table: GuardTable,
    private readonly outbox: Outbox,
  ) {}

  get ids(): string[] {
    return [...this.#byId.keys()];
  }

  /**
   * Runs the work under one id, and hands its messages over. With PostgreSQL's id of a transaction that has just begun,
   * it inserts its own id only as it verifies, which is still before the broker can ask about it.
   */
  async gather<Client, T>(sql: Sql, db: Client, work: Work<Client, T>, signal?: AbortSignal, xid?: string): Promise<T> {
    const id = this.sender.nextId();
    this.#byId.set(id, this.#all);
    if (!xid) await this.table.enter(sql, id);
    let open = true;
    let refusal: Error | undefined;
    const send = (messages: Messages) => {
      if (!open) throw invalid('the work has returned, so it can no longer send; await what it starts');
      try {
        this.#add(messages);
      } catch (error) {
        throw (refusal = error as Error);
      }
    };
    this.workFailed = true;
    const value = await (async () => work({ db, id, send }))().finally(() => (open = false));
    if (refusal) throw refusal;
    throwIfAborted(signal);
    this.workFailed = false;
    await this.table.keys.requireOpen(sql, id);
    this.handedOver = await this.outbox.handOver(sql, this.#byId, xid);
    if (!this.handedOver) throw rolledBackDuringWork();
    return value;
  }

  /** Gives the messages an id and a row of their own, so that a rollback to a savepoint takes them along. */
  enter(sql: Sql, messages: Messages): Promise<void> {
    const encoded = this.#add(messages);
    const id = this.sender.nextId();
    this.#byId.set(id, encoded);
    const entered = this.#entered.then(() => requireTransaction(sql)).then(() => this.table.enter(sql, id));
    this.#entered = entered.catch(ignore);
    return entered;
  }

  /** Hands over the messages of `enter` whose rows are still there. */
  async handOverSurvivors(sql: Sql): Promise<void> {
    await this.#entered;
    if (this.#byId.size === 0) return;
    if (!(await sql.inTransaction())) throw new EndedByWork();
    this.handedOver = await this.outbox.handOver(sql, this.#byId);
  }

  #add(messages: Messages): EncodedMessage[] {
    // An empty list is what a loop over no items gives.
    const encoded = Array.isArray(messages) && messages.length === 0 ? [] : encodeMessages(messages, this.#all);
    this.#all.push(...encoded);
    return encoded;
  }
}
