import { EscrowError } from '../base/errors';
import type { Sql } from '../sql/database';
import { rolledBackDuringWork } from '../sql/faults';
import type { InboxTable } from './inbox-table';

/** What to do with a message so old that the inbox may have handled it and pruned its key. */
export type IfPruned = 'refuse' | 'run' | 'skip';

/** @internal The inbox's part in one message's transaction, which may be tried several times. */
export class Admission {
  repeated = false;
  /** If its work fails, the message may still run after the horizon. */
  knownNew = false;

  constructor(
    private readonly table: InboxTable,
    readonly key: string,
    readonly releasedMs: number,
    private readonly ifPruned: IfPruned,
  ) {}

  /**
   * Runs `work` unless the message is a repeat. A repeat commits too, since its ack must not overtake the first COMMIT.
   */
  async admit(sql: Sql, work: () => unknown): Promise<void> {
    this.knownNew = false;
    this.repeated = !(await this.table.insert(sql, this.key, this.releasedMs));
    if (this.repeated) return;
    this.knownNew = !(await this.table.mayHaveBeenPruned(sql, this.key, this.releasedMs));
    if (this.knownNew || this.ifPruned === 'run') return void (await work());
    this.repeated = this.ifPruned === 'skip';
    if (this.repeated) return;
    throw new EscrowError(
      'TOO_LATE',
      'the message is older than keys that the inbox has pruned, so it may have been handled; ' +
        'set `ifPruned` to run or to skip such messages',
    );
  }

  /** Whether the open transaction still has the key. Also raises and checks the settings for durability. */
  async hasKey(sql: Sql): Promise<boolean> {
    await this.table.requireOpen(sql, this.key);
    return (await this.table.lookUp(sql, [this.key])).missing.size === 0;
  }

  async verify(sql: Sql): Promise<void> {
    if (!(await this.hasKey(sql))) throw rolledBackDuringWork();
  }
}
