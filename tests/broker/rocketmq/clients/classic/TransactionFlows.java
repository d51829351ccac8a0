import static org.apache.rocketmq.client.producer.LocalTransactionState.COMMIT_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.ROLLBACK_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.UNKNOW;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Function;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.client.producer.TransactionSendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.junit.Test;

public final class TransactionFlows extends Flows {
  private final Inbox<MessageExt> asked = newInbox();

  /** Runs the local transaction that is passed with the half. */
  record Listener(Function<MessageExt, LocalTransactionState> checker)
      implements TransactionListener {
    @Override
    public LocalTransactionState executeLocalTransaction(Message half, Object work) {
      try {
        return (LocalTransactionState) ((Callable<?>) work).call();
      } catch (Exception failure) {
        throw new IllegalStateException(failure);
      }
    }

    @Override
    public LocalTransactionState checkLocalTransaction(MessageExt half) {
      return checker.apply(half);
    }
  }

  @Test
  public void onlyCommittedHalvesAreDelivered() throws Exception {
    TransactionMQProducer producer = startProducer(group, half -> UNKNOW);
    send(producer, message("rolled back"), () -> ROLLBACK_MESSAGE);
    TransactionSendResult result = send(producer, message("committed"), () -> {
      assertEquals(List.of(), storedBodies());
      return COMMIT_MESSAGE;
    });
    assertEquals(COMMIT_MESSAGE, result.getLocalTransactionState());
    assertEquals(result.getMsgId(), consume().take().getMsgId());
    awaitDecisions();
    assertEquals(List.of("committed"), storedBodies());
  }

  @Test
  public void checksAreRepeatedUntilTheyAreAnswered() throws Exception {
    AtomicReference<LocalTransactionState> verdict = new AtomicReference<>(UNKNOW);
    TransactionMQProducer producer = startProducer(group, half -> {
      asked.add(half);
      return verdict.get();
    });
    Message sent = message("large ".repeat(2_000), "new");
    sent.setKeys("17");
    sent.putUserProperty("color", "red");
    send(producer, sent, () -> UNKNOW);
    for (MessageExt half : asked.take(2)) {
      assertEquals(List.of(topic, bodyOf(sent), "new", "17", "red", sent.getTransactionId()),
          List.of(half.getTopic(), bodyOf(half), half.getTags(), half.getKeys(),
              half.getUserProperty("color"), half.getTransactionId()));
    }
    assertEquals(List.of(), storedBodies());
    verdict.set(COMMIT_MESSAGE);
    consume().expectInAnyOrder(bodyOf(sent));
  }

  @Test
  public void sendersOwnCheckerRollsBackForGood() throws Exception {
    send(startProducer(group, half -> ROLLBACK_MESSAGE), message("unpaid"), () -> UNKNOW);
    awaitDecisions();
    assertEquals(List.of(), storedBodies());
  }

  @Test
  public void onlyTheProducerGroupIsAsked() throws Exception {
    startProducer(group + "-other", half -> {
      asked.add(half);
      return ROLLBACK_MESSAGE;
    }).send(message("of the other group"));
    TransactionMQProducer sender = startProducer(group, half -> UNKNOW);
    send(sender, message("paid"), () -> UNKNOW);
    send(sender, message("unpaid"), () -> UNKNOW);
    sender.shutdown();

    // It has a route and sends nothing, so only its heartbeat makes it known.
    startProducer(group, half -> bodyOf(half).equals("paid") ? COMMIT_MESSAGE : ROLLBACK_MESSAGE);
    // Without access keys, its "roll back" is not final.
    await("an unconfirmed rollback", () -> List.of("unconfirmed_rollback")
        .equals(fieldOfEach(ctl("txn", "list", "--topic", topic), "wait_reason")));
    assertEquals(List.of("of the other group", "paid"), storedBodies());
    assertEquals(List.of(), asked.waiting());
  }

  @Test
  public void immunityTimePutsOffTheFirstCheck() throws Exception {
    Message sent = message("slow");
    sent.putUserProperty("CHECK_IMMUNITY_TIME_IN_SECONDS", "8");
    TransactionMQProducer producer = startProducer(group, half -> COMMIT_MESSAGE);
    send(producer, sent, () -> UNKNOW);
    awaitDecisions();
    long sentAt = Long.parseLong(fieldOfEach(ctl("topic", "read", topic), "sent_at_ms").get(0));
    long releasedAt =
        Long.parseLong(fieldOfEach(ctl("topic", "read", topic), "released_at_ms").get(0));
    assertTrue("it took " + (releasedAt - sentAt) + " ms", releasedAt - sentAt >= 8_000);
  }

  @Test
  public void refusedDecisionShowsAsAConflict() throws Exception {
    AtomicReference<String> id = new AtomicReference<>();
    TransactionSendResult result =
        send(startProducer(group, half -> UNKNOW), message("overruled"), () -> {
          id.set(undecided().get(0));
          ctl("txn", "rollback", id.get(), "--yes");
          return COMMIT_MESSAGE;
        });
    assertEquals(COMMIT_MESSAGE, result.getLocalTransactionState());
    await("a conflict", () -> ctl("txn", "conflicts").toString().contains('"' + id.get() + '"'));
    assertEquals(List.of(), storedBodies());
  }

  private TransactionMQProducer startProducer(String producerGroup,
      Function<MessageExt, LocalTransactionState> checker) throws Exception {
    TransactionMQProducer producer = new TransactionMQProducer(producerGroup);
    producer.setTransactionListener(new Listener(checker));
    producer.setHeartbeatBrokerInterval(2_000);
    producer.setPollNameServerInterval(2_000);
    return start(producer);
  }

  static TransactionSendResult send(TransactionMQProducer producer, Message half,
      Callable<LocalTransactionState> work) throws MQClientException {
    return producer.sendMessageInTransaction(half, work);
  }

  private List<String> undecided() throws Exception {
    return fieldOfEach(ctl("txn", "list", "--topic", topic), "id");
  }

  private void awaitDecisions() throws Exception {
    await("no undecided half", () -> undecided().isEmpty());
  }
}
