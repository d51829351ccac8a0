package escrow.spring;

import escrow.Message;
import escrow.guard.Guard;
import escrow.spring.transaction.WatchedTransaction;
import java.io.IOException;
import java.util.Objects;
import java.util.function.Supplier;
import javax.sql.DataSource;

/**
 * Sends messages as part of the current Spring transaction. They are delivered if that commits, and
 * never otherwise. It is safe for use by many threads.
 */
public class EscrowTemplate {
  private final Supplier<Guard> guard;
  private final DataSource dataSource;
  private final PayloadConverter converter;

  /** @hidden */
  public EscrowTemplate(Supplier<Guard> guard, DataSource dataSource, PayloadConverter converter) {
    this.guard = guard;
    this.dataSource = dataSource;
    this.converter = converter;
  }

  /** Sends {@link #message message(topic, payload)}. */
  public void send(String topic, Object payload) {
    send(message(topic, payload));
  }

  /**
   * Adds a message to the current transaction.
   *
   * @throws IllegalStateException without an open read-write transaction on the application's
   *     {@code DataSource}
   * @throws escrow.EscrowException if the message is over a limit, or the database fails
   */
  public void send(Message message) {
    WatchedTransaction.current(dataSource).send(guard.get(), Objects.requireNonNull(message));
  }

  /**
   * Makes a message, to which the caller can add keys, a tag or a delay before sending it.
   *
   * @param payload a {@code String} goes as UTF-8, a {@code byte[]} as it is, all else as JSON
   * @throws IllegalArgumentException if the payload cannot be converted
   */
  public Message message(String topic, Object payload) {
    Objects.requireNonNull(payload, "the payload is null");
    if (payload instanceof String text) {
      return Message.of(topic, text);
    }
    if (payload instanceof byte[] bytes) {
      return Message.of(topic, bytes);
    }
    if (payload instanceof Message) {
      throw new IllegalArgumentException("a Message is no payload; give it to send(Message)");
    }
    try {
      return Message.of(topic, converter.write(payload));
    } catch (IOException e) {
      throw new IllegalArgumentException(
          "cannot send a " + payload.getClass().getName() + ": " + e.getMessage(), e);
    }
  }
}
