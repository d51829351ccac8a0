package escrow.spring.observe;

import escrow.Verdict;
import escrow.guard.GuardListener;
import java.time.Duration;
import java.util.EnumMap;
import java.util.Map;
import java.util.concurrent.atomic.LongAdder;

/** Counts what the guard does. It needs no registry, which may be made after the guard. */
public final class GuardCounts implements GuardListener {
  final LongAdder prepares = new LongAdder();
  final LongAdder prepareNanos = new LongAdder();
  final LongAdder toBroker = new LongAdder();
  final LongAdder toOutbox = new LongAdder();
  final LongAdder rollbacks = new LongAdder();
  final LongAdder drained = new LongAdder();
  final Map<Verdict.Kind, LongAdder> checks = new EnumMap<>(Verdict.Kind.class);

  public GuardCounts() {
    for (Verdict.Kind kind : Verdict.Kind.values()) {
      checks.put(kind, new LongAdder());
    }
  }

  @Override
  public void prepared(int messages, Duration took) {
    prepares.increment();
    prepareNanos.add(took.toNanos());
  }

  @Override
  public void committed(int messages, boolean outbox) {
    (outbox ? toOutbox : toBroker).add(messages);
  }

  @Override
  public void rolledBack() {
    rollbacks.increment();
  }

  @Override
  public void checked(Verdict verdict) {
    checks.get(verdict.kind()).increment();
  }

  @Override
  public void drained(int messages) {
    drained.add(messages);
  }
}
