package escrow.spring.jms;

import escrow.EscrowException;
import escrow.jms.SendInterceptor;
import escrow.spring.EscrowTemplate;
import escrow.spring.transaction.WatchedTransaction;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Session;
import jakarta.jms.TemporaryQueue;
import jakarta.jms.TemporaryTopic;
import java.util.function.Supplier;
import javax.sql.DataSource;
import org.springframework.jms.connection.ConnectionFactoryUtils;
import org.springframework.jms.connection.JmsResourceHolder;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** Hands each JMS send that is made in a database transaction to the guard. */
public record GuardedSends(EscrowTemplate template, DataSource dataSource)
    implements SendInterceptor {
  @Override
  public boolean divert(Session session, Message original, Supplier<escrow.Message> encoded)
      throws JMSException {
    if (!WatchedTransaction.mayStillWrite()) {
      return false;
    }
    boolean guardable = WatchedTransaction.isCurrentOn(dataSource);
    if (session.getTransacted()) {
      // The application's own commit or rollback of a session must go on deciding its sends.
      if (!guardable || !isManagedBySpring(session)) {
        return false;
      }
    } else if (isTemporary(original.getJMSReplyTo())) {
      // Its sender is about to wait for the reply, which would never come before the commit.
      return false;
    } else if (!guardable) {
      throw new jakarta.jms.IllegalStateException("This JMS send would be delivered even if its "
          + "transaction rolled back, since that is not one of a transaction manager bean on the "
          + "primary DataSource. Use a transacted session, or set escrow.jms.guard=false");
    }
    send(encoded.get());
    return true;
  }

  private void send(escrow.Message message) throws JMSException {
    try {
      template.send(message);
    } catch (EscrowException e) {
      JMSException failure = new JMSException(e.getMessage(), e.kind().name(), e);
      failure.initCause(e);
      throw failure;
    }
  }

  private static boolean isManagedBySpring(Session session) {
    return TransactionSynchronizationManager.getResourceMap().values().stream()
        .anyMatch(resource -> resource instanceof JmsResourceHolder holder
            && holder.getSession() != null
            && ConnectionFactoryUtils.getTargetSession(holder.getSession()) == session);
  }

  private static boolean isTemporary(Destination destination) {
    return destination instanceof TemporaryQueue || destination instanceof TemporaryTopic;
  }
}
