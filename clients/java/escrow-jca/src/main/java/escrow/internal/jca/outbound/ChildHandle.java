package escrow.internal.jca.outbound;

import escrow.internal.jca.Failures;
import escrow.jms.internal.BodyReceiver;
import jakarta.jms.CompletionListener;
import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.QueueBrowser;
import jakarta.jms.QueueReceiver;
import jakarta.jms.QueueSender;
import jakarta.jms.TopicPublisher;
import jakarta.jms.TopicSubscriber;
import java.lang.reflect.Method;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;

/** An application's producer, consumer or browser. It is closed with its session's handle. */
final class ChildHandle extends Handle {
  private final SessionHandle session;
  private final AutoCloseable target;

  ChildHandle(SessionHandle session, AutoCloseable target) {
    this.session = session;
    this.target = target;
  }

  Object proxy() {
    return proxy(Stream.of(MessageProducer.class, QueueSender.class, TopicPublisher.class,
            MessageConsumer.class, QueueReceiver.class, TopicSubscriber.class, BodyReceiver.class,
            QueueBrowser.class)
        .filter(type -> type.isInstance(target))
        .toArray(Class<?>[]::new));
  }

  @Override
  Object call(Method method, Object[] args) throws JMSException {
    return switch (method.getName()) {
      case "send", "publish" -> send(method, args);
      case "receive" -> receive(null, args == null ? 0 : (Long) args[0]);
      case "receiveNoWait" -> receive(null, -1);
      case "receiveWithBody" -> receive((Class<?>) args[0], (Long) args[1]);
      case "setMessageListener", "getMessageListener" -> throw forbidden("a message listener");
      default -> passOn(target, method, args);
    };
  }

  private Object send(Method method, Object[] args) throws JMSException {
    if (List.of(method.getParameterTypes()).contains(CompletionListener.class)) {
      throw forbidden("an asynchronous send");
    }
    synchronized (session.enlistment()) {
      session.enterTransaction();
      return passOn(target, method, args);
    }
  }

  /** As {@link BodyReceiver#receiveWithBody}. */
  private Object receive(Class<?> wanted, long timeoutMs) throws JMSException {
    session.refuseClientAcknowledge();
    long began = System.nanoTime();
    // The real connection is always started, since others share it.
    if (!session.connection().awaitStart(timeoutMs == 0 ? Long.MAX_VALUE : timeoutMs, this)) {
      return null;
    }
    session.enterTransaction();
    long waitedMs = TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - began);
    return ((BodyReceiver) target)
        .receiveWithBody(wanted, timeoutMs <= 0 ? timeoutMs : Math.max(1, timeoutMs - waitedMs));
  }

  @Override
  void close() {
    if (markClosed()) {
      session.forget(this);
      session.connection().wake();
      Failures.close(target);
    }
  }
}
