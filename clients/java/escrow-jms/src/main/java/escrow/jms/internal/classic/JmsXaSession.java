package escrow.jms.internal.classic;

import escrow.jms.SendInterceptor;
import escrow.jms.internal.delivery.Source;
import escrow.jms.internal.work.XaTransactions;
import jakarta.jms.JMSException;
import jakarta.jms.QueueSession;
import jakarta.jms.Session;
import jakarta.jms.TopicSession;
import jakarta.jms.XAQueueSession;
import jakarta.jms.XATopicSession;
import javax.transaction.xa.XAResource;

/** A session whose transactions a manager decides. It is its own {@link #getSession}. */
public final class JmsXaSession extends JmsSession implements XAQueueSession, XATopicSession {
  JmsXaSession(JmsConnection connection, Domain domain) throws JMSException {
    super(connection, domain, SESSION_TRANSACTED, XaTransactions::new);
  }

  @Override
  public XAResource getXAResource() {
    return ((XaTransactions) work).resource();
  }

  @Override
  public Session getSession() throws JMSException {
    checkOpen();
    return this;
  }

  @Override
  public QueueSession getQueueSession() throws JMSException {
    checkOpen();
    return this;
  }

  @Override
  public TopicSession getTopicSession() throws JMSException {
    checkOpen();
    return this;
  }

  /** What it had fetched ahead would overtake the messages of a branch that rolls back. */
  @Override
  int largestBatchFrom(Source source) {
    return 1;
  }

  /** Its work has a transaction already. */
  @Override
  SendInterceptor interceptor() {
    return null;
  }
}
