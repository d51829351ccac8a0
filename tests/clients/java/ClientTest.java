package escrow;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import escrow.consumer.Consumer;
import escrow.consumer.Delivery;
import escrow.consumer.Disposition;
import escrow.consumer.Page;
import escrow.consumer.Start;
import escrow.consumer.TransactedSession;
import escrow.producer.Prepared;
import escrow.producer.Producer;
import escrow.producer.Sent;
import escrow.producer.StagedTransaction;
import java.time.Duration;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.stream.IntStream;
import org.junit.Test;

/** What the producer and the consumer offer beyond the conformance suite's reach. */
public final class ClientTest extends ClientFixture {
  @Test
  public void pipelinedSendsKeepTheirOrderAcrossLostReplies() throws Exception {
    producer.send(message("0"));
    proxy.discardReplies();
    List<CompletableFuture<Sent>> sends = IntStream.range(1, 2000)
        .mapToObj(i -> producer.sendAsync(message(String.valueOf(i))))
        .toList();
    Patience.until(() -> released().size() > 1);
    proxy.heal();
    assertEquals(1999, sends.get(1998).get().placements().get(0).offset());
    assertEquals(IntStream.range(0, 2000).mapToObj(String::valueOf).toList(), released());
  }

  @Test
  public void aProducerStartsWhileTheBrokerIsAwayAndBoundsWhatItQueues() throws Exception {
    proxy.goDown();
    Producer early =
        closing(Producer.builder(patient(proxy.address()), name).sendBuffer(1, 100).start());
    CompletableFuture<Sent> queued = early.sendAsync(message("a"));
    assertEquals(ErrorKind.BUFFER_FULL, failureOf(early.sendAsync(message("b"))).kind());
    assertEquals(ErrorKind.UNAVAILABLE, failureOf(early.firstAttempt()).kind());
    assertTrue(early.connectionTrouble().orElseThrow().contains(proxy.address()));

    proxy.heal();
    assertEquals(queued.get().id(), next().id());
    assertTrue(early.isConnected());
  }

  @Test
  public void aCloseTellsEachRequestItsOwnOutcome() throws Exception {
    producer.send(message("a"));
    proxy.discardReplies();
    CompletableFuture<Sent> written = producer.sendAsync(message("b"));
    Patience.until(() -> released().size() == 2);
    proxy.goDown();
    Patience.until(() -> !producer.isConnected());
    CompletableFuture<Sent> unwritten = producer.sendAsync(message("c"));

    assertFalse(producer.close(Duration.ZERO));
    assertEquals(ErrorKind.OUTCOME_UNKNOWN, failureOf(written).kind());
    assertEquals(ErrorKind.CLOSED, failureOf(unwritten).kind());
    assertNotDone(ErrorKind.CLOSED, () -> producer.send(message("d")));
  }

  @Test
  public void aNackWhoseReplyIsLostIsUnknownOnceTheLeaseIsGone() throws Exception {
    producer.send(message("a"));
    Consumer lossy = closing(Consumer.connect(patient(proxy.address()), name));
    Receipt receipt =
        lossy.pull(pullOne().lease(Duration.ofHours(1))).deliveries().get(0).receipt();
    proxy.discardReplies();
    CompletableFuture<Void> nacked =
        CompletableFuture.runAsync(() -> lossy.nack(receipt, Duration.ofMillis(1)));
    assertEquals(2, next().attempt());
    proxy.heal();
    assertEquals(ErrorKind.OUTCOME_UNKNOWN, failureOf(nacked).kind());
    assertNotDone(ErrorKind.LEASE_LOST, () -> lossy.nack(receipt));
  }

  @Test
  public void aBlockingCallOnTheIoThreadIsRefused() throws Exception {
    proxy.discardReplies();
    CompletableFuture<Sent> chained =
        producer.sendAsync(message("a")).thenApply(sent -> producer.send(message("b")));
    proxy.heal();
    assertTrue(assertThrows(Exception.class, chained::get).getCause()
        instanceof IllegalStateException);
    assertEquals(List.of("a"), released());
  }

  @Test
  public void theCheckerAnswersOnlyOnceTheWorkHasEnded() throws Exception {
    Queue<String> checked = new ConcurrentLinkedQueue<>();
    Producer checking = closing(Producer.builder(DIRECT, name).checkAfter(Duration.ofMillis(1))
        .checker(check -> {
          checked.add(check.messages().get(0).message().text());
          return Verdict.commit();
        })
        .connect());
    try (Prepared running = checking.prepare(message("running"))) {
      assertThrows(OutcomeUnknownException.class,
          () -> checking.sendInTransaction(message("lost"), id -> Verdict.unknown("no reply")));
      assertEquals("lost", next().text());
      assertFalse(checked.contains("running"));
      assertFalse(running.rollback().committed());
      NotDoneException conflict = assertNotDone(ErrorKind.CONFLICT, running::commit);
      assertEquals(NotDoneException.Decider.PRODUCER, conflict.decision().orElseThrow().decider());
    }
    assertTrue(checking.sendInTransaction(message("done"), id -> Verdict.commit()).committed());
    assertEquals(List.of("lost", "done"), released());
  }

