package escrow.xa;

import escrow.ConnectionOptions;
import escrow.internal.Require;
import escrow.internal.session.ProducerSession;
import escrow.internal.session.Request;
import escrow.internal.session.Session;
import escrow.internal.xa.Resource;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.BrokerOuterClass.Reply;
import java.time.Duration;

/** A registered producer whose failures are checked. Thread-safe. */
final class Connection {
  private final ConnectionOptions options;
  private final ProducerSession producer;
  private final Session session;

  private Connection(ConnectionOptions options, String group) {
    this.options = options;
    producer = new ProducerSession(options, group, ProducerSession.Settings.DEFAULT);
    session = producer.session();
  }

  /** Tries each address once. */
  static Connection open(ConnectionOptions options, String group) throws EscrowException {
    try {
      Connection connection = new Connection(options, group);
      connection.session.connect();
      return connection;
    } catch (escrow.EscrowException e) {
      throw new EscrowException(e);
    }
  }

  void setTimeout(Duration timeout) {
    session.setRequestTimeout(Require.timeout("the time-out", timeout));
  }

  Resource newResource() {
    return new Resource(options, producer.group(), () -> producer);
  }

  Reply call(Request request) throws EscrowException {
    try {
      return session.call(request);
    } catch (escrow.EscrowException e) {
      throw new EscrowException(e);
    }
  }

  void post(Command.Builder command) {
    session.post(command);
  }

  void close() {
    producer.close(Duration.ZERO);
  }
}
