package escrow.producer;

import escrow.internal.session.Checks;
import escrow.internal.session.Session;
import java.util.concurrent.CompletableFuture;

/**
 * Half messages: on the broker's disk, and invisible to consumers.
 *
 * <p>Until the handle decides or is closed, this process tells the broker's checks that the work is
 * still running. The first decision wins: repeating it is fine, and the opposite one fails as
 * {@link escrow.ErrorKind#CONFLICT}.
 */
public final class Prepared implements AutoCloseable {
  private final Producer producer;
  private String id;

  Prepared(Producer producer) {
    this.producer = producer;
  }

  /** Before the prepare is written, since a check may overtake a reply that was lost. */
  String begin(String transactionId) {
    id = transactionId;
    Checks.holdOff(id, this);
    return id;
  }

  /** Store it with the work, so that the checker can find it. */
  public String id() {
    return id;
  }

  /** Releases the messages. */
  public Decided commit() {
    Session.refuseOnIoThread();
    return Session.await(commitAsync());
  }

  /** Discards the messages. */
  public Decided rollback() {
    Session.refuseOnIoThread();
    return Session.await(rollbackAsync());
  }

  public CompletableFuture<Decided> commitAsync() {
    close();
    return producer.decide(id, true);
  }

  public CompletableFuture<Decided> rollbackAsync() {
    close();
    return producer.decide(id, false);
  }

  /** Leaves the transaction to the check-back, unless it has been decided. */
  @Override
  public void close() {
    if (id != null) {
      Checks.allow(id);
    }
  }
}
