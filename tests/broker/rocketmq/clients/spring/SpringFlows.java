import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.spring.annotation.ConsumeMode;
import org.apache.rocketmq.spring.annotation.MessageModel;
import org.apache.rocketmq.spring.annotation.RocketMQMessageListener;
import org.apache.rocketmq.spring.annotation.SelectorType;
import org.apache.rocketmq.spring.core.RocketMQListener;
import org.apache.rocketmq.spring.core.RocketMQPushConsumerLifecycleListener;
import org.apache.rocketmq.spring.core.RocketMQTemplate;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Import;
import org.springframework.messaging.Message;
import org.springframework.messaging.support.MessageBuilder;

/**
 * An application with the template's ways of sending and the annotation's ways of consuming, which
 * also runs the other flows.
 */
@EnableAutoConfiguration
@Import({SpringFlows.Concurrent.class, SpringFlows.Orderly.class, SpringFlows.Broadcast.class,
    SpringFlows.ByTag.class, SpringFlows.BySql.class, SpringFlows.Failing.class,
    SpringFlows.DeadLetters.class, SpringAccessFlows.class, SpringOperatorFlows.class,
    SpringShop.Patience.class})
final class SpringFlows extends Steps {
  private static final Map<Class<?>, Inbox<String>> INBOXES = new ConcurrentHashMap<>();
  private static volatile boolean isBroken = true;

  public static void main(String[] args) throws Exception {
    Shop.exitOnFailure();
    ApplicationContext context = SpringShop.start(SpringFlows.class, BROKER,
        "--rocketmq.pull-consumer.group=pulling", "--rocketmq.pull-consumer.topic=pulled");
    RocketMQTemplate template = context.getBean("rocketMQTemplate", RocketMQTemplate.class);
    sendAndConsume(template);
    SpringAccessFlows.run(context);
    SpringOperatorFlows.pause(template);
    SpringOperatorFlows.rebalance(context, template);
    SpringOperatorFlows.seek(template);
    Runtime.getRuntime().halt(0);
  }

  private static void sendAndConsume(RocketMQTemplate template) throws Exception {
    template.syncSend("poison", "bad");
    sendInEveryWay(template);

    List<String> steps = IntStream.range(0, 40).mapToObj(Integer::toString).toList();
    steps.forEach(step -> template.syncSendOrderly("steps", step, "17"));
    assertEquals(steps, inboxOf(Orderly.class).take(steps.size()));
    inboxOf(Broadcast.class).expectInAnyOrder(steps);

    // One queue and orderly consumers, so that what is wrongly let through comes first.
    for (String body : List.of("c2", "a1", "b2")) {
      template.syncSendOrderly("filtered:" + body.charAt(0),
          MessageBuilder.withPayload(body).setHeader("price", body.charAt(1)).build(), "17");
    }
    assertEquals(List.of("a1", "b2"), inboxOf(ByTag.class).take(2));
    assertEquals(List.of("b2"), inboxOf(BySql.class).take(1));

    template.syncSend("pulled", "polled");
    assertEquals(List.of("polled"), template.receive(String.class, Inbox.PATIENCE.toMillis()));

    inboxOf(DeadLetters.class).expectInAnyOrder("bad");
    assertEquals(List.of("bad", "bad"), inboxOf(Failing.class).waiting());
    isBroken = false;
    ctl("dlq", "redrive", "failing", "--yes");
    inboxOf(Failing.class).expectInAnyOrder("bad", "bad", "bad");
    await("no lag", () -> lag("failing") == 0);
  }

  private static void sendInEveryWay(RocketMQTemplate template) throws Exception {
    long began = System.currentTimeMillis();
    template.syncSend("sent", messageOf("level"), 20_000, 1);
    template.syncSendDelayTimeMills("sent", "timer", 1_000);
    assertTrue(List.of("level", "timer").containsAll(inboxOf(Concurrent.class).take(1)));
    assertTrue("it came too soon", System.currentTimeMillis() - began >= 1_000);
    assertTrue(List.of("level", "timer").containsAll(inboxOf(Concurrent.class).take(1)));

    String compressed = "large ".repeat(10_000);
    template.syncSend("sent", compressed);
    template.syncSend("sent", List.of(messageOf("batch 1"), messageOf("batch 2")));
    template.sendOneWay("sent", "one-way");
    CompletableFuture<SendResult> answer = new CompletableFuture<>();
    template.asyncSend("sent", "async", new SendCallback() {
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
    inboxOf(Concurrent.class)
        .expectInAnyOrder(compressed, "batch 1", "batch 2", "one-way", "async");
  }

  static Message<String> messageOf(String body) {
    return MessageBuilder.withPayload(body).build();
  }

  static Inbox<String> inboxOf(Class<?> listener) {
    return INBOXES.computeIfAbsent(listener, unused -> new Inbox<>(Function.identity()));
  }

  abstract static class Collector implements RocketMQListener<String> {
    @Override
    public void onMessage(String body) {
      inboxOf(getClass()).add(body);
    }
  }

  @RocketMQMessageListener(topic = "sent", consumerGroup = "concurrent")
  static final class Concurrent extends Collector { }

  @RocketMQMessageListener(topic = "steps", consumerGroup = "orderly",
      consumeMode = ConsumeMode.ORDERLY)
  static final class Orderly extends Collector { }

  @RocketMQMessageListener(topic = "steps", consumerGroup = "broadcast",
      messageModel = MessageModel.BROADCASTING)
  static final class Broadcast extends Collector implements RocketMQPushConsumerLifecycleListener {
    @Override
    public void prepareStart(DefaultMQPushConsumer consumer) {
      consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
    }
  }

  @RocketMQMessageListener(topic = "filtered", consumerGroup = "by-tag",
      consumeMode = ConsumeMode.ORDERLY, selectorExpression = "a || b")
  static final class ByTag extends Collector { }

  @RocketMQMessageListener(topic = "filtered", consumerGroup = "by-sql",
      consumeMode = ConsumeMode.ORDERLY, selectorType = SelectorType.SQL92,
      selectorExpression = "price > 1 AND TAGS = 'b'")
  static final class BySql extends Collector { }

  @RocketMQMessageListener(topic = "poison", consumerGroup = "failing", maxReconsumeTimes = 1,
      delayLevelWhenNextConsume = 1)
  static final class Failing extends Collector {
    @Override
    public void onMessage(String body) {
      boolean fails = isBroken;
      super.onMessage(body);
      if (fails) {
        throw new IllegalStateException("every attempt fails until the redrive");
      }
    }
  }

  @RocketMQMessageListener(topic = "%DLQ%failing", consumerGroup = "dead-letters")
  static final class DeadLetters extends Collector { }
}
