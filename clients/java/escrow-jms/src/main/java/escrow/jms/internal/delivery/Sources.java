package escrow.jms.internal.delivery;

import com.google.common.base.Strings;
import escrow.ErrorKind;
import escrow.EscrowException;
import escrow.internal.session.Attachment;
import escrow.jms.EscrowDestination;
import escrow.jms.internal.Destinations;
import escrow.jms.internal.Failures;
import escrow.jms.internal.Names;
import escrow.jms.internal.message.Reserved;
import escrow.jms.internal.stream.BrokerStream;
import escrow.v1.Attach.AttachRequest;
import escrow.v1.Attach.DetachRequest;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.Consumer.Filter;
import escrow.v1.Consumer.PullRequest;
import escrow.v1.Consumer.ReadRequest;
import escrow.v1.Consumer.Start;
import jakarta.jms.Destination;
import jakarta.jms.IllegalStateException;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.InvalidSelectorException;
import jakarta.jms.JMSException;
import jakarta.jms.Queue;
import jakarta.jms.Topic;

/** Opens the groups that stand for a connection's queues and subscriptions. Thread-safe. */
public final class Sources {
  /**
   * What a consumer asks for.
   *
   * @param selector null for none
   * @param notFrom for noLocal, the {@link Reserved#SENDER} to leave out, and else null
   */
  public record Interest(EscrowDestination destination, String selector, String notFrom) {
    public static Interest of(Destination destination, String selector, String notFrom)
        throws JMSException {
      return new Interest(Destinations.own(destination),
          selector == null || selector.isBlank() ? null : selector,
          destination instanceof Queue ? null : notFrom);
    }

    String topic() {
      return Names.topicOf(destination);
    }

    /** Empty for none. */
    String filter() {
      if (notFrom == null) {
        return Strings.nullToEmpty(selector);
      }
      String foreign = "(%1$s IS NULL OR %1$s <> '%2$s')".formatted(Reserved.SENDER, notFrom);
      return selector == null ? foreign : foreign + " AND (" + selector + ")";
    }
  }

  private static final int LONGEST_SELECTOR = 8 << 10;
  private static final Start END = Start.newBuilder().setEnd(true).build();

  private final BrokerStream stream;
  private final Claims claims;
  private final Temporaries temporaries;
  private final Leases leases;

  public Sources(BrokerStream stream, Claims claims, Temporaries temporaries, Leases leases) {
    this.stream = stream;
    this.claims = claims;
    this.temporaries = temporaries;
    this.leases = leases;
  }

  /** A queue, or an unshared non-durable subscription. */
  public Source open(Interest interest) throws JMSException {
    Temporaries.Entry temporary = check(interest);
    if (interest.destination() instanceof Topic) {
      return subscribe(interest, Names.newSubscriberGroup(), Source.Kind.TEMPORARY_PRIVATE,
          AttachRequest.newBuilder().setTemporary(true));
    }
    PullRequest pull = pullOf(interest, Names.groupOf(interest.destination()))
        .setOwner(temporary == null ? "" : temporary.attachment.owner())
        .setLeaveUnmatched(interest.selector() != null)
        .build();
    return new Source(
        interest.destination(), pull, Source.Kind.LASTING, leases, () -> {}, temporary);
  }

  /** A shared non-durable subscription. */
  public Source openShared(Interest interest, String clientId, String name) throws JMSException {
    String group = Names.sharedGroup(clientId, checkName(name));
    Temporaries.Entry temporary = check(interest);
    if (temporary == null) {
      return subscribe(interest, group, Source.Kind.TEMPORARY_SHARED,
          AttachRequest.newBuilder().setTemporary(true).setDefinition(definitionOf(interest)));
    }
    synchronized (temporary.sharedByName) {
      Source source = temporary.sharedByName.get(name);
      if (source == null || !source.share()) {
        source = subscribe(interest, Names.newSubscriberGroup(), Source.Kind.TEMPORARY_SHARED,
            AttachRequest.newBuilder().setTemporary(true));
        temporary.sharedByName.put(name, source);
      } else if (!source.pull.getFilter().getJms().equals(interest.filter())) {
        source.close();
        throw new IllegalStateException(
            "the subscription " + Failures.quote(name) + " is in use with another selector");
      }
      return source;
    }
  }

