// W3C trace context, through OpenTelemetry if the application has it.
import type * as OpenTelemetry from '@opentelemetry/api';

export interface TraceContext {
  traceparent: string;
  tracestate?: string;
}

function loadOpenTelemetry(): typeof OpenTelemetry | undefined {
  try {
    // eslint-disable-next-line @typescript-eslint/no-require-imports -- An import would make sends wait.
    return require('@opentelemetry/api') as typeof OpenTelemetry;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'MODULE_NOT_FOUND') return undefined;
    throw error;
  }
}

const api = loadOpenTelemetry();

export function activeTrace(): TraceContext | undefined {
  const span = api?.trace.getSpanContext(api.context.active());
  if (!span || !api?.isSpanContextValid(span)) return undefined;
  const traceparent = `00-${span.traceId}-${span.spanId}-${span.traceFlags.toString(16).padStart(2, '0')}`;
  const tracestate = span.traceState?.serialize();
  return tracestate ? { traceparent, tracestate } : { traceparent };
}

/** Calls `run` with the sender's span as the parent, and never with that of whoever subscribed. */
export function inTrace<T>(trace: TraceContext | undefined, run: () => T): T {
  if (!api) return run();
  const [, traceId, spanId, flags] =
    /^[\da-f]{2}-([\da-f]{32})-([\da-f]{16})-([\da-f]{2})/.exec(trace?.traceparent ?? '') ?? [];
  if (!traceId || !spanId || !flags) return api.context.with(api.ROOT_CONTEXT, run);
  const traceState = trace?.tracestate ? api.createTraceState(trace.tracestate) : undefined;
  const span = { traceId, spanId, traceFlags: parseInt(flags, 16), traceState, isRemote: true };
  return api.context.with(api.trace.setSpanContext(api.ROOT_CONTEXT, span), run);
}
