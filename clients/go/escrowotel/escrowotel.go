// Package escrowotel carries OpenTelemetry's trace context from senders to handlers:
//
//	config := escrow.Config{Brokers: brokers, Group: "orders", Propagator: escrowotel.Propagator{}}
package escrowotel

import (
	"context"

	"go.opentelemetry.io/otel/propagation"

	"escrow.example/escrow"
)

// Propagator is an escrow.Propagator for the span in a context.
type Propagator struct{}

// Inject returns the context of ctx's span.
func (Propagator) Inject(ctx context.Context) escrow.TraceContext {
	headers := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, headers)
	return escrow.TraceContext{Parent: headers["traceparent"], State: headers["tracestate"]}
}

// Extract makes the sender's span the remote parent of those that begin under the result.
func (Propagator) Extract(ctx context.Context, trace escrow.TraceContext) context.Context {
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": trace.Parent, "tracestate": trace.State})
}
