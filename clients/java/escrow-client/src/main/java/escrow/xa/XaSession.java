package escrow.xa;

import escrow.ConnectionOptions;
import escrow.NotDoneException;
import escrow.StoredMessage;
import escrow.internal.session.Limits;
import escrow.internal.session.Request;
import escrow.internal.session.Tracing;
import escrow.internal.xa.BranchId;
import escrow.internal.xa.Resource;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.BrokerOuterClass.Reply;
import escrow.v1.Consumer;
import escrow.v1.Xa.XaWorkRequest;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import javax.transaction.xa.XAResource;

/**
 * Sends and receives within the branches of a transaction manager.
 *
 * <p>A session works in one branch at a time, so give each worker thread its own. The manager may
 * call its {@link #xaResource()} from any thread. It reconnects by itself.
 */
public final class XaSession implements AutoCloseable {
  private static final Duration LONGEST_WAIT = Duration.ofMinutes(5);
  private static final int DEFAULT_LEASE_MS = 30_000;
  private static final int MOST_MESSAGES = 4096;

  private final Connection connection;
  private final Resource resource;
  private final String group;
  private volatile int leaseMs = DEFAULT_LEASE_MS;

  private XaSession(Connection connection, String group) {
    this.connection = connection;
    this.resource = connection.newResource();
    this.group = group;
  }

  /**
   * Connects to the first address that answers.
   *
   * @param brokers addresses of one broker, as "HOST:PORT"
   * @param group names the service: its producer group, and the consumer group that it receives as
   */
  public static XaSession connect(List<String> brokers, String group) throws EscrowException {
    return connect(brokers, group, Credentials.NONE);
  }

  /** The same, with an access key or TLS. Wrong credentials are {@code REFUSED} at once. */
  public static XaSession connect(List<String> brokers, String group, Credentials credentials)
      throws EscrowException {
    ConnectionOptions.Builder options = ConnectionOptions.builder(brokers);
    credentials.settings.accept(options);
    return connect(options.build(), group);
  }

  /** The same, with all the options that a producer or consumer has. */
  public static XaSession connect(ConnectionOptions options, String group) throws EscrowException {
    return new XaSession(Connection.open(options, group), group);
  }

  /** What to enlist, and to register for recovery. It is the same object each time. */
  public XAResource xaResource() {
    return resource;
  }

  /** How long a request may take, reconnects included: 1 ms to 24 hours, and at first 30 s. */
  public void setRequestTimeout(Duration timeout) {
    connection.setTimeout(timeout);
  }

  /**
   * Adds up to 1,024 messages to the branch, all or none. Its commit releases them.
   *
   * @throws IllegalStateException if the session is in no branch
   */
  public void send(Message... messages) throws EscrowException {
    BranchId branch = activeBranch();
    XaWorkRequest.Builder work = XaWorkRequest.newBuilder();
    for (Message message : messages) {
      work.addMessages(Tracing.stamp(message.content));
    }
    if (messages.length == 0) {
      return;
    }
    try {
      Limits.check(work.getMessagesList());
    } catch (NotDoneException e) {
      throw new EscrowException(e);
    }
    add(branch, work);
  }

  /** Receives one message, as {@link #receive(String, int, Duration)} does. */
  public Optional<Delivery> receive(String topic, Duration wait) throws EscrowException {
    return receive(topic, 1, wait).stream().findFirst();
  }

  /**
   * Receives messages, which the branch holds until it commits or rolls back.
   *
   * @param maxMessages 1 to 4,096
   * @param wait for a first message, up to 5 minutes. An interrupt ends it, and stays set.
   * @throws IllegalStateException if the session is in no branch
   */
  public List<Delivery> receive(String topic, int maxMessages, Duration wait)
      throws EscrowException {
    if (maxMessages < 1 || maxMessages > MOST_MESSAGES) {
      throw new IllegalArgumentException("a receive takes 1 to 4,096 messages, not " + maxMessages);
    }
    if (wait.isNegative() || wait.compareTo(LONGEST_WAIT) > 0) {
      throw new IllegalArgumentException("a receive waits up to 5 minutes, not " + wait);
    }
    BranchId branch = activeBranch();
    return hold(branch, pull(topic, maxMessages, wait)).stream().map(XaSession::unwrap).toList();
  }

  /** The broker rolls back the branches that the session has not ended. Prepared ones stay. */
  @Override
  public void close() {
    connection.close();
  }

  /** A lease only has to last from a pull until the branch takes the acks. */
  void setLeaseMs(int leaseMs) {
    this.leaseMs = leaseMs;
  }

  private BranchId activeBranch() {
    return resource.activeBranch().orElseThrow(() -> new IllegalStateException(
        "this session is in no branch; enlist its xaResource() in a transaction first"));
  }

  private boolean add(BranchId branch, XaWorkRequest.Builder work) throws EscrowException {
    try {
      return resource.add(branch, work);
    } catch (escrow.EscrowException e) {
      throw new EscrowException(e);
    }
  }

  /** Takes no lock, so the manager's calls go on while it waits. */
  private List<Consumer.Delivery> pull(String topic, int maxMessages, Duration wait)
      throws EscrowException {
    Consumer.PullRequest.Builder request = Consumer.PullRequest.newBuilder()
        .setGroup(group)
        .setTopic(topic)
        .setMaxMessages(maxMessages)
        .setWaitMs((int) wait.toMillis())
        .setLeaseMs(leaseMs);
    Reply reply = connection.call(Request.of(Command.newBuilder().setPull(request)).waiting(wait));
    for (Consumer.DamagedMessage damaged : reply.getPull().getDamagedList()) {
      System.getLogger(XaSession.class.getName()).log(System.Logger.Level.WARNING,
          "offset " + damaged.getOffset() + " of " + topic + " is damaged: " + damaged.getDetail());
    }
    return reply.getPull().getDeliveriesList();
  }

  /** Gives exactly those whose acks the branch has taken, since its commit finishes them. */
  private List<Consumer.Delivery> hold(BranchId branch, List<Consumer.Delivery> pulled)
      throws EscrowException {
    List<Consumer.Delivery> held = new ArrayList<>();
    try {
      if (pulled.isEmpty() || addAcks(branch, pulled)) {
        return pulled;
      }
      // Some have gone to another consumer, and the refusal does not say which.
      for (Consumer.Delivery delivery : pulled) {
        if (addAcks(branch, List.of(delivery))) {
          held.add(delivery);
        }
      }
    } catch (EscrowException e) {
      giveBack(pulled.stream().filter(delivery -> !held.contains(delivery)).toList());
      if (held.isEmpty()) {
        throw e;
      }
    }
    return held;
  }

  private boolean addAcks(BranchId branch, List<Consumer.Delivery> deliveries)
      throws EscrowException {
    return add(branch, XaWorkRequest.newBuilder().addAllReceipts(receipts(deliveries)));
  }

  /** If this is lost, they return when their leases run out. */
  private void giveBack(List<Consumer.Delivery> deliveries) {
    connection.post(Command.newBuilder()
        .setNack(Consumer.NackRequest.newBuilder()
            .addAllReceipts(receipts(deliveries))
            .setDelayMs(0)
            .setUntried(true)));
  }

  private static List<String> receipts(List<Consumer.Delivery> deliveries) {
    return deliveries.stream().map(Consumer.Delivery::getReceipt).toList();
  }

  private static Delivery unwrap(Consumer.Delivery delivery) {
    StoredMessage stored = StoredMessage.of(delivery.getStored());
    return new Delivery(
        new Message(stored.message()), stored.id(), delivery.getOffset(), delivery.getAttempt());
  }
}
