import { ignore, invalid, isOutcomeUnknown, throwIfAborted } from '../base/errors';
import { checkChoice } from '../base/validate';
import type { ReleasedMessage } from '../consumer/delivery';
import type { Guard } from '../guard/guard';
import type { Transaction, Work } from '../guard/sends';
import type { Database } from '../sql/database';
import { databaseError, faultOf } from '../sql/faults';
import type { TableOptions } from '../sql/key-table';
import {
  type TransactionOptions,
  requireClient,
  requireTransaction,
  retrying,
  transact,
  withConnection,
} from '../sql/transaction';
import { Admission, type IfPruned } from './admission';
import { fitsKey, keyOf } from './identity';
import { InboxTable } from './inbox-table';

export interface InboxOptions extends TableOptions {
  /** The consumer group. Groups that share the table each handle every message. */
  group: string;
  /** Default: `'refuse'`, which fails as `TOO_LATE`. */
  ifPruned?: IfPruned;
}

export interface Handled {
  /** The message had been handled before, so the work did not run. */
  repeated: boolean;
}

type InboxWork<Client> = (transaction: { readonly db: Client }) => unknown;

/** Makes a handler's SQL take effect once, however often its message comes. A retry is safe after any error. */
export class Inbox<Client> {
  readonly #table: InboxTable;
  readonly #ifPruned: IfPruned;

  private constructor(
    private readonly database: Database<Client>,
    private readonly options: InboxOptions,
  ) {
    if (typeof database?.sqlOf !== 'function')
      throw invalid('wrap the pool, as with postgres(pool) from escrow-client/pg');
    if (!fitsKey(options?.group)) throw invalid("the inbox's `group` must be the name of the consumer group");
    this.#table = new InboxTable('escrow_inbox', options);
    this.#ifPruned = checkChoice('ifPruned', options.ifPruned ?? 'refuse', ['refuse', 'run', 'skip']);
  }

  /** Fails unless the database can be reached, has the table, and can commit durably. It keeps nothing open. */
  static async open<Client>(database: Database<Client>, options: InboxOptions): Promise<Inbox<Client>> {
    const inbox = new Inbox(database, options);
    const table = inbox.#table;
    await withConnection(database, undefined, async (held) => {
      const check = () =>
        transact(held, () => table.has(held.sql, '#').then(() => table.checkDurability(held.sql)), {});
      await check().catch(async (error) => {
        if (!options.createTable || faultOf(error) !== 'no-table') throw error;
        await table.create(held.sql).then(check);
      });
    });
    return inbox;
  }

  /**
   * Commits the message's key together with the SQL of `work`. With a guard, the work can send in the same transaction.
   */
  transaction(
    message: ReleasedMessage,
    work: Work<Client, unknown>,
    options: TransactionOptions<Client> & { guard: Guard<Client> },
  ): Promise<Handled>;
  transaction(
    message: ReleasedMessage,
    work: InboxWork<Client>,
    options?: TransactionOptions<Client>,
  ): Promise<Handled>;
  async transaction(
    message: ReleasedMessage,
    work: Work<Client, unknown>,
    options: TransactionOptions<Client> & { guard?: Guard<Client> } = {},
  ): Promise<Handled> {
    const admission = await this.#admissionOf(message);
    // The guard verifies its own key, which stands or falls with ours.
    const guarded = (transaction: Transaction<Client>) =>
      admission.admit(this.database.sqlOf(transaction.db), () => work(transaction));
    try {
      await (options.guard?.transaction(guarded, options) ??
        retrying(() => this.#transactOnce(admission, work as InboxWork<Client>, options), options));
    } catch (error) {
      if (!isOutcomeUnknown(error)) await this.#conclude(admission, false, options.client);
      throw error;
    }
    await this.#conclude(admission, true, options.client);
    return { repeated: admission.repeated };
  }

  /**
   * The same inside a transaction that a framework owns, or that you have begun. Roll back if it rejects, and ack after
   * the commit.
   */
  async join(transaction: Client, message: ReleasedMessage, work: () => unknown): Promise<Handled> {
    const hooks = this.database.hooksOf?.(transaction);
    const sql = this.database.sqlOf(transaction);
    const admission = await this.#admissionOf(message);
    await requireTransaction(sql);
    let finished = false;
    // A framework takes PostgreSQL's answer to COMMIT for a success even after a swallowed error. This fails instead.
    const beforeCommit = async () => {
      if ((await admission.hasKey(sql)) && !finished && !admission.repeated) {
        throw databaseError(
          "the inbox's work has failed or is still running, so its message must not be recorded as handled",
        );
      }
    };
    hooks?.add(beforeCommit, (committed) => void this.#conclude(admission, committed && finished));
    await admission.admit(sql, work);
    await admission.verify(sql);
    finished = true;
    // Without hooks, a step of pruning need not wait for the commit: it passes over what is locked.
    if (!hooks) void this.#conclude(admission, true);
    return { repeated: admission.repeated };
  }

  /** Deletes at once this group's keys that are older than the horizon, on all topics, and counts them. */
  prune(): Promise<number> {
    return withConnection(this.database, undefined, (held) => this.#table.prune(held, this.options.group));
  }

  async #admissionOf(message: ReleasedMessage): Promise<Admission> {
    return new Admission(
      this.#table,
      await keyOf(this.options.group, message),
      message.releasedAt.getTime(),
      this.#ifPruned,
    );
  }

  #transactOnce(
    admission: Admission,
    work: InboxWork<Client>,
    { client, isolation, signal }: TransactionOptions<Client>,
  ): Promise<void> {
    return withConnection(this.database, client, (held, given) => {
      const db = requireClient(given, 'inbox.join(transaction, message, work)');
      return transact(
        held,
        async () => {
          await admission.admit(held.sql, () => work({ db }));
          throwIfAborted(signal);
          await admission.verify(held.sql);
        },
        { isolation, untrusted: true },
      );
    });
  }

  /** What fails here changes nothing about the outcome. */
  async #conclude(
    { key, releasedMs, repeated, knownNew }: Admission,
    committed: boolean,
    client?: Client,
  ): Promise<void> {
    if (!committed && knownNew) {
      await withConnection(this.database, client, (held) => this.#table.noteFailure(held, key)).catch(ignore);
    } else if (committed && !repeated && (this.options.autoPrune ?? true) && InboxTable.isTurnToPrune()) {
      await withConnection(this.database, client, (held) => this.#table.pruneStep(held, key, releasedMs)).catch(ignore);
    }
  }
}