  public Source openDurable(Interest interest, String clientId, String name, boolean shared)
      throws JMSException {
    if (!shared && clientId == null) {
      throw new IllegalStateException("an unshared durable subscription needs a client id; set one"
          + " on the connection or its factory");
    }
    String group = Names.durableGroup(clientId, checkName(name));
    if (check(interest) != null) {
      throw new InvalidDestinationException("a temporary topic has no durable subscriptions");
    }
    return subscribe(interest, group, Source.Kind.LASTING,
        Claims.withoutLinger().setExclusive(!shared).setDefinition(definitionOf(interest)));
  }

  public void unsubscribe(String clientId, String name) throws JMSException {
    DetachRequest.Builder request = DetachRequest.newBuilder()
        .setOwner(Attachment.randomName())
        .setGroup(Names.durableGroup(clientId, checkName(name)))
        .setDelete(true);
    stream.awaitTracked();
    Failures.checked(() -> stream.session().call(Command.newBuilder().setDetach(request)));
  }

  /** What reads a queue without taking from it. */
  public ReadRequest browse(Interest interest) throws JMSException {
    check(interest);
    ReadRequest.Builder read = ReadRequest.newBuilder()
        .setTopic(interest.topic()).setOwedTo(Names.groupOf(interest.destination()));
    if (interest.selector() != null) {
      read.getFilterBuilder().setJms(interest.selector());
    }
    return read.build();
  }

  /** Gives null unless the destination is temporary. A queue exists afterwards. */
  private Temporaries.Entry check(Interest interest) throws JMSException {
    EscrowDestination destination = interest.destination();
    Temporaries.Entry temporary = temporaries.find(destination);
    if (interest.selector() != null) {
      // By itself too, or its brackets could pair up with those around it.
      checkSelector(interest.topic(), interest.selector());
      if (interest.notFrom() != null) {
        checkSelector(interest.topic(), interest.filter());
      }
    }
    if (temporary == null && destination instanceof Queue && !Names.isDeadLetters(destination)) {
      Failures.runChecked(() -> stream.declareQueue(interest.topic()));
    }
    return temporary;
  }

  /** The broker judges a read's filter before it looks for the topic. */
  private void checkSelector(String topic, String selector) throws JMSException {
    if (selector.length() > LONGEST_SELECTOR) {
      throw new InvalidSelectorException("a selector may take 8 KiB");
    }
    try {
      stream.session().call(Command.newBuilder().setRead(ReadRequest.newBuilder()
          .setTopic(topic).setStart(END).setFilter(Filter.newBuilder().setJms(selector))));
    } catch (EscrowException e) {
      if (e.kind() != ErrorKind.TOPIC_NOT_FOUND) {
        throw Failures.of(e);
      }
    }
  }

  private Source subscribe(Interest interest, String group, Source.Kind kind,
      AttachRequest.Builder request) throws JMSException {
    EscrowDestination topic = interest.destination();
    Temporaries.Entry temporary = temporaries.find(topic);
    if (temporary != null) {
      request.setOwner(temporary.attachment.owner());
    }
    request.setGroup(group).setTopic(interest.topic()).setStart(END);
    Attachment attachment = claims.take(request, "the subscription " + group);
    PullRequest pull = pullOf(interest, group).setOwner(attachment.owner()).build();
    return new Source(topic, pull, kind, leases, () -> claims.release(attachment), temporary);
  }

  private static PullRequest.Builder pullOf(Interest interest, String group) {
    PullRequest.Builder pull = PullRequest.newBuilder()
        .setGroup(group)
        .setTopic(interest.topic())
        .setLeaseMs(Leases.LENGTH_MILLIS)
        .setReturnOnDisconnect(true);
    if (!interest.filter().isEmpty()) {
      pull.getFilterBuilder().setJms(interest.filter());
    }
    return pull;
  }

  /** The broker compares the topic itself. A change to this text would empty subscriptions. */
  private static String definitionOf(Interest interest) {
    return "JMS noLocal=" + (interest.notFrom() != null)
        + " selector=" + Strings.nullToEmpty(interest.selector());
  }

  private static String checkName(String name) throws InvalidDestinationException {
    if (name == null || name.isEmpty()) {
      throw new InvalidDestinationException("a subscription's name may not be null or empty");
    }
    return name;
  }
}
