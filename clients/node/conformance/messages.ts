// The suite's JSON for messages and trace contexts.
import { ROOT_CONTEXT, context, defaultTextMapGetter, defaultTextMapSetter } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { W3CTraceContextPropagator } from '@opentelemetry/core';
import type { Message, StoredMessage, TraceContext } from '../src';

export interface JsonMessage {
  topic: string;
  body: string;
  tag: string;
  keys: string[];
  properties: Record<string, string>;
  ordering_key: string;
  deliver_at_ms?: number;
  expires_at_ms?: number;
  ttl_ms?: number;
  event?: { source: string; id: string; type: string; fingerprint: string };
}

export function fromJson({
  body,
  ordering_key,
  deliver_at_ms,
  expires_at_ms,
  ttl_ms,
  event,
  ...same
}: JsonMessage): Message {
  return {
    ...same,
    body: Buffer.from(body, 'base64'),
    orderingKey: ordering_key,
    deliverAt: deliver_at_ms === undefined ? undefined : new Date(deliver_at_ms),
    expiresAt: expires_at_ms === undefined ? undefined : new Date(expires_at_ms),
    ttlMs: ttl_ms,
    event: event && { ...event, fingerprint: BigInt(event.fingerprint) },
  };
}

export function toJson({
  topic,
  body,
  tag = '',
  keys,
  properties,
  orderingKey = '',
  expiresAt,
  event,
}: StoredMessage): JsonMessage {
  return {
    topic,
    tag,
    keys,
    properties,
    body: body.toString('base64'),
    ordering_key: orderingKey,
    expires_at_ms: expiresAt?.getTime(),
    event: event && {
      source: event.source,
      id: event.id,
      type: event.type,
      fingerprint: String(event.fingerprint ?? 0),
    },
  };
}

const propagator = new W3CTraceContextPropagator();
context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());

export function withTrace<T>(trace: TraceContext | undefined, run: () => T): T {
  return context.with(propagator.extract(ROOT_CONTEXT, trace, defaultTextMapGetter), run);
}

export function currentTrace(): Partial<TraceContext> | undefined {
  const trace: Partial<TraceContext> = {};
  propagator.inject(context.active(), trace, defaultTextMapSetter);
  return trace.traceparent ? trace : undefined;
}
