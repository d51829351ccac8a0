package escrow.jms.internal;

import com.google.common.base.Ascii;
import com.google.common.base.CharMatcher;
import escrow.ErrorKind;
import escrow.EscrowException;
import jakarta.jms.IllegalStateException;
import jakarta.jms.IllegalStateRuntimeException;
import jakarta.jms.InvalidClientIDException;
import jakarta.jms.InvalidClientIDRuntimeException;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.InvalidDestinationRuntimeException;
import jakarta.jms.InvalidSelectorException;
import jakarta.jms.InvalidSelectorRuntimeException;
import jakarta.jms.JMSException;
import jakarta.jms.JMSRuntimeException;
import jakarta.jms.JMSSecurityException;
import jakarta.jms.JMSSecurityRuntimeException;
import jakarta.jms.MessageFormatException;
import jakarta.jms.MessageFormatRuntimeException;
import jakarta.jms.MessageNotWriteableException;
import jakarta.jms.MessageNotWriteableRuntimeException;
import jakarta.jms.ResourceAllocationException;
import jakarta.jms.ResourceAllocationRuntimeException;
import jakarta.jms.TransactionInProgressException;
import jakarta.jms.TransactionInProgressRuntimeException;
import jakarta.jms.TransactionRolledBackException;
import jakarta.jms.TransactionRolledBackRuntimeException;
import java.util.Map;
import java.util.function.Supplier;

/** JMS's exceptions, checked and unchecked, for the library's. */
public final class Failures {
  /** Work that gives a result. */
  public interface Call<T> {
    T call() throws JMSException;
  }

  /** Work that gives none. */
  public interface Action {
    void run() throws JMSException;
  }

  private interface Unchecked {
    JMSRuntimeException make(String message, String code, Throwable cause);
  }

  private static final Map<Class<? extends JMSException>, Unchecked> UNCHECKED = Map.of(
      IllegalStateException.class, IllegalStateRuntimeException::new,
      InvalidClientIDException.class, InvalidClientIDRuntimeException::new,
      InvalidDestinationException.class, InvalidDestinationRuntimeException::new,
      InvalidSelectorException.class, InvalidSelectorRuntimeException::new,
      JMSSecurityException.class, JMSSecurityRuntimeException::new,
      MessageFormatException.class, MessageFormatRuntimeException::new,
      MessageNotWriteableException.class, MessageNotWriteableRuntimeException::new,
      ResourceAllocationException.class, ResourceAllocationRuntimeException::new,
      TransactionInProgressException.class, TransactionInProgressRuntimeException::new,
      TransactionRolledBackException.class, TransactionRolledBackRuntimeException::new);

  private Failures() {}

  /** Its error code is the name of the {@link ErrorKind}. */
  public static JMSException of(EscrowException cause) {
    String why = cause.getMessage();
    String code = cause.kind().name();
    return causedBy(switch (cause.kind()) {
      case UNAUTHENTICATED, PERMISSION_DENIED -> new JMSSecurityException(why, code);
      case TOPIC_NOT_FOUND, GROUP_NOT_FOUND -> new InvalidDestinationException(why, code);
      case INVALID_FILTER -> new InvalidSelectorException(why, code);
      case LIMIT_REACHED, STORAGE_FULL, BUFFER_FULL -> new ResourceAllocationException(why, code);
      case CLOSED, IN_USE -> new IllegalStateException(why, code);
      default -> new JMSException(why, code);
    }, cause);
  }

  public static TransactionRolledBackException rolledBack(EscrowException cause) {
    return causedBy(new TransactionRolledBackException(
        "the transaction was rolled back: " + cause.getMessage(), cause.kind().name()), cause);
  }

  public static IllegalStateException closed(String what) {
    return new IllegalStateException("the " + what + " is closed", ErrorKind.CLOSED.name());
  }

  public static <T extends JMSException> T causedBy(T failure, Exception cause) {
    failure.setLinkedException(cause);
    failure.initCause(cause);
    return failure;
  }

  /** Calls the library. */
  public static <T> T checked(Supplier<T> call) throws JMSException {
    try {
      return call.get();
    } catch (EscrowException e) {
      throw of(e);
    }
  }

  public static void runChecked(Runnable call) throws JMSException {
    checked(() -> {
      call.run();
      return null;
    });
  }

  /** Calls the classic API from the simplified one. */
  public static <T> T unchecked(Call<T> call) {
    try {
      return call.call();
    } catch (JMSException e) {
      throw UNCHECKED.getOrDefault(e.getClass(), JMSRuntimeException::new)
          .make(e.getMessage(), e.getErrorCode(), e);
    }
  }

  public static void runUnchecked(Action action) {
    unchecked(() -> {
      action.run();
      return null;
    });
  }

  /** The application's text, fit for a log. */
  public static String quote(String text) {
    return "'" + CharMatcher.javaIsoControl().replaceFrom(Ascii.truncate(text, 200, "..."), '?')
        + "'";
  }
}
