package escrow.internal.jca.inflow;

import jakarta.jms.Message;
import jakarta.jms.MessageListener;
import jakarta.resource.ResourceException;
import jakarta.resource.spi.endpoint.MessageEndpointFactory;
import java.lang.reflect.Method;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;

/**
 * An active message-driven bean.
 *
 * @param transacted whether the container runs each delivery in a transaction
 */
record Bean(MessageEndpointFactory factory, Method onMessage, boolean transacted,
    CountDownLatch stopped) {
  private static final long FIRST_PAUSE_MS = 100;
  private static final long LONGEST_PAUSE_MS = 5_000;

  static Bean of(MessageEndpointFactory factory) throws ResourceException {
    try {
      Method onMessage = MessageListener.class.getMethod("onMessage", Message.class);
      return new Bean(
          factory, onMessage, factory.isDeliveryTransacted(onMessage), new CountDownLatch(1));
    } catch (NoSuchMethodException e) {
      throw new ResourceException("the bean is not a MessageListener", e);
    }
  }

  void stop() {
    stopped.countDown();
  }

  boolean isStopped() {
    return stopped.getCount() == 0;
  }

  /** Waits before another try, longer after more failures. False if the bean is stopped. */
  boolean pause(int failures) {
    long ms = Math.min(LONGEST_PAUSE_MS, FIRST_PAUSE_MS << Math.min(failures, 16));
    try {
      return !stopped.await(ms, TimeUnit.MILLISECONDS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      return false;
    }
  }
}
