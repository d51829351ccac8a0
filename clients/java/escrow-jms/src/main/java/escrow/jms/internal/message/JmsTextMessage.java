package escrow.jms.internal.message;

import com.google.protobuf.ByteString;
import jakarta.jms.JMSException;
import jakarta.jms.TextMessage;

/** Travels as UTF-8. */
public final class JmsTextMessage extends JmsMessage implements TextMessage {
  private String text;

  public JmsTextMessage(String text) {
    this.text = text;
  }

  @Override
  public String getText() {
    return text;
  }

  @Override
  public void setText(String text) throws JMSException {
    checkWritable();
    this.text = text;
  }

  @Override
  public void clearBody() {
    super.clearBody();
    text = null;
  }

  @Override
  Object body() {
    return text;
  }

  @Override
  BodyType bodyType() {
    return text == null ? BodyType.NULL_TEXT : BodyType.TEXT;
  }

  @Override
  ByteString encodeBody() throws JMSException {
    return text == null ? ByteString.EMPTY : Values.utf8(text);
  }
}
