package escrow.internal.session;

import escrow.Message;
import escrow.StoredMessage;
import escrow.v1.Types;
import io.opentelemetry.api.trace.Span;
import io.opentelemetry.api.trace.propagation.W3CTraceContextPropagator;
import io.opentelemetry.context.Context;
import io.opentelemetry.context.propagation.TextMapGetter;
import java.util.Map;
import java.util.concurrent.Callable;

/** Carries the W3C trace context in a message's properties, if OpenTelemetry is there. */
public final class Tracing {
  private static final String TRACEPARENT = "traceparent";
  private static final boolean AVAILABLE = isAvailable();

  private Tracing() {}

  /** The message as it is sent from this thread. */
  public static Types.Message stamp(Message message) {
    Types.Message plain = message.wireAsSentNow();
    return AVAILABLE && !plain.containsProperties(TRACEPARENT) ? Bridge.inject(plain) : plain;
  }

  /** Runs a handler with the sender's context as the current one. */
  public static <T> T within(StoredMessage message, Callable<T> handler) throws Exception {
    if (!AVAILABLE) {
      return handler.call();
    }
    Map<String, String> carrier = message.message().properties();
    if (!carrier.containsKey(TRACEPARENT) && message.origin().isPresent()) {
      carrier = Map.of(TRACEPARENT, message.origin().get().traceContext());
    }
    return Bridge.extract(carrier, handler).call();
  }

  private static boolean isAvailable() {
    try {
      Class.forName("io.opentelemetry.api.trace.Span", false, Tracing.class.getClassLoader());
      return true;
    } catch (ClassNotFoundException absent) {
      return false;
    }
  }

  /** The only class that needs OpenTelemetry's. */
  private static final class Bridge implements TextMapGetter<Map<String, String>> {
    static Types.Message inject(Types.Message plain) {
      if (!Span.current().getSpanContext().isValid()) {
        return plain;
      }
      Types.Message.Builder builder = plain.toBuilder();
      W3CTraceContextPropagator.getInstance()
          .inject(Context.current(), builder, Types.Message.Builder::putProperties);
      Types.Message stamped = builder.build();
      boolean fits = stamped.getPropertiesCount() <= Limits.PROPERTIES
          && Limits.attributeBytes(stamped) <= Limits.ATTRIBUTE_BYTES;
      return fits ? stamped : plain;
    }

    static <T> Callable<T> extract(Map<String, String> carrier, Callable<T> handler) {
      return W3CTraceContextPropagator.getInstance()
          .extract(Context.root(), carrier, new Bridge())
          .wrap(handler);
    }

    @Override
    @SuppressWarnings("deprecation") // Earlier versions of OpenTelemetry require it.
    public Iterable<String> keys(Map<String, String> carrier) {
      return carrier.keySet();
    }

    @Override
    public String get(Map<String, String> carrier, String key) {
      return carrier.get(key);
    }
  }
}
