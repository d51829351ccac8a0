import { inspect } from 'node:util';

/** Why the broker refused a request. `protos/escrow/v1/types.proto` explains each. */
export type RefusalCode =
  | 'INVALID_ARGUMENT'
  | 'TOO_LARGE'
  | 'TOPIC_NOT_FOUND'
  | 'GROUP_NOT_FOUND'
  | 'TRANSACTION_NOT_FOUND'
  | 'STALE_ID'
  | 'CONFLICT'
  | 'LEASE_LOST'
  | 'LIMIT_REACHED'
  | 'STORAGE_FULL'
  | 'DAMAGED'
  | 'UNSUPPORTED'
  | 'INVALID_FILTER'
  | 'TOO_LATE'
  | 'INCOMPLETE'
  | 'FENCED'
  | 'IN_USE'
  | 'UNAUTHENTICATED'
  | 'PERMISSION_DENIED';

export type ErrorCode =
  | RefusalCode
  /** No broker answered in time. */
  | 'UNAVAILABLE'
  /** The call's `AbortSignal` fired. */
  | 'ABORTED'
  | 'CLOSED'
  | 'BUFFER_FULL'
  | 'OUTBOX_FULL'
  /** The database is not as the guard or the inbox needs it, or did not confirm a COMMIT. */
  | 'DATABASE'
  /** The database rolled the transaction back during the work, as after a deadlock. */
  | 'ROLLED_BACK'
  /** The local work ran, and the check-back will settle its transaction. */
  | 'UNDECIDED';

export interface ErrorDetails {
  outcome?: 'not-done' | 'unknown';
  id?: string;
  cause?: unknown;
}

export class EscrowError extends Error {
  /** After `'not-done'` it is safe to try again. After `'unknown'` the call may have taken effect. */
  readonly outcome: 'not-done' | 'unknown';
  /** The send or transaction that it is about. */
  id: string | undefined;

  constructor(
    readonly code: ErrorCode,
    message: string,
    { outcome = 'not-done', id, cause }: ErrorDetails = {},
  ) {
    super(outcome === 'unknown' ? `outcome unknown: ${message}` : message, cause === undefined ? {} : { cause });
    this.name = code === 'ABORTED' ? 'AbortError' : 'EscrowError';
    this.outcome = outcome;
    this.id = id;
  }
}

/** Whether the call that threw this may have taken effect. */
export function isOutcomeUnknown(error: unknown): error is EscrowError & { outcome: 'unknown' } {
  return error instanceof EscrowError && error.outcome === 'unknown';
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): boolean {
  return error instanceof EscrowError && codes.includes(error.code);
}

export const invalid = (message: string) => new EscrowError('INVALID_ARGUMENT', message);

export function aborted(signal: AbortSignal, outcome?: 'not-done' | 'unknown'): EscrowError {
  return new EscrowError('ABORTED', 'the call was aborted', { outcome, cause: signal.reason });
}

export function throwIfAborted(signal: AbortSignal | undefined): void {
  if (signal?.aborted) throw aborted(signal);
}

export function textOf(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return error.errors.map(textOf).join('; ');
  if (error instanceof Error) return error.message;
  // String() throws for some objects, and says nothing about the others.
  return typeof error === 'string' ? error : inspect(error);
}

/** For a failure that something else makes good, such as the check-back. */
export function ignore(): undefined {}

/** Hears of trouble that the library rides out. Without one, each is a process warning. */
export type ErrorListener = (error: Error) => void;

export type Report = (what: string, cause?: unknown) => void;

/** Makes a `Report` that never throws. */
export function reportTo(listener: ErrorListener | undefined): Report {
  // The text may quote a message, which must not reach a terminal as control codes.
  const warn = (text: string) =>
    process.emitWarning(
      text.replace(/\p{Cc}/gu, (control) => encodeURIComponent(control)),
      'EscrowWarning',
    );
  return (what, cause) => {
    const error = cause === undefined ? new Error(what) : new Error(`${what}: ${textOf(cause)}`, { cause });
    if (!listener) return warn(error.message);
    try {
      listener(error);
    } catch (thrown) {
      warn(`${error.message} (and onError threw: ${textOf(thrown)})`);
    }
  };
}
