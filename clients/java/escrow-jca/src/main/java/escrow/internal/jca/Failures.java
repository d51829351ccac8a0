package escrow.internal.jca;

import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import java.lang.System.Logger.Level;

/** Reports what went wrong. */
public final class Failures {
  public static final System.Logger LOG = System.getLogger("escrow.jca");

  private Failures() {}

  /** For cleaning up, which must go on whatever fails. It takes null too. */
  public static void close(AutoCloseable resource) {
    try {
      if (resource != null) {
        resource.close();
      }
    } catch (Exception e) {
      LOG.log(Level.WARNING, "could not clean up: " + e.getMessage(), e);
    }
  }

  /**
   * Whether a connection's trouble is that the broker has ended its client id, a subscription or a
   * temporary destination. From all other trouble, it recovers by itself.
   */
  public static boolean hasEnded(JMSException trouble) {
    return "ENDED".equals(trouble.getErrorCode()) || trouble instanceof InvalidDestinationException;
  }

  public static <T extends JMSException> T causedBy(Exception cause, T failure) {
    return escrow.jms.internal.Failures.causedBy(failure, cause);
  }
}
