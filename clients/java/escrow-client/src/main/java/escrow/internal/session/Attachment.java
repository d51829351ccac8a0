package escrow.internal.session;

import escrow.EscrowException;
import escrow.internal.Require;
import escrow.v1.Attach.AttachRequest;
import escrow.v1.Attach.DetachRequest;
import escrow.v1.BrokerOuterClass.Command;
import java.security.SecureRandom;
import java.util.HexFormat;
import java.util.concurrent.CompletableFuture;

/**
 * An owner's hold on a group, a temporary topic or a name. It is repeated first on each new stream,
 * until it is detached or the broker has ended it. Thread-safe.
 */
public final class Attachment {
  /** Begins the names of topics and groups that are always temporary. */
  public static final String TEMPORARY = "%TMP%";

  private static final SecureRandom RANDOM = new SecureRandom();

  private final Session session;
  private final AttachRequest request;
  private final Runnable onStreamLost = this::resume;
  private final CompletableFuture<Void> attached = new CompletableFuture<>();
  private final CompletableFuture<EscrowException> ended = new CompletableFuture<>();

  // Guarded by this.
  private boolean unanswered;
  private boolean detached;

  private Attachment(Session session, AttachRequest request) {
    this.session = session;
    this.request = request;
  }

  /** Waits for the broker, and throws its refusal. */
  public static Attachment attach(Session session, AttachRequest request) {
    Session.refuseOnIoThread();
    Attachment attachment = new Attachment(session, request);
    attachment.submit(request, false);
    Session.await(attachment.attached);
    return attachment;
  }

  /** Returns at once, and waits for a broker however long that takes. A refusal ends it. */
  public static Attachment attachInBackground(Session session, AttachRequest request) {
    Attachment attachment = new Attachment(session, request);
    attachment.submit(request, true);
    return attachment;
  }

  /** 32 hex digits that nobody can guess. */
  public static String randomName() {
    byte[] bytes = new byte[16];
    RANDOM.nextBytes(bytes);
    return HexFormat.of().formatHex(bytes);
  }

  public String owner() {
    return request.getOwner();
  }

  /** Completes, on the I/O thread, with why the broker has refused or ended it. */
  public CompletableFuture<EscrowException> ended() {
    return ended;
  }

  /** Never fails. If the broker does not hear of it, the attachment ends after its linger. */
  public synchronized CompletableFuture<Void> detach() {
    detached = true;
    session.removeStreamLostListener(onStreamLost);
    CompletableFuture<Void> done = new CompletableFuture<>();
    DetachRequest.Builder detach = DetachRequest.newBuilder()
        .setOwner(request.getOwner()).setGroup(request.getGroup()).setTopic(request.getTopic());
    session.submit(Request.of(Command.newBuilder().setDetach(detach))
        .onClose(Request.OnClose.WAIT_IF_CONNECTED)
        .then((reply, failure) -> done.complete(null)));
    return done;
  }

  /** Asks whether it still holds, and ends if not. */
  public void resume() {
    submit(request.toBuilder().setResume(true).build(), true);
  }

  /** The session itself repeats one that is unanswered. */
  private synchronized void submit(AttachRequest attach, boolean patient) {
    if (!detached && !unanswered) {
      unanswered = true;
      Request asked = Request.of(Command.newBuilder().setAttach(attach));
      session.submit((patient ? asked.first().within(Require.DAY) : asked)
          .onClose(Request.OnClose.DROP)
          .then((reply, failure) -> takeReply(attach, patient, failure)));
    }
  }

  private void takeReply(AttachRequest attach, boolean patient, EscrowException failure) {
    synchronized (this) {
      unanswered = false;
      if (detached) {
        return;
      }
      if (failure == null) {
        session.addStreamLostListener(onStreamLost);
        attached.complete(null);
        return;
      }
      if (patient && session.trouble().isPresent() && !session.isClosing()) {
        submit(attach, true);
        return;
      }
      detach();
    }
    attached.completeExceptionally(failure);
    ended.complete(failure);
  }
}
