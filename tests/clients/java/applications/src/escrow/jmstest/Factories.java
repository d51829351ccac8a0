package escrow.jmstest;

import static escrow.testing.Await.await;

import escrow.jms.EscrowConnectionFactory;
import jakarta.jms.JMSException;

/** Connection factories for a JVM that may be new. */
final class Factories {
  private Factories() {}

  /**
   * One that has connected before. On a loaded machine, a JVM's first connection can spend longer
   * loading classes than the broker waits for a handshake, whatever the client's time-outs.
   */
  static EscrowConnectionFactory warm(String url) {
    EscrowConnectionFactory factory = new EscrowConnectionFactory(url);
    await("a first connection", () -> {
      try {
        factory.createConnection().close();
        return true;
      } catch (JMSException e) {
        System.err.println("connecting again: " + e);
        return false;
      }
    });
    return factory;
  }
}
