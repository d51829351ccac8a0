package escrow.jms.internal.delivery;

import com.google.common.collect.Iterables;
import com.google.common.collect.Lists;
import escrow.NotDoneException;
import escrow.internal.session.Limits;
import escrow.internal.session.Reasons;
import escrow.internal.session.Request;
import escrow.jms.internal.stream.BrokerStream;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.BrokerOuterClass.Reply;
import escrow.v1.Consumer.AckRequest;
import escrow.v1.Consumer.ExtendRequest;
import escrow.v1.Consumer.NackRequest;
import escrow.v1.Consumer.ReceiptsResponse;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;

/** Renews and settles the messages that a connection holds. No call waits. Thread-safe. */
public final class Leases {
  static final int LENGTH_MILLIS = 30_000;

  private final BrokerStream stream;
  private final Set<Lease> held = ConcurrentHashMap.newKeySet();

  public Leases(BrokerStream stream) {
    this.stream = stream;
  }

  /** Whether this connection has pulled it. */
  public boolean holds(Lease lease) {
    return held.contains(lease);
  }

  /** Also ties the leases to the present stream. */
  public void renew() {
    for (List<Lease> batch : Iterables.partition(held, Limits.RECEIPTS)) {
      stream.session().post(Command.newBuilder().setExtend(ExtendRequest.newBuilder()
          .addAllReceipts(Lists.transform(batch, Lease::receipt))
          .setLeaseMs(LENGTH_MILLIS)
          .setReturnOnDisconnect(true)));
    }
  }

  /** Fails as {@code LEASE_LOST} if one of the messages has been delivered again meanwhile. */
  public CompletableFuture<Void> acknowledge(List<Lease> leases, Duration timeout) {
    List<String> receipts = leases.stream().filter(Lease::needsAck).map(Lease::receipt).toList();
    List<CompletableFuture<?>> replies = new ArrayList<>();
    for (List<String> batch : Lists.partition(receipts, Limits.RECEIPTS)) {
      Request ack =
          Request.of(Command.newBuilder().setAck(AckRequest.newBuilder().addAllReceipts(batch)));
      replies.add(stream.session().submit(ack.within(timeout), Reply::getAck)
          .thenAccept(Leases::throwFirstRefusal));
    }
    leases.forEach(Lease::release);
    return stream.track(CompletableFuture.allOf(replies.toArray(CompletableFuture<?>[]::new)));
  }

  /** Gives back what the application has seen, to come again at once and in this order. */
  void redeliver(List<Lease> leases, String reason) {
    nack(leases, NackRequest.newBuilder().setDelayMs(0).setReason(Reasons.fit(reason)));
  }

  /** Gives back what it has not, which does not count as a delivery. */
  public void returnUnseen(List<Lease> leases) {
    nack(leases, NackRequest.newBuilder().setUntried(true));
  }

  Lease hold(Source source, escrow.v1.Consumer.Delivery delivery) {
    Lease lease = new Lease(source, delivery);
    source.retain();
    held.add(lease);
    return lease;
  }

  void forget(Lease lease) {
    if (held.remove(lease)) {
      lease.source().release();
    }
  }

  /** If this is lost, so is the stream, which ends the leases. */
  private void nack(List<Lease> leases, NackRequest.Builder how) {
    for (List<Lease> batch : Lists.partition(leases, Limits.RECEIPTS)) {
      Request nack = Request.of(Command.newBuilder()
          .setNack(how.clone().addAllReceipts(Lists.transform(batch, Lease::receipt))));
      stream.track(stream.session()
          .submit(nack.onClose(Request.OnClose.WAIT_IF_CONNECTED), Reply::getNack));
    }
    leases.forEach(Lease::release);
  }

  private static void throwFirstRefusal(ReceiptsResponse response) {
    if (response.getRefusalsCount() > 0) {
      throw new NotDoneException(response.getRefusals(0).getError());
    }
  }
}
