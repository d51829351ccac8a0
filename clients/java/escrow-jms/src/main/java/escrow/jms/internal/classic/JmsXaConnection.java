package escrow.jms.internal.classic;

import jakarta.jms.JMSException;
import jakarta.jms.XAQueueConnection;
import jakarta.jms.XAQueueSession;
import jakarta.jms.XASession;
import jakarta.jms.XATopicConnection;
import jakarta.jms.XATopicSession;

/** A connection that also makes XA sessions. Its other sessions are ordinary ones. */
public final class JmsXaConnection extends JmsConnection
    implements XAQueueConnection, XATopicConnection {
  public JmsXaConnection(Settings settings, Domain domain) throws JMSException {
    super(settings, domain);
  }

  @Override
  public XASession createXASession() throws JMSException {
    return register(() -> new JmsXaSession(this, Domain.ANY));
  }

  @Override
  public XAQueueSession createXAQueueSession() throws JMSException {
    return register(() -> new JmsXaSession(this, Domain.QUEUES));
  }

  @Override
  public XATopicSession createXATopicSession() throws JMSException {
    return register(() -> new JmsXaSession(this, Domain.TOPICS));
  }
}
