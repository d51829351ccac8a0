import { EscrowError, aborted, ignore, throwIfAborted } from '../base/errors';
import { KIB } from '../base/validate';
import { onAbort } from '../base/waiting';
import { type Fields, toNumber } from '../protocol/codec';
import * as wire from '../protocol/generated';
import { type Body, type Kind, Request, type RequestOptions, type Response, errorOf } from './request';

export const HANDSHAKE_ID = 1;

// Small enough that the client, the broker and its disk can each work on another.
const FRAME_BYTES = 256 * KIB;
const FRAME_COMMANDS = 512;
const FIRST_PAUSE_MS = 5;
const MAX_PAUSE_DOUBLINGS = 6;

export interface TableListener {
  /** There is something to write. */
  onQueued(): void;
  onEmpty(): void;
  /** Why there is no stream, if there is none. */
  trouble(): string;
}

/** The unanswered requests: what to write next, what to repeat, and when to give up. */
export class RequestTable {
  /** In the order of their submission. */
  readonly #unanswered = new Map<number, Request>();
  readonly #queuedStarts = new Set<Request>();
  readonly #queuedFirst = new Set<Request>();
  readonly #queuedOthers = new Set<Request>();
  #lastId = HANDSHAKE_ID;
  #lastStart: Request | undefined;
  /** Runs after a RETRY_LATER, and holds back sends and prepares. */
  #pause: NodeJS.Timeout | undefined;
  #lastDeferral = '';

  constructor(
    private readonly timeoutMs: number,
    private readonly listener: TableListener,
  ) {}

  get size(): number {
    return this.#unanswered.size;
  }

  /** A `body` that is a function is called once, when the request is first written. */
  submit<K extends Kind>(kind: K, body: Body<K> | (() => Body<K>), options: RequestOptions): Promise<Response<K>> {
    return new Promise((resolve, reject) => {
      throwIfAborted(options.signal);
      const request = new Request(++this.#lastId, kind, body, options, resolve, reject);
      this.#unanswered.set(request.id, request);
      if (request.startsWork) {
        request.previous = this.#lastStart;
        if (this.#lastStart) this.#lastStart.next = request;
        this.#lastStart = request;
      }
      this.#startTimer(request);
      request.stopListening = options.signal && onAbort(options.signal, () => this.#abort(request));
      this.#queueOf(request).add(request);
      this.listener.onQueued();
    });
  }

  takeFrame(): Fields<wire.ClientFrame> | undefined {
    const commands: Fields<wire.Command>[] = [];
    let bytes = 0;
    const empties = (queue: Set<Request>) => {
      for (const request of queue) {
        bytes += request.options.bytes ?? 0;
        if (commands.length === FRAME_COMMANDS || (commands.length > 0 && bytes > FRAME_BYTES)) return false;
        queue.delete(request);
        request.inFlight = true;
        if (request.options.waitMs) this.#startTimer(request, request.options.waitMs);
        commands.push(request.toCommand());
      }
      return true;
    };
    if (empties(this.#queuedFirst) && empties(this.#queuedOthers) && !this.#pause) empties(this.#queuedStarts);
    return commands.length > 0 ? { commands, alone: commands.length === this.size } : undefined;
  }

  answer(reply: wire.Reply): void {
    const request = this.#unanswered.get(toNumber(reply.requestId));
    if (!request?.inFlight) return;
    const response = reply[request.kind];
    if (response) {
      this.#remove(request);
      request.resolve(response as never);
    } else if (reply.error?.code === wire.ErrorCode.RETRY_LATER) {
      this.#defer(request, reply.error.message);
    } else if (reply.error) {
      this.#fail(request, request.errorAfter(errorOf(reply.error)));
    } else {
      this.#fail(
        request,
        new EscrowError('UNSUPPORTED', 'the reply does not match the request', { outcome: 'unknown' }),
      );
    }
  }

  streamEnded(): void {
    for (const request of this.#unanswered.values()) {
      if (request.inFlight) {
        request.maybeApplied = true;
        request.options.onReplyLost?.();
      }
      // The time that a pull spent waiting at the broker was not lost to trouble.
      if (request.inFlight && request.options.waitMs) this.#startTimer(request);
      request.inFlight = false;
      // A cancel means nothing to another stream.
      if (request.cancelled || request.kind === 'cancel')
        this.#fail(request, new EscrowError('ABORTED', 'it was cancelled'));
    }
    this.#requeue();
  }

  failAll(errorFor: (request: Request) => EscrowError): void {
    for (const request of this.#unanswered.values()) this.#fail(request, errorFor(request));
    this.#requeue();
  }

  dropExpendable(): void {
    for (const request of this.#unanswered.values()) {
      if (request.options.expendable)
        this.#fail(request, new EscrowError('CLOSED', 'the client is closing', { outcome: request.outcome }));
    }
  }

  #queueOf(request: Request): Set<Request> {
    if (request.options.first) return this.#queuedFirst;
    return request.startsWork ? this.#queuedStarts : this.#queuedOthers;
  }

  #requeue(): void {
    clearTimeout(this.#pause);
    this.#pause = undefined;
    this.#queuedStarts.clear();
    this.#queuedFirst.clear();
    this.#queuedOthers.clear();
    for (const request of this.#unanswered.values()) if (!request.inFlight) this.#queueOf(request).add(request);
    this.listener.onQueued();
  }

  #defer(request: Request, why: string): void {
    request.inFlight = false;
    if (request.cancelled) return this.#abort(request);
    this.#lastDeferral = why;
    const pauseMs = FIRST_PAUSE_MS << Math.min(request.deferrals++, MAX_PAUSE_DOUBLINGS);
    this.#pause ??= setTimeout(() => this.#requeue(), pauseMs);
  }

  #abort(request: Request): void {
    if (request.kind === 'pull' && request.inFlight) {
      request.cancelled = true;
      this.submit('cancel', { requestId: request.id }, {}).catch(ignore);
    } else {
      this.#fail(request, aborted(request.options.signal!, request.kind === 'pull' ? 'not-done' : request.outcome));
    }
  }

  #startTimer(request: Request, extraMs = 0): void {
    const timeoutMs = request.options.timeoutMs ?? this.timeoutMs;
    clearTimeout(request.timer);
    request.timer = setTimeout(() => this.#fail(request, this.#overdue(request, timeoutMs)), timeoutMs + extraMs);
  }

  #overdue({ inFlight, deferrals, outcome }: Request, timeoutMs: number): EscrowError {
    const deferred = !inFlight && (deferrals > 0 || this.#pause);
    const cause = this.listener.trouble() || (deferred ? this.#lastDeferral : 'the broker or the network is too slow');
    const text =
      outcome === 'unknown'
        ? `the broker did not answer within ${timeoutMs} ms (${cause}); the request may have taken effect`
        : `no broker took the request within ${timeoutMs} ms (${cause}); it is safe to try again`;
    return new EscrowError('UNAVAILABLE', text, { outcome });
  }

  #fail(request: Request, error: EscrowError): void {
    this.#remove(request);
    request.reject(error);
  }

  #remove(request: Request): void {
    const { previous, next } = request;
    if (previous) previous.next = next;
    if (next) next.previous = previous;
    if (this.#lastStart === request) this.#lastStart = previous;
    clearTimeout(request.timer);
    request.stopListening?.();
    this.#queueOf(request).delete(request);
    this.#unanswered.delete(request.id);
    if (this.size === 0) this.listener.onEmpty();
  }
}
