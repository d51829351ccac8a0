import static org.junit.Assert.assertEquals;

import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.junit.Test;

public final class RetryFlows extends Flows {
  private static final int ONE_SECOND = 1;
  private static final int NO_RETRY = -1;

  private final AtomicBoolean isBroken = new AtomicBoolean(true);

  @Test
  public void failedMessageComesAgainAndThenDiesUntilItIsRedriven() throws Exception {
    Message sent = message("poison", "new");
    sent.setKeys("17");
    sent.putUserProperty("color", "red");
    String id = producer().send(sent).getMsgId();
    startFailing(ONE_SECOND);
    for (int retries = 0; retries <= 2; retries++) {
      MessageExt got = inbox.take();
      assertEquals(List.of(retries, topic, id, "poison", "new", "17", "red"),
          List.of(got.getReconsumeTimes(), got.getTopic(), got.getMsgId(), bodyOf(got),
              got.getTags(), got.getKeys(), got.getUserProperty("color")));
    }
    awaitDeadLetters("poison");
    assertEquals(List.of(), inbox.waiting());

    isBroken.set(false);
    ctl("dlq", "redrive", group, "--yes");
    MessageExt redriven = inbox.take();
    assertEquals(List.of(topic, id, 0),
        List.of(redriven.getTopic(), redriven.getMsgId(), redriven.getReconsumeTimes()));
    awaitDeadLetters();
    await("no lag", () -> lag() == 0);
  }

  @Test
  public void deadLettersCanBeConsumed() throws Exception {
    producer().send(message("hopeless"));
    startFailing(NO_RETRY);
    awaitDeadLetters("hopeless");
    assertEquals(List.of("hopeless"), inbox.waiting());

    Inbox<MessageExt> dead = newInbox();
    DefaultMQPushConsumer reader = separate(new DefaultMQPushConsumer(group + "-reader"));
    reader.subscribe("%DLQ%" + group, "*");
    collect(reader, dead);
    dead.expectInAnyOrder("hopeless");
  }

  @Test
  public void orderlyConsumerThatGivesUpMakesADeadLetterAndGoesOn() throws Exception {
    sendTo(0, message("poison"));
    sendTo(0, message("next"));
    DefaultMQPushConsumer consumer = connectedConsumer();
    consumer.setMaxReconsumeTimes(1);
    consumer.setSuspendCurrentQueueTimeMillis(10);
    consumer.registerMessageListener((MessageListenerOrderly) (batch, context) -> {
      inbox.add(batch.get(0));
      return bodyOf(batch.get(0)).equals("poison")
          ? ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT : ConsumeOrderlyStatus.SUCCESS;
    });
    consumer.start();
    assertEquals(List.of("poison", "poison", "next"), inbox.takeBodies(3));
    awaitDeadLetters("poison");
  }

  private void startFailing(int delayLevel) throws Exception {
    // As an operator may, before the group has shown how it reads.
    ctl("group", "create", group, "--topic", topic);
    DefaultMQPushConsumer consumer = consumer();
    consumer.setMaxReconsumeTimes(2);
    consumer.registerMessageListener((MessageListenerConcurrently) (batch, context) -> {
      boolean fails = isBroken.get();
      inbox.add(batch.get(0));
      context.setDelayLevelWhenNextConsume(delayLevel);
      return fails
          ? ConsumeConcurrentlyStatus.RECONSUME_LATER : ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
    });
    consumer.start();
  }

  private void awaitDeadLetters(String... bodies) throws Exception {
    await("the dead letters " + List.of(bodies),
        () -> fieldOfEach(ctl("dlq", "list", group), "body").equals(List.of(bodies)));
  }
}
