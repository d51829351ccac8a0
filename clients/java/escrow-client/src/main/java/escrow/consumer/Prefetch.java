package escrow.consumer;

import escrow.Receipt;
import escrow.internal.session.Limits;
import java.time.Instant;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Queue;
import java.util.Set;

/** The messages that a subscription holds, and how many more it should fetch. */
final class Prefetch {
  /** One of {@code delivery} and {@code damaged} is null. */
  record Leased(Receipt receipt, int bytes, Delivery delivery, DamagedMessage damaged,
      Instant arrivedAt) {
    /** What came too late by this clock is the broker's to judge, or it would come for ever. */
    boolean hasExpiredHere() {
      return delivery != null && delivery.expiresAt()
          .filter(end -> end.isAfter(arrivedAt) && !end.isAfter(Instant.now()))
          .isPresent();
    }
  }

  /** It fetches ahead what the handlers get through in this time. */
  private static final long HORIZON_NANOS = 100_000_000;

  private final int workers;
  private final int maxMessages;
  private final long maxBytes;
  private final Queue<Leased> waiting = new ArrayDeque<>();
  private final Set<Receipt> running = new HashSet<>();
  private long waitingBytes;
  private int idleWorkers;
  /** A moving average, and 0 before the first. */
  private long handlingNanos;

  Prefetch(int workers, int maxMessages, long maxBytes) {
    this.workers = workers;
    this.maxMessages = maxMessages;
    this.maxBytes = maxBytes;
    idleWorkers = workers;
  }

  /** 0 if it is too early for a pull. Waiting until half is used up makes for few, large ones. */
  int pullSize() {
    long target =
        handlingNanos == 0 ? 0 : Math.min(HORIZON_NANOS * workers / handlingNanos, maxMessages);
    if (waitingBytes >= maxBytes || waiting.size() > idleWorkers + target / 2) {
      return 0;
    }
    return (int) Math.min(idleWorkers + target - waiting.size(), Limits.RECEIPTS);
  }

  void add(Pulled pulled) {
    Instant now = Instant.now();
    for (Delivery delivery : pulled.deliveries()) {
      int bytes = delivery.message().wire().getBody().size();
      waiting.add(new Leased(delivery.receipt(), bytes, delivery, null, now));
      waitingBytes += bytes;
    }
    pulled.damaged().forEach(each -> waiting.add(new Leased(each.receipt(), 0, null, each, now)));
  }

  boolean hasWaiting() {
    return !waiting.isEmpty();
  }

  Leased begin() {
    Leased message = waiting.remove();
    waitingBytes -= message.bytes();
    running.add(message.receipt());
    idleWorkers--;
    return message;
  }

  void finish(Leased message, long tookNanos) {
    running.remove(message.receipt());
    idleWorkers++;
    long before = handlingNanos == 0 ? tookNanos : handlingNanos;
    handlingNanos = Math.max(1, (7 * before + tookNanos) / 8);
  }

  List<Receipt> receipts() {
    List<Receipt> all = new ArrayList<>(running);
    waiting.forEach(message -> all.add(message.receipt()));
    return all;
  }

  /** Forgets messages that have gone to another consumer. False if it held none of them. */
  boolean lose(Set<Receipt> lost) {
    boolean held = waiting.removeIf(message -> lost.contains(message.receipt()));
    waitingBytes = waiting.stream().mapToLong(Leased::bytes).sum();
    return running.removeAll(lost) || held;
  }

  List<Receipt> dropWaiting() {
    List<Receipt> dropped = waiting.stream().map(Leased::receipt).toList();
    waiting.clear();
    waitingBytes = 0;
    return dropped;
  }
}
