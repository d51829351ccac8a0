import { EscrowError, type RefusalCode } from '../base/errors';
import type { Fields } from '../protocol/codec';
import * as wire from '../protocol/generated';

export type Kind = Exclude<keyof wire.Command, 'requestId' | 'after'>;
export type Body<K extends Kind> = Fields<NonNullable<wire.Command[K]>>;
export type Response<K extends Kind> = NonNullable<wire.Reply[K]>;

export interface RequestOptions {
  /** A pull that a stream has is only told to stop waiting. It still gets its reply, which may hold messages. */
  signal?: AbortSignal;
  /** In place of the session's. */
  timeoutMs?: number;
  /** How much longer a pull may stay at the broker. */
  waitMs?: number;
  /** The check-back makes up for its loss, so a close does not wait for a broker to come back for it. */
  expendable?: boolean;
  /** It goes ahead of the requests that wait to be written, as when a pull depends on it. */
  first?: boolean;
  /** About how much of a frame it takes. */
  bytes?: number;
  /** Called when a stream breaks while it has the request, which may have taken effect. */
  onReplyLost?: () => void;
}

export function errorOf({ code, message }: wire.Error): EscrowError {
  const name = code === wire.ErrorCode.RETRY_LATER ? 'UNAVAILABLE' : (wire.ErrorCode[code] as RefusalCode | undefined);
  return new EscrowError(name ?? 'UNSUPPORTED', message);
}

export function refusedRepeat({ code, message }: EscrowError): EscrowError {
  const text = `the reply to an earlier try was lost, and the repeat was refused: ${message}`;
  return new EscrowError(code, text, { outcome: 'unknown' });
}

/** A command from its submission to its final reply, over any number of tries. */
export class Request {
  inFlight = false;
  /** A stream has broken while it had this. */
  maybeApplied = false;
  cancelled = false;
  deferrals = 0;
  timer: NodeJS.Timeout | undefined;
  stopListening: (() => void) | undefined;
  /** The unanswered sends and prepares around this one. */
  previous: Request | undefined;
  next: Request | undefined;
  #body: object | (() => object);

  constructor(
    readonly id: number,
    readonly kind: Kind,
    body: object | (() => object),
    readonly options: RequestOptions,
    readonly resolve: (response: never) => void,
    readonly reject: (error: EscrowError) => void,
  ) {
    this.#body = body;
  }

  /** Such requests keep their order, and the others go ahead of them. */
  get startsWork(): boolean {
    return this.kind === 'send' || this.kind === 'prepare';
  }

  /** What can be said of it without its reply. */
  get outcome(): 'not-done' | 'unknown' {
    return this.inFlight || this.maybeApplied ? 'unknown' : 'not-done';
  }

  toCommand(): Fields<wire.Command> {
    if (typeof this.#body === 'function') this.#body = (this.#body as () => object)();
    const command: Fields<wire.Command> = {
      requestId: this.id,
      after: this.startsWork ? (this.previous?.id ?? 0) : undefined,
    };
    command[this.kind] = this.#body;
    return command;
  }

  /** A refusal of the latest try may say nothing about an earlier one. */
  errorAfter(refusal: EscrowError): EscrowError {
    // A pull whose reply was lost has only taken leases, and an attach a claim. Both run out.
    const harmless = this.kind === 'pull' || this.kind === 'read' || this.kind === 'attach';
    const final = ['CONFLICT', 'FENCED', 'INVALID_ARGUMENT', 'TOO_LARGE'].includes(refusal.code);
    if (!this.maybeApplied || harmless || final) return new EscrowError(refusal.code, refusal.message);
    return refusedRepeat(refusal);
  }
}
