package escrow.consumer;

import escrow.ConnectionOptions;
import escrow.Receipt;
import escrow.internal.Require;
import escrow.internal.session.Attachment;
import escrow.internal.session.Limits;
import escrow.internal.session.Session;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.Consumer.ReadRequest;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Receives messages. It is one connection, and thread-safe.
 *
 * <pre>{@code
 * Consumer consumer = Consumer.connect(ConnectionOptions.of("localhost:8081"), "billing");
 * consumer.subscription("orders").concurrency(8).subscribe(order -> {
 *   invoice(order.text());
 *   return Disposition.ack();
 * });
 * }</pre>
 *
 * <p>The consumers of one group compete for a topic's messages, and each group gets them all.
 * Delivery is at least once: a message returns until the broker has its ack.
 *
 * <p>Calls wait for the broker, are repeated after a reconnect, and throw an
 * {@link escrow.EscrowException} if they fail. Those for receipts take up to 4,096. If some of
 * these are refused, the others still take effect, and the error is that of the first refusal.
 */
public final class Consumer implements AutoCloseable {
  final Session session;
  final String group;
  final Set<Subscription> subscriptions = ConcurrentHashMap.newKeySet();

  private Consumer(ConnectionOptions options, String group) {
    this.group = Limits.checkName("consumer group", group);
    session = new Session(options);
  }

  /** Fails unless one of the addresses answers. From then on it reconnects by itself. */
  public static Consumer connect(ConnectionOptions options, String group) {
    Consumer consumer = new Consumer(options, group);
    consumer.session.connect();
    return consumer;
  }

  /** Connects in the background, so that a service can start while the broker is away. */
  public static Consumer start(ConnectionOptions options, String group) {
    Consumer consumer = new Consumer(options, group);
    consumer.session.start();
    return consumer;
  }

  /**
   * A new name for a temporary topic, such as one for replies. Subscribing to it makes the topic,
   * which ends with that subscription. From then on a send to it fails as {@code TOPIC_NOT_FOUND}.
   */
  public static String temporaryTopic() {
    return Attachment.TEMPORARY + Attachment.randomName();
  }

  /** Feeds a topic's messages to a handler, one at a time. */
  public Subscription subscribe(String topic, Handler handler) {
    return subscription(topic).subscribe(handler);
  }

  /** Begins a subscription with options. */
  public Subscription.Builder subscription(String topic) {
    return new Subscription.Builder(this, topic);
  }

  /** Pulls with the defaults of {@link Pull#of}. */
  public Pulled pull(String topic) {
    return pull(Pull.of(topic));
  }

  /**
   * Leases messages. Each comes again unless it is acknowledged within its lease. An interrupt ends
   * the wait, and stays set.
   */
  public Pulled pull(Pull pull) {
    return Pulled.of(session.call(pull.requestAs(group)).getPull());
  }

  /** Finishes a message: it never returns to the group. Repeating an ack is fine. */
  public void ack(Receipt receipt) {
    ack(List.of(receipt));
  }

  /** Finishes many messages, with one sync of the broker's disk. */
  public void ack(Collection<Receipt> receipts) {
    settle(receipts, Disposition.ack());
  }

  /** Gives a message back, to come again after the group's back-off. */
  public void nack(Receipt receipt) {
    settle(List.of(receipt), Disposition.retry());
  }

  /** Gives a message back, to come again after up to 12 hours. */
  public void nack(Receipt receipt, Duration delay) {
    settle(List.of(receipt), Disposition.retry(delay));
  }

  /** Moves a message to the group's dead-letter topic, as its last failed attempt would. */
  public void reject(Receipt receipt) {
    settle(List.of(receipt), Disposition.reject());
  }

  /** Acknowledges, gives back or rejects many messages. */
  public void settle(Collection<Receipt> receipts, Disposition how) {
    Receipts.call(session, receipts, Receipts.settling(receipts, how));
  }

  /** Makes leases end this long from now. */
  public void extend(Collection<Receipt> receipts, Duration lease) {
    Receipts.call(session, receipts, Receipts.extending(receipts, lease, false));
  }

  /** Replays up to 32 messages, as {@link #read(String, Start, int)} does. */
  public Page read(String topic, Start start) {
    return read(topic, start, 32);
  }

  /**
   * Replays a topic. It takes no lease, moves no group and does not wait.
   *
   * @param maxMessages up to 4,096. A page also ends after 1 MiB.
   */
  public Page read(String topic, Start start, int maxMessages) {
    return read(topic, start, maxMessages, ReadRequest.newBuilder());
  }

  /** Replays what a filter matches. A page may be empty before the topic's end is reached. */
  public Page read(String topic, Start start, int maxMessages, Filter filter) {
    return read(topic, start, maxMessages, ReadRequest.newBuilder().setFilter(filter.wire));
  }

  private Page read(String topic, Start start, int maxMessages, ReadRequest.Builder read) {
    read.setTopic(Limits.checkName("topic", topic))
        .setStart(start.wire)
        .setMaxMessages(Require.within("maxMessages", maxMessages, 1, Limits.RECEIPTS));
    return Page.of(session.call(Command.newBuilder().setRead(read)).getRead());
  }

  /** Whether it has a stream to a broker right now. */
  public boolean isConnected() {
    return connectionTrouble().isEmpty();
  }

  /** Why it is not connected, unless it is. */
  public Optional<String> connectionTrouble() {
    return session.trouble();
  }

  /** Closes with a time-out of 10 s. */
  @Override
  public void close() {
    close(Session.CLOSE_TIMEOUT);
  }

  /**
   * Closes the subscriptions, which waits for their running handlers. Then it ends waiting pulls,
   * and gives unanswered requests time to finish.
   *
   * @return false if some did not, so that their messages may be delivered again
   */
  public boolean close(Duration timeout) {
    List<Subscription> open = List.copyOf(subscriptions);
    open.forEach(Subscription::refuseOnOwnThread);
    open.forEach(Subscription::stopPulling);
    open.forEach(Subscription::awaitHandlers);
    long began = System.nanoTime();
    boolean confirmed = true;
    for (Subscription subscription : open) {
      confirmed &= subscription.close(timeout.minusNanos(System.nanoTime() - began));
    }
    return session.close(timeout.minusNanos(System.nanoTime() - began)) && confirmed;
  }
}
