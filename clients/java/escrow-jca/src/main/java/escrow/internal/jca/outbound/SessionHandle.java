package escrow.internal.jca.outbound;

import escrow.internal.jca.Enlistment;
import escrow.internal.jca.Failures;
import jakarta.jms.IllegalStateException;
import jakarta.jms.IllegalStateRuntimeException;
import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.QueueBrowser;
import jakarta.jms.QueueSession;
import jakarta.jms.Session;
import jakarta.jms.TemporaryQueue;
import jakarta.jms.TemporaryTopic;
import jakarta.jms.TopicSession;
import jakarta.jms.TransactionRolledBackException;
import jakarta.resource.ResourceException;
import jakarta.resource.spi.ConnectionEvent;
import jakarta.resource.spi.ConnectionEventListener;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** An application's session. A transaction of the server overrides the mode that it asked for. */
final class SessionHandle extends Handle {
  private final Session session = (Session) proxy(QueueSession.class, TopicSession.class);
  private final Set<ChildHandle> children = ConcurrentHashMap.newKeySet();
  private volatile ManagedSession managed;
  private ConnectionHandle connection;
  private int mode = Session.AUTO_ACKNOWLEDGE;
  /** The application's own transaction, from its first send or receive. */
  private volatile LocalBranch own;

  SessionHandle(ManagedSession managed) {
    this.managed = managed;
  }

  static SessionHandle of(Object session) throws ResourceException {
    if (session != null && Proxy.isProxyClass(session.getClass())
        && Proxy.getInvocationHandler(session) instanceof SessionHandle handle) {
      return handle;
    }
    throw new ResourceException("not a session of Escrow's resource adapter: " + session);
  }

  /** By now, the server has enlisted the session in its transaction, if there is one. */
  void adopt(ConnectionHandle owner, int wantedMode) {
    connection = owner;
    mode = managed.enlistment().isActive() ? Session.AUTO_ACKNOWLEDGE : wantedMode;
  }

  Session session() {
    return session;
  }

  ConnectionHandle connection() {
    return connection;
  }

  Enlistment enlistment() {
    return managed.enlistment();
  }

  @Override
  Object call(Method method, Object[] args) throws JMSException {
    switch (method.getName()) {
      case "getTransacted":
        return mode == Session.SESSION_TRANSACTED && !isInServersTransaction();
      case "getAcknowledgeMode":
        return isInServersTransaction() ? Session.AUTO_ACKNOWLEDGE : mode;
      case "commit", "rollback":
        finish(method.getName().equals("commit"));
        return null;
      case "recover":
        if (mode == Session.SESSION_TRANSACTED || isInServersTransaction()) {
          throw new IllegalStateException("a session in a transaction cannot recover");
        }
        return null;
      case "setMessageListener", "getMessageListener":
        throw forbidden("a message listener");
      case "run":
        throw new IllegalStateRuntimeException(forbidden("run").getMessage());
      default:
        refuseNoLocal(method, args);
        return track(passOn(managed.session(), method, args));
    }
  }

  /** It would hide the messages of every application that shares the real connection. */
  private static void refuseNoLocal(Method method, Object[] args) throws JMSException {
    if (Set.of("createConsumer", "createSubscriber").contains(method.getName())
        && Boolean.TRUE.equals(args[args.length - 1])) {
      throw new JMSException("a pooled session has noLocal only for durable subscriptions");
    }
  }

  private Object track(Object made) {
    if (made instanceof MessageProducer || made instanceof MessageConsumer
        || made instanceof QueueBrowser) {
      ChildHandle child = new ChildHandle(this, (AutoCloseable) made);
      children.add(child);
      return child.proxy();
    }
    if (made instanceof TemporaryQueue queue) {
      connection.deleteAtClose(queue::delete, managed.shared());
    } else if (made instanceof TemporaryTopic topic) {
      connection.deleteAtClose(topic::delete, managed.shared());
    }
    return made;
  }

  void forget(ChildHandle child) {
    children.remove(child);
  }

  private boolean isInServersTransaction() {
    return own == null && enlistment().isActive();
  }

  /** Before a send or a receive: makes sure that it goes into the transaction it is meant for. */
  void enterTransaction() throws JMSException {
    if (enlistment().isActive()) {
      return;
    }
    if (mode == Session.SESSION_TRANSACTED) {
      own = LocalBranch.begin(enlistment());
      managed.tell(this, ConnectionEvent.LOCAL_TRANSACTION_STARTED,
          ConnectionEventListener::localTransactionStarted);
    } else if (enlistment().wasCutShort()) {
      throw new TransactionRolledBackException("the server has ended the session's transaction, "
          + "as it does at a time-out; close the session");
    }
  }

  /** To acknowledge by itself instead would lose the message if the application then failed. */
  void refuseClientAcknowledge() throws JMSException {
    if (mode == Session.CLIENT_ACKNOWLEDGE && !enlistment().isActive()) {
      throw forbidden("receiving with CLIENT_ACKNOWLEDGE");
    }
  }

  private void finish(boolean commit) throws JMSException {
    if (isInServersTransaction()) {
      throw new IllegalStateException("the session is in the server's transaction");
    }
    if (mode != Session.SESSION_TRANSACTED) {
      throw new IllegalStateException("the session is not transacted");
    }
    if (commit && own != null) {
      try {
        own.commit();
      } catch (JMSException e) {
        endOwn(false);
        throw e;
      }
      endOwn(true);
    } else {
      rollBackOwn();
    }
  }

  private void rollBackOwn() {
    if (own != null) {
      own.rollback();
      endOwn(false);
    }
  }

  private void endOwn(boolean committed) {
    own = null;
    if (committed) {
      managed.tell(this, ConnectionEvent.LOCAL_TRANSACTION_COMMITTED,
          ConnectionEventListener::localTransactionCommitted);
    } else {
      managed.tell(this, ConnectionEvent.LOCAL_TRANSACTION_ROLLEDBACK,
          ConnectionEventListener::localTransactionRolledback);
    }
  }

  /** Gives the session that it had. Its producers and consumers belong to that, and are closed. */
  ManagedSession moveTo(ManagedSession next) {
    ManagedSession last = managed;
    if (last != next) {
      letGo();
      managed = next;
    }
    return last;
  }

  @Override
  void close() {
    if (markClosed()) {
      letGo();
      managed.closed(this);
    }
  }

  /** The server has taken the session back. */
  void invalidate() {
    if (markClosed()) {
      letGo();
    }
  }

  private void letGo() {
    children.forEach(child -> Failures.close(child::close));
    rollBackOwn();
  }
}