  @Test
  public void aDelayedMessageCanBeRecalledAndAReleasedOneCannot() {
    Sent sent = producer.send(message("now"), message("later").withDelay(Duration.ofDays(1)));
    assertTrue(sent.placements().get(1).held());
    producer.recall(sent.id() + ".1");
    assertNotDone(ErrorKind.TOO_LATE, () -> producer.recall(sent.id()));
  }

  @Test
  public void badMessagesAreRefusedBeforeTheyAreQueued() {
    assertNotDone(ErrorKind.INVALID_ARGUMENT, () -> producer.send());
    assertNotDone(ErrorKind.INVALID_ARGUMENT, () -> producer.send(message("a").withKey("\uD800")));
    assertNotDone(ErrorKind.TOO_LARGE, () -> producer.send(Message.of(name, new byte[17 << 20])));
    assertEquals(0, producer.send(message("a")).placements().get(0).offset());
  }

  @Test
  public void aStagedTransactionSpansManyRequests() {
    try (StagedTransaction dropped = producer.begin(Patience.LIMIT)) {
      dropped.send(message("dropped"));
      dropped.send(message("undo").withReleaseOnRollback());
    }
    assertTrue(next().stored().forRollback());

    try (StagedTransaction large = producer.begin(Patience.LIMIT)) {
      IntStream.range(0, 2500).forEach(i -> large.send(message("part")));
      assertEquals(List.of("undo"), released());
      assertEquals(2500, large.prepare().commit().placements().size());
    }
    assertEquals(2501, released().size());
  }

  @Test
  public void aTransactedSessionReceivesAndSendsTogether() {
    producer.send(message("order"));
    TransactedSession session = closing(TransactedSession.connect(DIRECT, name));
    assertEquals(1, session.receive(pullOne()).deliveries().get(0).attempt());
    session.send(message("undone"));
    session.rollback();

    Delivery again = session.receive(pullOne()).deliveries().get(0);
    assertEquals(2, again.attempt());
    session.rollbackKeepingLeases();
    session.ack(List.of(again.receipt()));
    session.send(message("invoice"));
    assertTrue(session.commit().committed());
    assertEquals("invoice", next().text());
    assertEquals(List.of("order", "invoice"), released());
  }

  @Test
  public void aNewInstanceFencesTheOldOnesTransaction() {
    Producer.Builder instance = Producer.builder(DIRECT, name).transactionalId("one");
    TransactedSession old = closing(TransactedSession.connect(instance, Patience.LIMIT));
    old.send(message("old"));
    closing(instance.connect()).send(message("new"));
    assertNotDone(ErrorKind.FENCED, old::commit);
    assertEquals(List.of("new"), released());
  }

  @Test
  public void pulledMessagesAreSettledByHand() {
    Event event = Event.now("/shop", "placed").withSubject("17");
    producer.send(message("a").withEvent(event));
    Delivery first = next();
    assertEquals(event, first.message().event().orElseThrow());
    consumer.extend(List.of(first.receipt()), Duration.ofHours(1));
    consumer.nack(first.receipt(), Duration.ZERO);
    Delivery second = next();
    assertNotDone(ErrorKind.LEASE_LOST, () -> consumer.ack(first.receipt()));
    consumer.reject(second.receipt());

    Page dead = consumer.read("%DLQ%" + name, Start.offset(0));
    assertEquals(name, dead.deliveries().get(0).deadLetterOf().orElseThrow().topic());
    assertEquals(dead.endOffset(), dead.nextOffset());
  }

  @Test
  public void aSubscriptionStartsWhileTheBrokerIsAway() throws Exception {
    producer.send(message("a"));
    proxy.goDown();
    Consumer early = closing(Consumer.start(patient(proxy.address()), name));
    CompletableFuture<Throwable> reported = new CompletableFuture<>();
    early.subscription(name).onError(reported::complete).subscribeInBackground(delivery -> {
      early.close();
      return Disposition.ack();
    });
    proxy.heal();
    assertTrue(reported.get(Patience.LIMIT.toSeconds(), SECONDS).getMessage()
        .contains("cannot close its own"));
  }

  private static EscrowException failureOf(CompletableFuture<?> future) {
    return (EscrowException) assertThrows(Exception.class, future::get).getCause();
  }
}
