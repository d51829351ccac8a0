package escrow.jms;

import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Session;
import java.util.function.Supplier;

/** Sends messages in a session's place, such as through the guard of a database transaction. */
@FunctionalInterface
public interface SendInterceptor {
  /**
   * Called on the sender's thread, for each send of a session that is not an XA session. By then
   * the headers are set, and a queue exists.
   *
   * @param encoded gives the message as the library sends it, and sets the original's JMSMessageID
   *     to one that travels with it
   * @return true if it has taken the message, and false if the session is to send it
   * @throws JMSException to fail the send
   */
  boolean divert(Session session, Message original, Supplier<escrow.Message> encoded)
      throws JMSException;
}
