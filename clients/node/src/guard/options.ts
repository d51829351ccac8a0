import { HOUR_MS, MIB, checkInteger } from '../base/validate';
import type { Database } from '../sql/database';
import type { TableOptions } from '../sql/key-table';

export interface GuardOptions extends TableOptions {
  /**
   * Where the guard opens its own connections, if not as the application's pool does. It must be the same database's
   * primary.
   */
  ownConnections?: Pick<Database<unknown>, 'connect'>;
  /** How many of them it may open, up to 64. Default: 4. */
  maxConnections?: number;
  /** How long a check waits for an open transaction before it answers "unknown", up to a minute. Default: 1,000. */
  lockTimeoutMs?: number;
  /** How long the broker has to take the messages before they go to the outbox. Default: 1,000. */
  prepareTimeoutMs?: number;
  /** How long a committed transaction waits for the broker to confirm the release. Default: 2,000. */
  releaseWaitMs?: number;
  /** A transaction that would put the outbox over this fails as `OUTBOX_FULL`. Default: 1,000,000. */
  maxOutboxMessages?: number;
  /** The same for their size. Default: 1 GiB. */
  maxOutboxBytes?: number;
}

/** @internal */
export function limitsOf(options: GuardOptions) {
  return {
    maxConnections: checkInteger('maxConnections', options.maxConnections ?? 4, 1, 64),
    lockTimeoutMs: checkInteger('lockTimeoutMs', options.lockTimeoutMs ?? 1000, 1, 60_000),
    prepareTimeoutMs: checkInteger('prepareTimeoutMs', options.prepareTimeoutMs ?? 1000, 1, HOUR_MS),
    releaseWaitMs: checkInteger('releaseWaitMs', options.releaseWaitMs ?? 2000, 0, HOUR_MS),
    maxOutboxMessages: checkInteger('maxOutboxMessages', options.maxOutboxMessages ?? 1_000_000, 1),
    maxOutboxBytes: checkInteger('maxOutboxBytes', options.maxOutboxBytes ?? 1024 * MIB, 1),
  };
}

/** @internal */
export type Limits = ReturnType<typeof limitsOf>;
