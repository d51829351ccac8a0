import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.junit.Test;

public final class SendingFlows extends Flows {
  @Test
  public void syncSendKeepsEveryField() throws Exception {
    Message sent = message("Grüße", "new");
    sent.setKeys(List.of("17", "18"));
    sent.putUserProperty("city", "杭州 \"west\"");
    sent.setFlag(7);
    SendResult result = producer().send(sent);
    assertEquals(SendStatus.SEND_OK, result.getSendStatus());

    MessageExt got = consume().take();
    assertEquals(List.of(topic, "Grüße", "new", "17 18", "杭州 \"west\"", 7, 0),
        List.of(got.getTopic(), bodyOf(got), got.getTags(), got.getKeys(),
            got.getUserProperty("city"), got.getFlag(), got.getReconsumeTimes()));
    assertEquals(result.getMsgId(), got.getMsgId());
    assertEquals(result.getMessageQueue().getQueueId(), got.getQueueId());
    assertEquals(result.getQueueOffset(), got.getQueueOffset());
  }

  @Test
  public void asyncAndOneWaySendsArrive() throws Exception {
    CompletableFuture<SendResult> answer = new CompletableFuture<>();
    producer().send(message("async"), new SendCallback() {
      @Override
      public void onSuccess(SendResult result) {
        answer.complete(result);
      }

      @Override
      public void onException(Throwable failure) {
        answer.completeExceptionally(failure);
      }
    });
    assertEquals(SendStatus.SEND_OK, answer.get().getSendStatus());
    producer().sendOneway(message("one-way"));
    consume().expectInAnyOrder("async", "one-way");
  }

  @Test
  public void batchKeepsItsOrderAndEachMessagesFields() throws Exception {
    SendResult result =
        producer().send(List.of(message("1", "a"), message("2", "b"), message("3", "c")));
    collectInOrder(consumer(), inbox);
    List<MessageExt> got = inbox.take(3);
    assertEquals(List.of("1a", "2b", "3c"),
        got.stream().map(each -> bodyOf(each) + each.getTags()).toList());
    assertEquals(List.of(result.getMsgId().split(",")),
        got.stream().map(MessageExt::getMsgId).toList());
    assertEquals(3, result.getOffsetMsgId().split(",").length);
  }

  @Test
  public void compressedBodiesReachEveryoneExpanded() throws Exception {
    List<String> types = List.of("ZLIB", "LZ4", "ZSTD");
    List<String> bodies = types.stream().map(type -> type.repeat(20_000)).toList();
    for (int i = 0; i < types.size(); i++) {
      // The one way to choose that both versions have. A producer reads it as it is made.
      System.setProperty("rocketmq.message.compressType", types.get(i));
      DefaultMQProducer compressing = new DefaultMQProducer(group + i);
      System.clearProperty("rocketmq.message.compressType");
      start(compressing).send(message(bodies.get(i)));
    }
    consume().expectInAnyOrder(bodies);
    assertTrue("escrowctl shows other bodies", bodies.equals(storedBodies()));
  }

  @Test
  public void largestBodyPassesAndOneThatExpandsBeyondItIsRefused() throws Exception {
    byte[] largest = new byte[4 << 20];
    new Random(1).nextBytes(largest);
    DefaultMQProducer generous = new DefaultMQProducer(group);
    generous.setMaxMessageSize(2 * largest.length);
    start(generous).send(new Message(topic, largest));
    assertArrayEquals(largest, consume().take().getBody());

    assertMentions("over the limit of 4MiB", assertThrows(Exception.class,
        () -> generous.send(new Message(topic, new byte[largest.length + 1]))));
  }

  @Test
  public void delayLevelsAndTimersHoldMessagesBack() throws Exception {
    long began = System.currentTimeMillis();
    Message byLevel = message("level");
    byLevel.setDelayTimeLevel(2);
    producer().send(byLevel);
    // As the setters of 5.x do, which 4.9 lacks.
    sendWithTimer("TIMER_DELAY_SEC", 5);
    sendWithTimer("TIMER_DELAY_MS", 5_000);
    sendWithTimer("TIMER_DELIVER_MS", began + 5_000);

    consume().expectInAnyOrder("level", "TIMER_DELAY_SEC", "TIMER_DELAY_MS", "TIMER_DELIVER_MS");
    for (String released : fieldOfEach(ctl("topic", "read", topic), "released_at_ms")) {
      assertTrue(released + " is too soon after " + began,
          Long.parseLong(released) >= began + 5_000);
    }
  }

  @Test
  public void selectorChoosesTheQueue() throws Exception {
    assertEquals(QUEUES, producer().fetchPublishMessageQueues(topic).size());
    sendToEachQueue("queue");
    for (MessageExt got : consume().take(QUEUES)) {
      assertEquals("queue " + got.getQueueId(), bodyOf(got));
    }
  }

  @Test
  @SuppressWarnings("deprecation")
  public void namespacesKeepTopicsApart() throws Exception {
    producer().send(message("outside"));
    start(new DefaultMQProducer("live", group)).send(message("inside"));
    DefaultMQPushConsumer consumer = separate(new DefaultMQPushConsumer("live", group));
    consumer.subscribe(topic, "*");
    collect(consumer, inbox);
    MessageExt got = inbox.take();
    assertEquals(List.of(topic, "inside"), List.of(got.getTopic(), bodyOf(got)));
    assertEquals(List.of("outside"), storedBodies());
  }

  private void sendWithTimer(String property, long value) throws Exception {
    Message message = message(property);
    message.getProperties().put(property, Long.toString(value));
    producer().send(message);
  }
}
