package escrow.spring.listener;

import escrow.ErrorKind;
import escrow.EscrowException;
import escrow.consumer.Delivery;
import escrow.consumer.Disposition;
import escrow.consumer.Handler;
import escrow.inbox.Admission;
import escrow.inbox.Inbox;
import escrow.spring.PayloadConverter;
import escrow.spring.transaction.WatchedTransaction;
import io.micrometer.observation.Observation;
import io.micrometer.observation.ObservationRegistry;
import java.io.IOException;
import java.lang.reflect.UndeclaredThrowableException;
import java.util.Locale;
import java.util.concurrent.atomic.AtomicReference;
import javax.sql.DataSource;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.springframework.transaction.support.TransactionOperations;

/** Runs a listener for a delivery, in one transaction with the inbox. */
record InboxHandler(ListenerMethod method, Inbox inbox, DataSource dataSource,
    TransactionOperations transactions, PayloadConverter converter,
    ObservationRegistry observations) implements Handler {
  private static final Log LOG = LogFactory.getLog(InboxHandler.class);

  private enum Outcome { HANDLED, REPEATED, RETRIED, REJECTED }

  /** Fails where every message would, and so end as a dead letter. */
  void checkTransactionManager() {
    try {
      transactions.executeWithoutResult(status -> WatchedTransaction.current(dataSource));
    } catch (IllegalStateException e) {
      throw new IllegalStateException(
          "The @EscrowListener " + method + " cannot run: " + e.getMessage(), e);
    }
  }

  @Override
  public Disposition handle(Delivery delivery) {
    Observation observation = Observation.createNotStarted("escrow.listener", observations)
        .contextualName("process " + method.topic())
        .lowCardinalityKeyValue("group", method.group())
        .lowCardinalityKeyValue("topic", method.topic())
        .highCardinalityKeyValue("messaging.message.id", delivery.id());
    AtomicReference<Throwable> failure = new AtomicReference<>();
    return observation.observe(() -> {
      Outcome outcome = Outcome.RETRIED;
      try {
        outcome = attempt(delivery, observation, failure);
      } finally {
        observation.lowCardinalityKeyValue("outcome", outcome.name().toLowerCase(Locale.ROOT));
      }
      return switch (outcome) {
        case HANDLED, REPEATED -> Disposition.ack();
        case RETRIED -> Disposition.retry().because(failure.get().toString());
        case REJECTED -> Disposition.reject().because(failure.get().toString());
      };
    });
  }

  private Outcome attempt(
      Delivery delivery, Observation observation, AtomicReference<Throwable> failure) {
    AtomicReference<Admission> admission = new AtomicReference<>();
    try {
      return transact(delivery, method.arguments(delivery, converter), admission);
    } catch (IOException | RuntimeException e) {
      boolean hopeless = e instanceof IOException || admission.get() == null
          && e instanceof EscrowException refusal && refusal.kind() == ErrorKind.TOO_LATE;
      Throwable cause = e instanceof UndeclaredThrowableException ? e.getCause() : e;
      failure.set(cause);
      observation.error(cause);
      LOG.warn(method + " failed at attempt " + delivery.attempt() + " of the message "
          + delivery.id() + (hopeless ? ", which becomes a dead letter" : ""), cause);
      return hopeless ? Outcome.REJECTED : Outcome.RETRIED;
    }
  }

  private Outcome transact(
      Delivery delivery, Object[] arguments, AtomicReference<Admission> admission) {
    try {
      transactions.executeWithoutResult(status -> {
        admission.set(WatchedTransaction.current(dataSource).admit(inbox, delivery));
        if (!admission.get().isRepeat()) {
          method.invoke(arguments);
        }
      });
    } catch (RuntimeException | Error e) {
      if (admission.get() != null) {
        admission.get().afterRollback();
      }
      throw e;
    }
    admission.get().afterCommit();
    return admission.get().isRepeat() ? Outcome.REPEATED : Outcome.HANDLED;
  }
}
