import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { EscrowError, type Report, ignore, reportTo } from '../base/errors';
import { MIB, checkInteger, checkName, checkText } from '../base/validate';
import * as wire from '../protocol/generated';
import type { Body, RequestOptions, Response } from '../session/request';
import { Session } from '../session/session';
import { CheckRouter } from './checks';
import type { ProducerOptions } from './options';

/** What a producer and its guards share: the session, the ids and the send buffer. */
export class Sender {
  readonly group: string;
  readonly session: Session;
  readonly checks: CheckRouter;
  readonly report: Report;
  /** They are closed before the session. */
  readonly guards = new Set<{ close(): Promise<void> }>();
  readonly #room: { sends: number; bytes: number };
  readonly #buffered = { sends: 0, bytes: 0 };
  /** Until the broker has given one, a guard's transactions get ids that can only go through the outbox. */
  #producerId = randomBytes(8).toString('hex');
  #registered = false;
  #sequence = 0;

  constructor(options: ProducerOptions) {
    const group = checkName('producer group', options.group);
    const clientName = checkText('clientName', options.clientName ?? `${hostname().slice(0, 100)}:${process.pid}`, 128);
    this.group = group;
    this.report = reportTo(options.onError);
    this.#room = {
      sends: checkInteger('maxBufferedSends', options.maxBufferedSends ?? 100_000, 1),
      bytes: checkInteger('maxBufferedBytes', options.maxBufferedBytes ?? 256 * MIB, 1),
    };
    // The broker asks again if an answer is lost, and records a conflict if it refuses one.
    this.checks = new CheckRouter(
      options.onCheck,
      (answer) => void this.session.call('answer', answer, { expendable: true }).catch(ignore),
    );
    this.session = new Session(options, {
      registration: () => ({
        group,
        clientName,
        producerId: this.#registered ? this.#producerId : '',
        ...this.checks.registration(),
      }),
      onRegistered: (producerId) => {
        if (producerId !== this.#producerId) this.#sequence = 0;
        this.#producerId = producerId;
        this.#registered = true;
      },
      onCheck: (check) => this.checks.take(check),
    });
  }

  nextId(): string {
    return `${this.#producerId}-${++this.#sequence}`;
  }

  /** Sends or prepares, if the buffer has room. An empty buffer takes a request of any size. */
  async submit<K extends 'send' | 'prepare'>(
    kind: K,
    messages: Buffer[],
    fields: () => Body<K>,
    { signal, timeoutMs }: RequestOptions,
  ): Promise<Response<K>> {
    const bytes = messages.reduce((sum, { length }) => sum + length, 0);
    const buffered = this.#buffered;
    if (buffered.sends >= this.#room.sends || (buffered.sends > 0 && buffered.bytes + bytes > this.#room.bytes)) {
      throw new EscrowError(
        'BUFFER_FULL',
        `${buffered.sends} sends of ${buffered.bytes} bytes are unanswered; await some first`,
      );
    }
    buffered.sends += 1;
    buffered.bytes += bytes;
    try {
      return await this.session.call(kind, () => Object.assign(fields(), { messages }), { signal, timeoutMs, bytes });
    } finally {
      buffered.sends -= 1;
      buffered.bytes -= bytes;
    }
  }

  decide(id: string, verdict: 'commit' | 'rollback', options?: RequestOptions): Promise<wire.DecideResponse> {
    const outcome = verdict === 'commit' ? wire.Outcome.OUTCOME_COMMIT : wire.Outcome.OUTCOME_ROLLBACK;
    return this.session.call('decide', { id, outcome }, options);
  }

  /** Never rejects. If the decision is lost, the check-back makes it good. */
  tell(id: string, verdict: 'commit' | 'rollback'): Promise<unknown> {
    return this.decide(id, verdict, { expendable: true }).catch(ignore);
  }

  /**
   * Rolls back without waiting. An id that was never sent needs this too: the broker keeps track of only so many gaps
   * in a sequence, and would then refuse the ids of slow transactions.
   */
  abandon(id: string): void {
    void this.tell(id, 'rollback');
  }
}
