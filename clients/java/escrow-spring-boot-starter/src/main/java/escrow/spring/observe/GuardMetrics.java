package escrow.spring.observe;

import escrow.guard.Guard;
import io.micrometer.core.instrument.FunctionCounter;
import io.micrometer.core.instrument.FunctionTimer;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.TimeGauge;
import io.micrometer.core.instrument.binder.MeterBinder;
import java.time.Duration;
import java.time.Instant;
import java.util.Locale;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Supplier;

/** The guard's meters. Reading them touches neither the database nor the broker. */
public record GuardMetrics(Guard guard, GuardCounts counts) implements MeterBinder {
  @Override
  public void bindTo(MeterRegistry registry) {
    gauge(registry, "escrow.broker.away", "1 while new messages go to the outbox",
        () -> guard.isBrokerAway() ? 1 : 0);
    gauge(registry, "escrow.outbox.messages", "Messages in the outbox",
        () -> guard.backlog().messages());
    gauge(registry, "escrow.outbox.bytes", "Their size", () -> guard.backlog().bytes());
    gauge(registry, "escrow.outbox.refused", "Those of them that the broker has refused",
        () -> guard.backlog().refused());
    TimeGauge.builder("escrow.outbox.age", this::oldestMillis, TimeUnit.MILLISECONDS)
        .description("How long the oldest of them has waited")
        .register(registry);

    String sent = "Messages of committed transactions";
    counter(registry, "escrow.sent", sent, counts.toBroker, "route", "broker");
    counter(registry, "escrow.sent", sent, counts.toOutbox, "route", "outbox");
    counter(registry, "escrow.outbox.drained", "Messages sent from the outbox", counts.drained);
    counter(registry, "escrow.rollbacks", "Transactions whose messages were discarded",
        counts.rollbacks);
    counts.checks.forEach((kind, count) -> counter(registry, "escrow.checks",
        "Check-backs answered", count, "answer", kind.name().toLowerCase(Locale.ROOT)));
    FunctionTimer.builder("escrow.prepare", counts, all -> all.prepares.sum(),
            all -> all.prepareNanos.sum(), TimeUnit.NANOSECONDS)
        .description("The wait for the broker before a COMMIT")
        .register(registry);
  }

  private long oldestMillis() {
    return guard.backlog().oldest()
        .map(oldest -> Math.max(0, Duration.between(oldest, Instant.now()).toMillis()))
        .orElse(0L);
  }

  private static void gauge(
      MeterRegistry registry, String name, String description, Supplier<Number> value) {
    Gauge.builder(name, value).description(description).register(registry);
  }

  private static void counter(
      MeterRegistry registry, String name, String description, LongAdder count, String... tags) {
    FunctionCounter.builder(name, count, LongAdder::sum)
        .description(description)
        .tags(tags)
        .register(registry);
  }
}
