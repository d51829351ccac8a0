package escrow.xa;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import com.google.common.net.HostAndPort;
import com.google.common.util.concurrent.Uninterruptibles;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.BrokerOuterClass.Reply;
import escrow.v1.Producer.RegisterRequest;
import escrow.v1.Types.Error.Code;
import escrow.xa.EscrowException.Kind;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Function;

/** A registered producer, which outlives its links and repeats what they lose. Thread-safe. */
final class Connection {
  private static final Duration FIRST_PAUSE = Duration.ofMillis(10);
  private static final Duration LONGEST_PAUSE = Duration.ofMillis(500);
  private static final Duration LONGEST_TIMEOUT = Duration.ofHours(24);
  /** With another address to go to. About as long as a cluster takes to replace its leader. */
  private static final Duration FIRST_SILENCE = Duration.ofSeconds(4);
  /** Refusals that may pass, so that a lost try can still take effect after them. */
  private static final Set<Code> PASSING = Set.of(Code.STORAGE_FULL, Code.LIMIT_REACHED,
      Code.TOPIC_NOT_FOUND, Code.GROUP_NOT_FOUND, Code.PERMISSION_DENIED);
  /** What a frame takes besides its command. */
  private static final int ENVELOPE_BYTES = 64;

  private final List<HostAndPort> brokers;
  private final String group;
  private final Credentials credentials;
  private final AtomicLong sequence = new AtomicLong();
  private volatile Duration timeout;
  private volatile String producerId = "";
  private volatile Link link;
  private volatile boolean closed;
  /** The address of a lost link comes last. Guarded by this. */
  private int nextAddress;

  private Connection(List<String> brokers, String group, Credentials credentials) {
    if (brokers.isEmpty()) {
      throw new IllegalArgumentException("name at least one broker, such as localhost:8081");
    }
    this.brokers = brokers.stream().map(Connection::parseAddress).toList();
    this.group = group;
    this.credentials = credentials;
  }

  /** Tries each address once. */
  static Connection open(List<String> brokers, String group, Credentials credentials,
      Duration timeout) throws EscrowException {
    Connection connection = new Connection(brokers, group, credentials);
    connection.setTimeout(timeout);
    try {
      connection.liveLink(Deadline.after(timeout));
    } catch (IOException e) {
      throw unavailable(e.getMessage());
    }
    return connection;
  }

  private static HostAndPort parseAddress(String text) {
    HostAndPort address = HostAndPort.fromString(text);
    if (!address.hasPort() || address.getHost().isEmpty()) {
      throw new IllegalArgumentException("a broker's address is HOST:PORT, not '" + text + "'");
    }
    return address;
  }

  private static EscrowException unavailable(String why) {
    return new EscrowException(
        Kind.UNAVAILABLE, "no broker answered; see that one runs at that address: " + why);
  }

  void setTimeout(Duration timeout) {
    if (timeout.compareTo(Duration.ofMillis(1)) < 0 || timeout.compareTo(LONGEST_TIMEOUT) > 0) {
      throw new IllegalArgumentException("a time-out is from 1 ms to 24 hours, not " + timeout);
    }
    this.timeout = timeout;
  }

  /** A broker with access keys keeps each group's branches to that group. */
  boolean sharesBranchesWith(Connection other) {
    return Set.copyOf(brokers).equals(Set.copyOf(other.brokers))
        && (!credentials.hasAccessKey() || group.equals(other.group));
  }

  Reply call(Function<String, Command> command) throws EscrowException {
    return call(command, Duration.ZERO);
  }

