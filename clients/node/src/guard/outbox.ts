import { EscrowError, hasCode, ignore, isOutcomeUnknown } from '../base/errors';
import { within } from '../base/waiting';
import type { Sender } from '../producer/sender';
import type { EncodedMessage } from '../protocol/encoding';
import type { Sql } from '../sql/database';
import { faultOf } from '../sql/faults';
import type { Rider } from '../sql/key-table';
import type { GuardTable } from './guard-table';
import type { Limits } from './options';
import type { Backlog } from './outbox-table';
import { refuseReplica } from './own-connections';

/** Where a transaction's messages are. */
export type Route = 'broker' | 'outbox';

/** Why they go to the outbox. A blockage is an ordering key that waits there, or a limit of the broker's. */
type Obstacle = 'outage' | 'blockage';

/** Whether the error says nothing about the request, only that the broker cannot be reached. */
export const isBrokerAway = (error: unknown) => isOutcomeUnknown(error) || hasCode(error, 'UNAVAILABLE', 'BUFFER_FULL');

export const isUnusable = (error: unknown) => faultOf(error) === 'no-table' || faultOf(error) === 'denied';

/** Decides between the broker and the outbox, and keeps the outbox within its limits. */
export class Outbox {
  /** While it is, transactions do not try the broker. Only the drainer sees it come back. */
  brokerIsAway = false;
  /** What the latest count found, plus what this guard has written since, less what it has sent. */
  #backlog: Backlog = { messages: 0, bytes: 0, refused: 0, oldest: undefined };

  constructor(
    private readonly sender: Sender,
    private readonly table: GuardTable,
    private readonly limits: Limits,
  ) {}

  async open(create: boolean): Promise<void> {
    const { outbox, own } = this.table;
    if (!outbox.hasLegalName) return this.#doWithout(`the name ${outbox.name} is too long`);
    try {
      await this.#find().catch(async (error) => {
        if (!create || faultOf(error) !== 'no-table') throw error;
        await own.use(({ sql }) => refuseReplica(sql).then(() => outbox.create(sql)));
        await this.#find();
      });
    } catch (error) {
      // Any other error may pass, and hide rows whose keys must not be overtaken.
      if (!isUnusable(error)) throw error;
      return this.#doWithout(error);
    }
    // So that the limits hold from the first transaction. The drainer reports a count that fails.
    await this.count().catch(ignore);
  }

  async count(): Promise<{ backlog: Backlog; lastSeq: number }> {
    const { outbox, own } = this.table;
    if (!outbox.exists) await this.#find();
    const count = await own.transact((sql) => outbox.count(sql));
    this.#backlog = { ...count.backlog };
    return count;
  }

  subtract({ messages, bytes }: { messages: number; bytes: number }): void {
    this.#backlog.messages = Math.max(this.#backlog.messages - messages, 0);
    this.#backlog.bytes = Math.max(this.#backlog.bytes - bytes, 0);
  }

  /**
   * Verifies the transaction, and leaves the messages of the sends that are still part of it with the broker or in the
   * outbox, under the first of their ids. Gives undefined if none of them is.
   */
  async handOver(
    sql: Sql,
    sends: ReadonlyMap<string, readonly EncodedMessage[]>,
    xid?: string,
  ): Promise<{ id: string; route?: Route } | undefined> {
    const { exists } = this.table.outbox;
    const away = exists && this.brokerIsAway;
    const keys = exists && !away ? this.table.outbox.holdsKeysOf(sql.dialect, [...sends.values()].flat()) : undefined;
    const ids = [...sends.keys()];
    const { missing, rider } = await (xid
      ? this.table.enterAndVerify(sql, ids[0]!, xid, keys)
      : this.table.verify(sql, ids, keys));
    const survivors = ids.filter((each) => !missing.has(each));
    const [id] = survivors;
    const messages = survivors.flatMap((each) => sends.get(each)!);
    if (id === undefined) return undefined;
    if (messages.length === 0) return { id };

    const behind = rider === 'yes' || (rider === 'maybe' && (await this.#holdsKeys(keys!)));
    const obstacle = away ? 'outage' : behind ? 'blockage' : await this.#prepare(id, messages, exists);
    if (!obstacle) return { id, route: 'broker' };
    this.#reserve(messages, obstacle);
    await this.table.outbox.insert(sql, id, this.sender.group, messages);
    return { id, route: 'outbox' };
  }

  /** Once found, the table counts for good, since it may hold rows even while it cannot be read. */
  async #find(): Promise<void> {
    const { outbox, own } = this.table;
    await own.transact((sql) => outbox.look(sql).then(() => outbox.checkDurability(sql)));
    outbox.exists = true;
  }

  #doWithout(cause: unknown): void {
    this.sender.report('the guard has no outbox, so its transactions fail while the broker is away', cause);
  }

  /**
   * The transaction's snapshot may lack the rows of one whose locks it has waited for. No answer counts as yes: behind
   * a pooler, the transactions that wait here may hold all of the server's connections.
   */
  #holdsKeys({ text, parameters }: Rider): Promise<boolean> {
    const asking = this.table.own.transact(
      async (sql) => (await sql.query(`SELECT ${text}`, parameters)).rows[0]?.[0] === 'yes',
    );
    return within(this.limits.prepareTimeoutMs, asking, () => true).catch(() => true);
  }

  /** Gives nothing if the broker took the messages. */
  async #prepare(id: string, messages: readonly EncodedMessage[], hasOutbox: boolean): Promise<Obstacle | undefined> {
    const timeoutMs = hasOutbox ? this.limits.prepareTimeoutMs : undefined;
    try {
      await this.sender.submit(
        'prepare',
        messages.map(({ bytes }) => bytes),
        () => ({ id, guard: this.table.databaseId }),
        { timeoutMs },
      );
      return undefined;
    } catch (error) {
      if (hasOutbox && isBrokerAway(error)) this.brokerIsAway = true;
      if (hasOutbox && (isBrokerAway(error) || hasCode(error, 'STORAGE_FULL', 'STALE_ID'))) return 'outage';
      if (hasOutbox && hasCode(error, 'LIMIT_REACHED')) return 'blockage';
      if (!isOutcomeUnknown(error)) throw error;
      // Whether the halves arrived makes no difference, since the database will not commit.
      throw new EscrowError('UNAVAILABLE', 'the broker did not confirm the messages in time; it is safe to try again', {
        id,
        cause: error,
      });
    }
  }

  #reserve(messages: readonly EncodedMessage[], obstacle: Obstacle): void {
    const backlog = this.#backlog;
    const bytes = messages.reduce((sum, message) => sum + message.bytes.length, 0);
    // What is blocked for good must leave room for an outage.
    const share = obstacle === 'blockage' && backlog.refused > 0 ? 2 : 1;
    if (
      backlog.messages + messages.length > this.limits.maxOutboxMessages / share ||
      backlog.bytes + bytes > this.limits.maxOutboxBytes / share
    ) {
      const remedy = share === 2 ? 'see its column `refusal`' : 'bring the broker back';
      throw new EscrowError(
        'OUTBOX_FULL',
        `the outbox ${this.table.outbox.name} is full, with ${backlog.messages} messages of ` +
          `${backlog.bytes} bytes; ${remedy}, or raise maxOutboxMessages and maxOutboxBytes`,
      );
    }
    backlog.messages += messages.length;
    backlog.bytes += bytes;
  }
}
