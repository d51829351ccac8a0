package escrow.springtest;

import static escrow.springtest.Shop.Listeners.SEEN;
import static escrow.testing.Await.await;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNotEquals;
import static org.junit.Assert.assertThrows;
import static org.springframework.transaction.TransactionDefinition.PROPAGATION_REQUIRED;

import escrow.Message;
import escrow.springtest.Shop.Order;
import io.micrometer.core.instrument.Timer;
import io.micrometer.tracing.ScopedSpan;
import io.micrometer.tracing.Tracer;
import io.opentelemetry.api.trace.SpanContext;
import java.sql.Connection;
import java.time.LocalDate;
import java.util.List;
import org.junit.Test;

/** Listeners, payloads, traces and meters, in the same application as the transactions. */
public abstract class ListenerCases extends JmsCases {
  private static final LocalDate DUE = LocalDate.of(2030, 1, 2);

  ListenerCases(App app) {
    super(app);
  }

  private long handled(String orders, String outcome) {
    return app.meters().find("escrow.listener").tags("topic", orders, "outcome", outcome).timers()
        .stream().mapToLong(Timer::count).sum();
  }

  @Test
  public void aListenersWorkAndSendsTakeEffectOnce() {
    String orders = app.name() + ".orders";
    List<String> ids =
        List.of("is doomed by its flush", "loses its transaction", "plain", "throws");
    commit(JPA, () -> {
      app.escrow().send(orders, "{ not JSON");
      ids.forEach(id -> app.escrow().send(orders, new Order(id, DUE)));
    });
    await("the orders", () -> handled(orders, "handled") == 4 && handled(orders, "rejected") == 1);
    assertEquals(ids, app.notes("bill "));
    await("the failures", () -> handled(orders, "retried") >= 3);
    await("the dead letter", () -> app.broker().ctl("dlq", "list", app.name()).contains(orders));

    app.broker().ctl("group", "seek", app.name(), "--topic", orders, "--to-start", "--yes");
    await("the repeats", () -> handled(orders, "repeated") >= 4);
    assertEquals(ids, app.notes("bill "));
    assertEquals(ids, app.broker().delivered(orders + ".bills").stream().sorted().toList());
  }

  @Test
  public void jsonComesFromTheApplicationsMapper() {
    app.bean(Shop.Checkout.class).buy(topic, topic, new Order("zoë", DUE));
    assertEquals(
        List.of("{\"id\":\"zoë\",\"due_date\":\"2030-01-02\"}"), app.broker().delivered(topic));
    assertThrows(IllegalArgumentException.class,
        () -> app.escrow().message(topic, Message.of(topic, "wrapped")));
  }

  @Test
  public void listenersGetWhatTheirFiltersAndTypesSay() {
    String mixed = app.name() + ".mixed";
    List<Order> orders = List.of(new Order("a", DUE), new Order("b", DUE));
    byte[] bytes = {0, -1, 7};
    commit(JDBC, () -> {
      app.escrow().send(app.escrow().message(mixed, bytes).withProperty("kind", "bytes"));
      app.escrow().send(app.escrow().message(mixed, orders).withTag("list"));
    });
    await("both", () -> SEEN.containsKey(mixed + " list") && SEEN.containsKey(mixed + " bytes"));
    assertEquals(orders, SEEN.get(mixed + " list"));
    assertArrayEquals(bytes, (byte[]) SEEN.get(mixed + " bytes"));
    assertEquals(0, handled(mixed, "rejected"));
  }

  @Test
  public void aListenerContinuesTheSendersTraceWithItsOwnIsolation() {
    ScopedSpan span = app.bean(Tracer.class).startScopedSpan("checkout");
    try {
      app.bean(Shop.Checkout.class).buy(topic, app.name() + ".traced", topic);
    } finally {
      span.end();
    }
    await("the listener", () -> SEEN.containsKey(topic));
    SpanContext handler = (SpanContext) SEEN.get(topic);
    assertEquals(span.context().traceId(), handler.getTraceId());
    assertNotEquals(span.context().spanId(), handler.getSpanId());
    assertEquals(Connection.TRANSACTION_SERIALIZABLE, SEEN.get(topic + " isolation"));
  }

  @Test
  public void onlyCommittedMessagesAreCounted() {
    double sent = app.sent("broker");
    rollBack(JPA, PROPAGATION_REQUIRED, () -> order("undone"));
    commit(JPA, () -> {
      order("one");
      order("two");
    });
    assertEquals(sent + 2, app.sent("broker"), 0);
    assertEquals(0, app.sent("outbox"), 0);
    assertEquals("UP", app.health("status.code"));
    assertEquals("connected", app.health("details['broker']"));
  }
}