  /**
   * Repeats a command until it has a reply, which may be a refusal, or the time-out passes.
   *
   * @param command makes it for each try, from an id that is the same for all of them
   * @param wait how long a pull may take on top of the time-out. An interrupt ends it.
   */
  Reply call(Function<String, Command> command, Duration wait) throws EscrowException {
    Deadline deadline = Deadline.after(timeout.plus(wait));
    String id = null;
    int lostTries = 0;
    for (Duration pause = FIRST_PAUSE; ; pause = longer(pause)) {
      String failure;
      Link current = null;
      try {
        current = liveLink(deadline);
        // Only now, since registering may have changed the producer id.
        id = id == null ? producerId + "-" + sequence.incrementAndGet() : id;
        Command next = fitting(command.apply(id));
        Reply reply = current.call(next, deadline, silenceAfter(lostTries));
        if (lostTries > 0 && next.hasXaWork() && PASSING.contains(reply.getError().getCode())) {
          throw new EscrowException(Kind.UNAVAILABLE, "the reply to an earlier try was lost, and"
              + " the repeat was refused: " + reply.getError().getMessage());
        }
        if (reply.getError().getCode() != Code.RETRY_LATER) {
          return reply;
        }
        failure = reply.getError().getMessage();
      } catch (IOException e) {
        lostTries += current == null ? 0 : 1;
        failure = e.getMessage();
      }
      Uninterruptibles.sleepUninterruptibly(deadline.within(pause).left().toNanos(), NANOSECONDS);
      if (deadline.passed() || (!wait.isZero() && Thread.currentThread().isInterrupted())) {
        throw unavailable(failure);
      }
    }
  }

  /** Sends a command at most once, and does not wait. */
  void post(Command command) {
    link.post(command);
  }

  void close() {
    closed = true;
    link.end("the session is closed");
  }

  /** It grows, so that a large request gets through a slow network in the end. */
  private Duration silenceAfter(int lostTries) {
    return brokers.size() == 1 ? Duration.ZERO : FIRST_SILENCE.multipliedBy(1 + lostTries);
  }

  private static Duration longer(Duration pause) {
    Duration doubled = pause.multipliedBy(2);
    return doubled.compareTo(LONGEST_PAUSE) < 0 ? doubled : LONGEST_PAUSE;
  }

  /** The broker would end the stream over a frame that is too large, on every try. */
  private static Command fitting(Command command) throws EscrowException {
    if (command.getSerializedSize() > Link.MAX_FRAME_BYTES - ENVELOPE_BYTES) {
      throw new EscrowException(Kind.REFUSED, "TOO_LARGE: the request takes "
          + command.getSerializedSize() + " bytes. A body may take 4 MiB, and one send 8 MiB");
    }
    return command;
  }

  /** Each address gets an equal share of the time-out, so a silent one hides no other. */
  private synchronized Link liveLink(Deadline deadline) throws IOException, EscrowException {
    List<String> failures = new ArrayList<>();
    while (!closed && (link == null || link.ended())) {
      HostAndPort address = brokers.get(nextAddress);
      nextAddress = (nextAddress + 1) % brokers.size();
      try {
        register(address, deadline.within(timeout.dividedBy(brokers.size())));
      } catch (IOException e) {
        failures.add(e.getMessage());
        if (failures.size() >= brokers.size()) {
          throw new IOException(String.join("; ", failures), e);
        }
      }
    }
    if (closed) {
      close(); // Also the link that was being made meanwhile.
      throw new EscrowException(Kind.UNAVAILABLE, "the session is closed; connect a new one");
    }
    return link;
  }

  private void register(HostAndPort address, Deadline deadline)
      throws IOException, EscrowException {
    RegisterRequest.Builder request = RegisterRequest.newBuilder()
        .setGroup(group)
        .setProducerId(producerId)
        .setClientName("java:" + ProcessHandle.current().pid());
    Link fresh = new Link(address, credentials);
    Reply reply;
    try {
      // A new JVM may be slow to make its first connection.
      reply = fresh.call(Command.newBuilder().setRegisterProducer(request).build(), deadline,
          link == null ? Duration.ZERO : silenceAfter(0));
    } catch (IOException e) {
      if (fresh.turnedAway()) {
        // No retry would help. After an earlier link, a request may be in doubt.
        throw new EscrowException(link == null ? Kind.REFUSED : Kind.UNAVAILABLE, e.getMessage());
      }
      throw e;
    }
    if (reply.hasError()) {
      fresh.end("the registration was refused");
      // After an earlier link, a request may be in doubt, and this says nothing about it.
      if (link != null || reply.getError().getCode() == Code.RETRY_LATER) {
        throw new IOException(address + ": " + reply.getError().getMessage());
      }
      throw EscrowException.of(reply.getError());
    }
    producerId = reply.getRegisterProducer().getProducerId();
    link = fresh;
  }
}
