package escrow.jms.internal.stream;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import com.google.common.cache.Cache;
import com.google.common.cache.CacheBuilder;
import escrow.ErrorKind;
import escrow.NotDoneException;
import escrow.OutcomeUnknownException;
import escrow.internal.session.Limits;
import escrow.internal.session.ProducerSession;
import escrow.internal.session.Request;
import escrow.internal.session.Session;
import escrow.internal.session.Tracing;
import escrow.producer.Producer;
import escrow.v1.Attach.AttachRequest;
import escrow.v1.BrokerOuterClass.CancelRequest;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.Producer.SendRequest;
import escrow.v1.Types;
import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;

/**
 * The pipelined stream that all sessions of a connection share. It reconnects by itself, and its
 * calls throw the library's exceptions. Thread-safe.
 */
public final class BrokerStream {
  private static final int RECHECK_MILLIS = 50;

  private final Endpoint endpoint;
  private final Session session;
  /** Null for an access key that may only consume. */
  private final Producer producer;
  private final String whyNoProducer;
  /** They are declared again now and then, in case an operator has deleted one. */
  private final Cache<String, Boolean> declaredQueues =
      CacheBuilder.newBuilder().maximumSize(10_000).expireAfterWrite(Duration.ofMinutes(1)).build();
  private final Set<CompletableFuture<?>> unsettled = ConcurrentHashMap.newKeySet();

  private BrokerStream(Endpoint endpoint, Session session, Producer producer, String whyNone) {
    this.endpoint = endpoint;
    this.session = session;
    this.producer = producer;
    this.whyNoProducer = whyNone;
  }

  static BrokerStream open(Endpoint endpoint) {
    try {
      Producer producer = Producer.connect(endpoint.options(), endpoint.producerGroup());
      return new BrokerStream(endpoint, producer.core().session(), producer, null);
    } catch (NotDoneException e) {
      if (e.kind() != ErrorKind.PERMISSION_DENIED) {
        throw e;
      }
      Session session = new Session(endpoint.options());
      session.connect();
      return new BrokerStream(endpoint, session, null, e.getMessage());
    }
  }

  public Endpoint endpoint() {
    return endpoint;
  }

  public Session session() {
    return session;
  }

  public boolean isConnected() {
    return session.trouble().isEmpty();
  }

  /** Sends and transactions need it. */
  public Producer producer() {
    if (producer == null) {
      throw new NotDoneException(ErrorKind.PERMISSION_DENIED, "to send or use transactions, the"
          + " connection factory's producerGroup must be that of the access key: " + whyNoProducer);
    }
    return producer;
  }

  /** Gives the message's id. It waits only for room in the send buffer. */
  public CompletableFuture<String> send(escrow.Message message) {
    ProducerSession core = producer().core();
    Types.Message wire = Tracing.stamp(message);
    SendRequest.Builder send = SendRequest.newBuilder().addMessages(wire);
    Request request =
        Request.whenConnected(() -> Command.newBuilder().setSend(send.setId(core.nextId())));
    CompletableFuture<String> id = request.future(reply -> reply.getSend().getId());
    core.submit(request, Limits.check(wire), session.requestTimeout());
    return id;
  }

  /** Makes a queue's group, without which retention would delete messages that nobody has read. */
  public void declareQueue(String name) {
    if (declaredQueues.getIfPresent(name) == null) {
      declare(AttachRequest.newBuilder().setGroup(name).setTopic(name));
      declaredQueues.put(name, true);
    }
  }

  /** Fails as {@code TOPIC_NOT_FOUND} if it has ended. */
  public void checkTemporaryTopic(String name) {
    declare(AttachRequest.newBuilder().setTopic(name));
  }

  /** Notes a request that nobody waits for, but that a close should not leave behind. */
  public <T> CompletableFuture<T> track(CompletableFuture<T> reply) {
    unsettled.add(reply);
    reply.whenComplete((result, failure) -> unsettled.remove(reply));
    return reply;
  }

  /** Waits for the tracked requests, and for those that their replies cause. */
  public void awaitTracked() {
    for (int round = 0; round < 2; round++) {
      List.copyOf(unsettled).forEach(this::awaitWhileConnected);
    }
  }

  /** Ignores the result. */
  public void awaitWhileConnected(CompletableFuture<?> reply) {
    while (!reply.isDone() && isConnected()) {
      reply.handle((result, failure) -> true)
          .completeOnTimeout(false, RECHECK_MILLIS, MILLISECONDS)
          .join();
    }
  }

  /** Gives acks that are still unanswered some time to get through. */
  public void close() {
    close(Session.CLOSE_TIMEOUT);
  }

  void close(Duration timeout) {
    if (producer == null) {
      session.close(timeout);
    } else {
      producer.close(timeout);
    }
  }

  boolean answers() {
    Request ping = Request.of(Command.newBuilder().setCancel(CancelRequest.getDefaultInstance()));
    CompletableFuture<Boolean> answered = ping.future(reply -> true);
    Runnable onLoss = () -> answered.complete(false);
    session.addStreamLostListener(onLoss);
    try {
      session.submit(ping.within(endpoint.options().connectTimeout())
          .onClose(Request.OnClose.DROP));
      return isConnected() && answered.exceptionally(failure -> false).join();
    } finally {
      session.removeStreamLostListener(onLoss);
    }
  }

  private void declare(AttachRequest.Builder request) {
    try {
      session.call(Command.newBuilder().setAttach(request.setDeclareOnly(true)));
    } catch (OutcomeUnknownException e) {
      // The caller's own work has not begun.
      throw new NotDoneException(ErrorKind.UNAVAILABLE,
          "the broker did not confirm that " + request.getTopic() + " exists; try again", e);
    }
  }
}
