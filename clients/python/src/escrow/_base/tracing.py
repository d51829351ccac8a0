"""W3C trace context, through OpenTelemetry if the application has installed it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

try:
    from opentelemetry import context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
except ImportError:
    _propagator = None
else:
    _propagator = TraceContextTextMapPropagator()


def current_headers() -> dict[str, str]:
    headers: dict[str, str] = {}
    if _propagator:
        _propagator.inject(headers)
    return headers


@contextmanager
def continued(headers: Mapping[str, str]) -> Iterator[None]:
    """Makes the headers' span the current one, or none if they name none."""
    if not _propagator:
        yield
        return
    token = context.attach(_propagator.extract(headers, context.Context()))
    try:
        yield
    finally:
        context.detach(token)
