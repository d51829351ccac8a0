package escrow.jms.internal.delivery;

import escrow.jms.EscrowDestination;
import escrow.v1.Consumer.PullRequest;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;

/** The group that one consumer reads, and its hold on that. Thread-safe. */
public final class Source {
  /** Who else gets the group's messages, and how long it lasts. */
  enum Kind { LASTING, TEMPORARY_SHARED, TEMPORARY_PRIVATE }

  final PullRequest pull;
  final Leases leases;
  private final EscrowDestination destination;
  private final Kind kind;
  private final Runnable detach;
  /** Null unless the destination is temporary. */
  private final Temporaries.Entry temporary;
  /** The consumers, and each lease that is out. */
  private final AtomicInteger holders = new AtomicInteger(1);
  private final AtomicBoolean detached = new AtomicBoolean();

  Source(EscrowDestination destination, PullRequest pull, Kind kind, Leases leases,
      Runnable detach, Temporaries.Entry temporary) {
    this.destination = destination;
    this.pull = pull;
    this.kind = kind;
    this.leases = leases;
    this.detach = detach;
    this.temporary = temporary;
    if (temporary != null) {
      temporary.consumers.incrementAndGet();
    }
  }

  public EscrowDestination destination() {
    return destination;
  }

  /** Whether no other consumer can ever get its messages. */
  public boolean isPrivate() {
    return kind == Kind.TEMPORARY_PRIVATE;
  }

  /** A temporary group stays until the session has settled the messages that it got from it. */
  void close() {
    if (temporary != null) {
      temporary.consumers.decrementAndGet();
    }
    if (kind == Kind.LASTING) {
      detachOnce();
    }
    release();
  }

  /** Lets a further consumer use it. False if it has ended. */
  boolean share() {
    boolean alive = holders.getAndUpdate(count -> count == 0 ? 0 : count + 1) > 0;
    if (alive && temporary != null) {
      temporary.consumers.incrementAndGet();
    }
    return alive;
  }

  /** If so, its messages need no ack any more. */
  boolean isDeleted() {
    return temporary != null && temporary.deleted;
  }

  void retain() {
    holders.incrementAndGet();
  }

  void release() {
    if (holders.decrementAndGet() == 0) {
      detachOnce();
    }
  }

  private void detachOnce() {
    if (!detached.getAndSet(true)) {
      detach.run();
    }
  }
}
