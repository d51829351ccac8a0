import { textOf } from '../base/errors';
import { HOUR_MS, checkInteger } from '../base/validate';
import { toNumber } from '../protocol/codec';
import * as wire from '../protocol/generated';
import { type Placement, StoredMessage, placementOf } from '../protocol/message';
import type { Receipts } from './receipts';

const MAX_DELAY_MS = 12 * HOUR_MS;
const MAX_REASON_BYTES = 512;

function reasonOf(cause: unknown): string | undefined {
  if (cause === undefined) return undefined;
  const kind = cause instanceof Error && cause.name !== 'Error' ? `${cause.name}: ` : '';
  // This writes only whole characters, and mends lone surrogates.
  const bytes = Buffer.alloc(MAX_REASON_BYTES);
  return bytes.toString('utf8', 0, bytes.write(kind + textOf(cause)));
}

/** Why a group gave up on a message. */
export interface Death {
  cause: 'exhausted' | 'rejected' | 'lease_expired' | 'unwanted';
  /** The deliveries that reached a handler. */
  attempts: number;
  /** What the last handler threw or said, or else empty. */
  reason: string;
}

function deathOf({ cause, attempts, reason }: wire.Death): Death {
  return { cause: String(wire.DeathCause[cause]).toLowerCase() as Death['cause'], attempts, reason };
}

/** A message at its place in a topic. */
export class ReleasedMessage extends StoredMessage {
  readonly offset: number;
  readonly releasedAt: Date;
  /** On a dead-letter topic: where the message was when its group gave up on it. */
  readonly deadLetterOf: Placement | undefined;
  /** Of a dead letter that comes from `read`. */
  readonly death: Death | undefined;

  /** @internal */
  constructor({ stored, offset, releasedAtMs, deadLetterOf, death }: wire.Delivery) {
    super(stored!);
    this.offset = toNumber(offset);
    this.releasedAt = new Date(toNumber(releasedAtMs));
    this.deadLetterOf = deadLetterOf ? placementOf(deadLetterOf) : undefined;
    this.death = death ? deathOf(death) : undefined;
  }
}

/** A message that is leased to this consumer. Unless it is acknowledged, it comes again with the same `id`. */
export class Delivery extends ReleasedMessage {
  /** Counts this group's deliveries of the message from 1. */
  readonly attempt: number;
  /** The same, without the deliveries that a consumer gave back unhandled. */
  readonly deliveryCount: number;
  readonly #staleAtMs: number;
  readonly #receipt: string;
  readonly #receipts: Receipts;
  readonly #returnOnDisconnect: boolean | undefined;
  #settled = false;

  /** @internal */
  constructor(delivery: wire.Delivery, receipts: Receipts, returnOnDisconnect?: boolean) {
    super(delivery);
    this.attempt = delivery.attempt;
    this.deliveryCount = delivery.deliveryCount;
    // One that seems to arrive expired shows only that the clocks differ.
    const expiresAtMs = toNumber(delivery.expiresAtMs);
    this.#staleAtMs = expiresAtMs > Date.now() ? expiresAtMs : Infinity;
    this.#receipt = delivery.receipt;
    this.#receipts = receipts;
    this.#returnOnDisconnect = returnOnDisconnect;
  }

  /** Whether `ack`, `retry` or `reject` has been called. */
  get settled(): boolean {
    return this.#settled;
  }

  /** The message is done with, and never returns to this group. */
  ack(): Promise<void> {
    this.#settled = true;
    return this.#receipts.submit('ack', this.#receipt);
  }

  /**
   * Has it come again after `delayMs`, or else after the group's back-off. After its last attempt it becomes a dead
   * letter. Operators see the first 512 bytes of `reason`, which is a text or an error.
   */
  async retry(delayMs?: number, reason?: unknown): Promise<void> {
    if (delayMs !== undefined) checkInteger('delayMs', delayMs, 0, MAX_DELAY_MS);
    this.#settled = true;
    await this.#receipts.submit('nack', this.#receipt, { delayMs, reason: reasonOf(reason) });
  }

  /** No retry can help: makes it a dead letter now. `reason` is as for `retry`. */
  reject(reason?: unknown): Promise<void> {
    this.#settled = true;
    return this.#receipts.submit('nack', this.#receipt, { deadLetter: true, reason: reasonOf(reason) });
  }

  /** Makes the lease end `leaseMs` from now. Only `pull` leaves that to you. */
  async extend(leaseMs: number): Promise<void> {
    await this.#receipts.submit('extend', this.#receipt, {
      leaseMs: checkInteger('leaseMs', leaseMs, 1, MAX_DELAY_MS),
      returnOnDisconnect: this.#returnOnDisconnect,
    });
  }

  /** @internal Whether it has expired since it arrived. */
  get stale(): boolean {
    return Date.now() >= this.#staleAtMs;
  }

  /** @internal */
  giveBack(): Promise<void> {
    this.#settled = true;
    return this.#receipts.giveBack(this.#receipt);
  }
}
