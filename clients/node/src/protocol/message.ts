// Messages, as the application sends them and as it gets them back.
import type { TraceContext } from '../base/trace';
import { toNumber } from './codec';
import type * as wire from './generated';

/**
 * The context attributes of CloudEvents 1.0. The broker drops a second event with the same source and id on a topic.
 */
export interface Event {
  source: string;
  id: string;
  type: string;
  subject?: string;
  /** RFC 3339. */
  time?: string;
  dataContentType?: string;
  dataSchema?: string;
  /** For a source that may use an id again: a 64-bit digest of the content. */
  fingerprint?: bigint;
}

/** All but the topic and the body may take 32 KiB together. */
export interface Message {
  topic: string;
  /** Up to 4 MiB. A string is sent as UTF-8. */
  body: string | Uint8Array;
  /** A short label for the kind of message. */
  tag?: string;
  /** Business keys, such as an order number. At most 128. */
  keys?: readonly string[];
  /** At most 128. */
  properties?: Readonly<Record<string, string>>;
  /** Messages of one topic with the same ordering key are delivered one at a time, in order. At most 256 bytes. */
  orderingKey?: string;
  /** It is delivered no earlier than this, up to 366 days ahead, and can be recalled until then. */
  deliverAt?: Date;
  /** After this, no group is given the message. */
  expiresAt?: Date;
  /** The same, counted from the call that sends it, up to 100 years. With both, the earlier counts. */
  ttlMs?: number;
  event?: Event;
}

/** One message, or up to 1,024 of 8 MiB together. */
export type Messages = Message | readonly Message[];

/** Where a message was released to consumers. */
export interface Placement {
  topic: string;
  /** Undefined while it waits for its time or its ordering key, and for a duplicate. */
  offset: number | undefined;
  /** It was dropped, since its event had been committed to this topic before. */
  duplicate: boolean;
}

/** @internal */
export function placementOf({ topic, offset, held, duplicate, dropped }: wire.Placement): Placement {
  return { topic, offset: held || duplicate || dropped ? undefined : toNumber(offset), duplicate };
}

/** What a RocketMQ client said of its message. */
export interface Origin {
  messageId: string;
  /** The body is compressed, as gzip or zlib. */
  compressed: boolean;
}

/** A message with what the broker knows of it. */
export class StoredMessage implements Message {
  /** The same on every delivery. */
  readonly id: string;
  /** The transaction, or plain send, that it was part of. */
  readonly transactionId: string;
  readonly topic: string;
  readonly body: Buffer;
  readonly tag: string | undefined;
  readonly keys: string[];
  readonly properties: Record<string, string>;
  readonly orderingKey: string | undefined;
  readonly deliverAt: Date | undefined;
  readonly expiresAt: Date | undefined;
  readonly event: Event | undefined;
  readonly origin: Origin | undefined;
  readonly sentAt: Date;
  /** The sender's W3C trace context. */
  readonly trace: TraceContext | undefined;

  /** @internal */
  constructor({ message, transactionId, part, sentAtMs }: wire.StoredMessage) {
    const { topic, body, tag, keys, properties, orderingKey, deliverAtMs, expiresAtMs, event, origin } = message!;
    this.id = part === 0 ? transactionId : `${transactionId}.${part}`;
    this.transactionId = transactionId;
    this.topic = topic;
    this.body = body.length > 0 ? body : Buffer.alloc(0);
    this.tag = tag || undefined;
    this.keys = keys;
    this.properties = properties;
    this.orderingKey = orderingKey || undefined;
    this.deliverAt = dateOf(deliverAtMs);
    this.expiresAt = dateOf(expiresAtMs);
    this.event = event ? eventOf(event) : undefined;
    this.origin = origin ? { messageId: origin.messageId, compressed: origin.compressed } : undefined;
    this.sentAt = new Date(toNumber(sentAtMs));
    const traceparent = properties.traceparent ?? origin?.traceContext;
    this.trace = traceparent ? { traceparent, tracestate: properties.tracestate } : undefined;
  }

  /** The body as UTF-8. */
  text(): string {
    return this.body.toString();
  }

  json<T = unknown>(): T {
    return JSON.parse(this.text()) as T;
  }
}

/** Another client may have sent a time beyond the last that a Date holds. */
function dateOf(unixMs: wire.Int64): Date | undefined {
  return toNumber(unixMs) === 0 ? undefined : new Date(Math.min(toNumber(unixMs), 8.64e15));
}

/** A decoded message owns only the fields that were set. */
function eventOf({ fingerprint, ...attributes }: wire.Event): Event {
  const digest = BigInt(fingerprint.toString());
  return digest === 0n ? attributes : { ...attributes, fingerprint: digest };
}
