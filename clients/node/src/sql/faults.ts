import { EscrowError } from '../base/errors';

/** Why the server refused a statement. `conflict` is a deadlock or a serialization failure. */
export type Fault = 'conflict' | 'duplicate' | 'constraint' | 'lock-timeout' | 'no-table' | 'denied';

const BY_SQLSTATE = new Map<unknown, Fault>([
  ['40001', 'conflict'],
  ['40P01', 'conflict'],
  ['23505', 'duplicate'],
  ['25P02', 'constraint'],
  ['55P03', 'lock-timeout'],
  ['42P01', 'no-table'],
  ['42501', 'denied'],
]);
const BY_MYSQL_ERRNO = new Map<unknown, Fault>([
  [1213, 'conflict'],
  [1020, 'conflict'],
  [1062, 'duplicate'],
  [1205, 'lock-timeout'],
  [1146, 'no-table'],
  [1142, 'denied'],
  [1143, 'denied'],
  [1044, 'denied'],
]);

/** Looks through a few causes, since frameworks and applications wrap the driver's errors. */
export function faultOf(error: unknown, depth = 4): Fault | undefined {
  if (typeof error !== 'object' || error === null || depth === 0) return undefined;
  if (error instanceof EscrowError && error.code === 'ROLLED_BACK') return 'conflict';
  const { code, errno, sqlState, cause } = error as Record<string, unknown>;
  const fault = sqlState === undefined ? BY_SQLSTATE.get(code) : BY_MYSQL_ERRNO.get(errno);
  if (fault) return fault;
  const state = sqlState ?? code;
  return typeof state === 'string' && /^23\w{3}$/.test(state) ? 'constraint' : faultOf(cause, depth - 1);
}

export const databaseError = (text: string, cause?: unknown) => new EscrowError('DATABASE', text, { cause });

export function rolledBackDuringWork(): EscrowError {
  return new EscrowError('ROLLED_BACK', 'the transaction was rolled back during the work, as by a deadlock');
}

export class EndedByWork extends EscrowError {
  constructor(cause?: unknown) {
    const text =
      'the transaction ended during the work, so some of its SQL may have been committed, while nothing was sent. ' +
      'The work must let its errors through, and must not commit, roll back or, in MySQL, change tables';
    super('DATABASE', text, { outcome: 'unknown', cause });
  }
}

export class UnconfirmedCommit extends EscrowError {
  constructor(why: string, cause: unknown) {
    super('DATABASE', `COMMIT was not confirmed (${why})`, { outcome: 'unknown', cause });
  }
}
