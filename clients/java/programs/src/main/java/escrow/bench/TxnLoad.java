package escrow.bench;

import escrow.ConnectionOptions;
import escrow.Message;
import escrow.Verdict;
import escrow.producer.Prepared;
import escrow.producer.Producer;
import java.time.Instant;
import java.util.Locale;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;

/** The load of {@code escrow-bench txn}: on one connection, chains of a half and its commit. */
public final class TxnLoad {
  private static final String USAGE = """
      Usage: txn [--broker 127.0.0.1:8081] [--topic bench] [--in-flight 256] [--size 1024]
                 [--warm-up 10] [--duration 5]
      Prepares and commits one message at a time, and prints the rate after the warm-up as JSON.
      The size is in bytes, and the times are in seconds.""";

  private static final Map<String, String> DEFAULTS = Map.of("--broker", "127.0.0.1:8081",
      "--topic", "bench", "--in-flight", "256", "--size", "1024", "--warm-up", "10",
      "--duration", "5");

  private final Producer producer;
  private final Message message;
  private final CountDownLatch chains;
  private final AtomicLong committed = new AtomicLong();
  private final AtomicReference<Throwable> failure = new AtomicReference<>();
  private volatile boolean ending;

  private TxnLoad(Producer producer, Message message, int inFlight) {
    this.producer = producer;
    this.message = message;
    chains = new CountDownLatch(inFlight);
  }

  // After the first, each transaction of a chain begins on the producer's I/O thread.
  private void begin() {
    try {
      producer.prepareAsync(message).thenCompose(Prepared::commitAsync).whenComplete(
          (decided, error) -> end(error));
    } catch (RuntimeException e) {
      end(e);
    }
  }

  private void end(Throwable error) {
    if (error == null) {
      committed.incrementAndGet();
    } else {
      failure.compareAndSet(null, error);
      ending = true;
    }
    if (ending) {
      chains.countDown();
    } else {
      begin();
    }
  }

  private String measure(int warmUp, int duration) throws InterruptedException {
    long inFlight = chains.getCount();
    for (long chain = 0; chain < inFlight; chain++) {
      begin();
    }
    chains.await(warmUp, TimeUnit.SECONDS);
    long before = committed.get();
    long start = System.nanoTime();
    chains.await(duration, TimeUnit.SECONDS);
    long measured = committed.get() - before;
    double seconds = (System.nanoTime() - start) / 1e9;
    ending = true;
    chains.await();
    if (failure.get() != null) {
      throw new IllegalStateException(failure.get().getMessage(), failure.get());
    }
    return String.format(Locale.ROOT, "{\"in_flight\": %d, \"committed\": %d, \"measured\": %d, "
        + "\"seconds\": %.3f, \"per_second\": %.0f}",
        inFlight, committed.get(), measured, seconds, measured / seconds);
  }

  private static void run(Flags flags) throws InterruptedException {
    int inFlight = flags.number("--in-flight", 1, 100_000);
    int warmUp = flags.number("--warm-up", 0, 3600);
    int duration = flags.number("--duration", 1, 3600);
    byte[] body = new byte[flags.number("--size", 0, 4 << 20)];
    new Random().nextBytes(body);
    Instant started = Instant.now();
    // Halves that a killed run has left behind are cleared away.
    try (Producer producer =
        Producer.builder(ConnectionOptions.of(flags.text("--broker")), "escrow-bench")
            .checker(check -> check.preparedAt().isBefore(started)
                ? Verdict.rollback()
                : Verdict.unknown("the benchmark is running"))
            .sendBuffer(inFlight + 1, Long.MAX_VALUE)
            .connect()) {
      TxnLoad load = new TxnLoad(producer, Message.of(flags.text("--topic"), body), inFlight);
      System.out.println(load.measure(warmUp, duration));
    }
  }

  public static void main(String[] args) throws InterruptedException {
    try {
      run(Flags.parse(args, DEFAULTS, USAGE));
    } catch (RuntimeException e) {
      System.err.println("txn: " + e.getMessage());
      System.exit(e instanceof IllegalArgumentException ? 2 : 1);
    }
  }
}
