package escrow.jms.internal.delivery;

import escrow.internal.session.Attachment;
import escrow.jms.internal.Failures;
import escrow.jms.internal.Names;
import escrow.jms.internal.stream.BrokerStream;
import escrow.v1.Attach.AttachRequest;
import jakarta.jms.ExceptionListener;
import jakarta.jms.IllegalStateException;
import jakarta.jms.InvalidClientIDException;
import jakarta.jms.JMSException;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;

/** What a connection is attached to: its client id, subscriptions and temporary destinations. */
public final class Claims {
  /** The error code that tells an exception listener of a claim's end. */
  private static final String ENDED = "ENDED";

  private final BrokerStream stream;
  private final ExceptionListener reporter;
  private final Set<Attachment> held = ConcurrentHashMap.newKeySet();

  public Claims(BrokerStream stream, ExceptionListener reporter) {
    this.stream = stream;
    this.reporter = reporter;
  }

  public void takeClientId(String clientId) throws JMSException {
    String what = "the client id " + Failures.quote(clientId);
    try {
      take(withoutLinger().setGroup(Names.clientClaim(clientId)).setExclusive(true), what);
    } catch (IllegalStateException e) {
      throw Failures.causedBy(
          new InvalidClientIDException("another connection has " + what, e.getErrorCode()), e);
    }
  }

  public void releaseAll() {
    List.copyOf(held).forEach(this::release);
  }

  /** For what loses no messages by a break, so that a process gets it back right after a crash. */
  static AttachRequest.Builder withoutLinger() {
    return AttachRequest.newBuilder().setLingerMs(1);
  }

  /** Unless the request names an owner, it gets one of its own. */
  Attachment take(AttachRequest.Builder request, String what) throws JMSException {
    if (request.getOwner().isEmpty()) {
      request.setOwner(Attachment.randomName());
    }
    Attachment attachment =
        Failures.checked(() -> Attachment.attach(stream.session(), request.build()));
    held.add(attachment);
    attachment.ended().thenAccept(cause -> reporter.onException(Failures.causedBy(new JMSException(
        what + " was lost while the connection was down: " + cause.getMessage(), ENDED), cause)));
    return attachment;
  }

  CompletableFuture<Void> release(Attachment attachment) {
    return held.remove(attachment)
        ? stream.track(attachment.detach())
        : CompletableFuture.completedFuture(null);
  }
}
