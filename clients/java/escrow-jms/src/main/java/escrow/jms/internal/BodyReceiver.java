package escrow.jms.internal;

import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageFormatException;

/** What the simplified API's {@code receiveBody} needs of a consumer, beyond the classic API. */
public interface BodyReceiver {
  /**
   * Receives a message. If that would acknowledge it, and its body is no {@code wanted}, it stays
   * the next message and this throws {@link MessageFormatException}.
   *
   * @param timeout as for {@code receive}, or negative for {@code receiveNoWait}
   */
  Message receiveWithBody(Class<?> wanted, long timeout) throws JMSException;

  /** Throws if {@code receiveBody} cannot give the message's body as a {@code wanted}. */
  static <T> T bodyOf(Message message, Class<T> wanted) throws JMSException {
    T body = message.getBody(wanted);
    if (body == null) {
      throw new MessageFormatException("the message has no body");
    }
    return body;
  }
}
