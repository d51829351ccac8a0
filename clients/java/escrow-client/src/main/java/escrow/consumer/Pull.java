package escrow.consumer;

import escrow.internal.Require;
import escrow.internal.session.Limits;
import escrow.internal.session.Request;
import escrow.v1.Attach.AttachRequest;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.Consumer.PullRequest;
import java.time.Duration;

/** What to pull. Immutable: each method gives a changed copy. */
public final class Pull {
  static final Duration LONGEST_LEASE = Duration.ofHours(12);

  private final PullRequest wire;

  private Pull(PullRequest.Builder wire) {
    this.wire = wire.build();
  }

  /** Up to 32 messages and 1 MiB, with a wait of 20 s and a lease of 30 s. */
  public static Pull of(String topic) {
    return new Pull(PullRequest.newBuilder()
        .setTopic(Limits.checkName("topic", topic)).setWaitMs(20_000).setLeaseMs(30_000));
  }

  /** Up to 4,096. */
  public Pull maxMessages(int count) {
    return new Pull(
        wire.toBuilder().setMaxMessages(Require.within("maxMessages", count, 1, Limits.RECEIPTS)));
  }

  /** Up to 4 MiB. The first message is delivered whatever its size. */
  public Pull maxBytes(int bytes) {
    return new Pull(
        wire.toBuilder().setMaxBytes(Require.within("maxBytes", bytes, 1, Limits.BODY_BYTES)));
  }

  /** How long to wait for a first message, up to 5 minutes. It starts anew after a reconnect. */
  public Pull maxWait(Duration wait) {
    Require.within("the wait", wait, Duration.ZERO, Duration.ofMinutes(5));
    return new Pull(wire.toBuilder().setWaitMs((int) wait.toMillis()));
  }

  /** How long the messages are kept from the group's other consumers, up to 12 hours. */
  public Pull lease(Duration lease) {
    return new Pull(wire.toBuilder().setLeaseMs(leaseMs(lease)));
  }

  /** Where the group starts if it has not read the topic before. The default is the oldest. */
  public Pull from(Start start) {
    return new Pull(wire.toBuilder().setStart(start.wire));
  }

  public Pull filter(Filter filter) {
    return new Pull(
        wire.toBuilder().setFilter(filter.wire).setLeaveUnmatched(filter.leavesUnmatched));
  }

  /** The leases end as soon as the connection does, so others get the messages at once. */
  public Pull returnOnDisconnect() {
    return new Pull(wire.toBuilder().setReturnOnDisconnect(true));
  }

  boolean returnsOnDisconnect() {
    return wire.getReturnOnDisconnect();
  }

  Pull ownedBy(String owner) {
    return new Pull(wire.toBuilder().setOwner(owner));
  }

  /** What makes the group that this would pull from. */
  AttachRequest.Builder attachingAs(String group) {
    return AttachRequest.newBuilder().setGroup(group).setTopic(topic()).setStart(wire.getStart());
  }

  static int leaseMs(Duration lease) {
    return (int) Require.within("the lease", lease, Require.MILLISECOND, LONGEST_LEASE).toMillis();
  }

  String topic() {
    return wire.getTopic();
  }

  Request requestAs(String group) {
    return Request.of(Command.newBuilder().setPull(wire.toBuilder().setGroup(group)))
        .waiting(Duration.ofMillis(wire.getWaitMs()));
  }
}
