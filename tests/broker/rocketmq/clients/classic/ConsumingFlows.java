import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.IntStream;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueByConfig;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.impl.consumer.RebalanceImpl;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.RPCHook;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;
import org.junit.Test;

public final class ConsumingFlows extends Flows {
  /** The lite consumer loses a seek that comes just as it begins a pull. */
  private static final class Pulls implements RPCHook {
    private static final Set<Integer> CODES = Set.of(11, 361);

    private final Semaphore begun = new Semaphore(0);

    @Override
    public void doBeforeRequest(String address, RemotingCommand request) {
      if (CODES.contains(request.getCode())) {
        begun.release();
      }
    }

    @Override
    public void doAfterResponse(String address, RemotingCommand request, RemotingCommand reply) { }

    /** One pull has brought the messages, and the next waits at the broker. */
    void awaitIdle() throws InterruptedException {
      assertTrue("no pull waits", begun.tryAcquire(2, Inbox.PATIENCE.toSeconds(), SECONDS));
    }
  }

  @Test
  public void nextConsumerGoesOnWhereTheLastStopped() throws Exception {
    DefaultMQPushConsumer first = collect(consumer(), inbox);
    inbox.expectInAnyOrder(sendToEachQueue("first"));
    first.shutdown();
    await("no lag", () -> lag() == 0);

    List<String> later = sendToEachQueue("later");
    assertEquals(QUEUES, lag());
    collectInOrder(consumer(), inbox);
    inbox.expectInAnyOrder(later);
  }

  @Test
  public void orderlyConsumerKeepsEachQueuesOrderAcrossAFailure() throws Exception {
    int count = 200;
    for (int step = 0; step < count; step++) {
      sendTo(step % QUEUES, message(Integer.toString(step)));
    }
    AtomicBoolean hasFailed = new AtomicBoolean();
    DefaultMQPushConsumer consumer = consumer();
    consumer.registerMessageListener((MessageListenerOrderly) (batch, context) -> {
      if (bodyOf(batch.get(0)).equals("17") && !hasFailed.getAndSet(true)) {
        return ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT;
      }
      inbox.add(batch.get(0));
      return ConsumeOrderlyStatus.SUCCESS;
    });
    consumer.start();

    int[] next = IntStream.range(0, QUEUES).toArray();
    for (MessageExt got : inbox.take(count)) {
      assertEquals(Integer.toString(next[got.getQueueId()]), bodyOf(got));
      next[got.getQueueId()] += QUEUES;
    }
  }

  @Test
  public void everyBroadcastConsumerGetsEverything() throws Exception {
    List<String> news = sendToEachQueue("news");
    List<Inbox<MessageExt>> inboxes = List.of(newInbox(), newInbox());
    for (Inbox<MessageExt> each : inboxes) {
      DefaultMQPushConsumer consumer = consumer();
      // The two versions have this enum in different packages.
      consumer.setMessageModel(
          Enum.valueOf(consumer.getMessageModel().getDeclaringClass(), "BROADCASTING"));
      consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
      collect(consumer, each);
    }
    news.addAll(sendToEachQueue("more"));
    for (Inbox<MessageExt> each : inboxes) {
      each.expectInAnyOrder(news);
    }
  }

  @Test
  public void litePullConsumerCommitsWhatItHasPolled() throws Exception {
    List<String> bodies = sendToEachQueue("polled");
    sendTo(0, message("last"));
    bodies.add("last");
    DefaultLitePullConsumer consumer = separate(new DefaultLitePullConsumer(group));
    consumer.subscribe(topic, "*");
    consumer.start();
    assertEquals(Set.copyOf(bodies), Set.copyOf(poll(consumer, bodies.size())));
    await("no lag", () -> consumer.poll(0).isEmpty() && lag() == 0);
  }

  @Test
  public void litePullConsumerWithAFilterLeavesNoLag() throws Exception {
    sendTo(0, message("wanted", "a"));
    sendTo(0, message("after it", "b"));
    sendTo(1, message("alone", "b"));
    DefaultLitePullConsumer consumer = separate(new DefaultLitePullConsumer(group));
    consumer.subscribe(topic, "a");
    consumer.start();
    assertEquals(List.of("wanted"), poll(consumer, 1));
    await("no lag", () -> consumer.poll(0).isEmpty() && lag() == 0);
  }

  @Test
  public void litePullConsumerSeeks() throws Exception {
    sendTo(1, message("a"));
    sendTo(2, message("of another queue"));
    SendResult second = sendTo(1, message("b"));
    sendTo(1, message("c"));
    MessageQueue queue = second.getMessageQueue();
    Pulls pulls = new Pulls();
    DefaultLitePullConsumer consumer = separate(new DefaultLitePullConsumer(group, pulls));
    consumer.start();
    raiseInnerTimeouts(consumer);
    consumer.assign(List.of(queue));
    assertEquals(List.of("a", "b", "c"), poll(consumer, 3));

    pulls.awaitIdle();
    consumer.seek(queue, second.getQueueOffset());
    assertEquals(List.of("b", "c"), poll(consumer, 2));
    pulls.awaitIdle();
    consumer.seekToBegin(queue);
    assertEquals(List.of("a", "b", "c"), poll(consumer, 3));
    pulls.awaitIdle();
    consumer.seek(queue, consumer.offsetForTimestamp(queue, 0L));
    assertEquals(List.of("a", "b", "c"), poll(consumer, 3));
    pulls.awaitIdle();
    consumer.seekToEnd(queue);
    sendTo(1, message("d"));
    assertEquals(List.of("d"), poll(consumer, 1));
  }

  @Test
  public void tagFilterSkipsTheOthers() throws Exception {
    assertEquals(List.of("a1", "b2"), filtered(MessageSelector.byTag("a || b"), 2));
  }

  @Test
  public void sqlFilterSkipsTheOthers() throws Exception {
    assertEquals(List.of("b2"), filtered(MessageSelector.bySql("price > 1 AND TAGS = 'b'"), 1));
  }

  @Test
  public void malformedSqlFailsTheConsumersStart() throws Exception {
    DefaultMQPushConsumer consumer = connectedConsumer();
    consumer.subscribe(topic, MessageSelector.bySql("price >"));
    assertMentions("CODE: 23",
        assertThrows(MQClientException.class, () -> collect(consumer, inbox)));
    consumer.shutdown();
  }

  /** RocketMQ would drop each message that is in the queue of the consumer with the other tag. */
  @Test
  public void disagreeingSubscriptionsLoseNothing() throws Exception {
    List<DefaultMQPushConsumer> rivals = new ArrayList<>();
    for (String tag : List.of("a", "b")) {
      DefaultMQPushConsumer consumer = consumer();
      consumer.subscribe(topic, tag);
      rivals.add(collect(consumer, inbox));
    }
    await("two queues each", () -> rivals.stream().allMatch(each -> queuesOf(each).size() == 2));
    Set<String> bodies = new HashSet<>();
    for (int queue = 0; queue < QUEUES; queue++) {
      for (String tag : queue % 2 == 0 ? List.of("a", "b") : List.of("b", "a")) {
        bodies.add(tag + queue);
        sendTo(queue, message(tag + queue, tag));
      }
    }
    await("a message each", () -> inbox.waiting().size() >= 2);
    rivals.forEach(DefaultMQPushConsumer::shutdown);

    DefaultMQPushConsumer mended = consumer();
    mended.subscribe(topic, "a || b");
    collect(mended, inbox);
    await("every message", () -> inbox.waiting().containsAll(bodies));
  }

  @Test
  public void membersShareTheQueuesAndTakeOverFromOneThatLeaves() throws Exception {
    Inbox<MessageExt> others = newInbox();
    DefaultMQPushConsumer stayer = collect(consumer(), inbox);
    await("all queues", () -> queuesOf(stayer).size() == QUEUES);
    DefaultMQPushConsumer leaver = collect(consumer(), others);
    await("two queues each", () -> queuesOf(stayer).size() == 2 && queuesOf(leaver).size() == 2);

    List<String> shared = sendToEachQueue("shared");
    Set<String> got = new HashSet<>(inbox.takeBodies(2));
    got.addAll(others.takeBodies(2));
    assertEquals(Set.copyOf(shared), got);

    leaver.shutdown();
    List<String> alone = sendToEachQueue("alone");
    await("the queues of both", () -> inbox.waiting().containsAll(alone));
  }

  @Test
  public void lockKeepsAQueueFromASecondOrderlyConsumer() throws Exception {
    DefaultMQPushConsumer holder = collectInOrder(greedyConsumer(), inbox);
    inbox.expectInAnyOrder(sendToEachQueue("first"));
    Inbox<MessageExt> rivals = newInbox();
    DefaultMQPushConsumer rival = collectInOrder(greedyConsumer(), rivals);
    rebalanceOf(rival).doRebalance(true);
    assertEquals(List.of(), queuesOf(rival));

    holder.shutdown();
    List<String> later = sendToEachQueue("later");
    await("the freed queues", () -> rivals.waiting().containsAll(later));
  }

  /** It wants every queue, whoever else is in the group. */
  private DefaultMQPushConsumer greedyConsumer() throws Exception {
    AllocateMessageQueueByConfig all = new AllocateMessageQueueByConfig();
    all.setMessageQueueList(producer().fetchPublishMessageQueues(topic));
    DefaultMQPushConsumer consumer = consumer();
    consumer.setAllocateMessageQueueStrategy(all);
    return consumer;
  }

  /** One queue and an orderly consumer, so that what is wrongly let through comes first. */
  private List<String> filtered(MessageSelector selector, int count) throws Exception {
    for (String body : List.of("c2", "a1", "b2", "c3")) {
      Message message = message(body, body.substring(0, 1));
      message.putUserProperty("price", body.substring(1));
      sendTo(0, message);
    }
    DefaultMQPushConsumer consumer = consumer();
    consumer.subscribe(topic, selector);
    collectInOrder(consumer, inbox);
    List<String> got = inbox.takeBodies(count);
    await("no lag", () -> lag() == 0);
    assertEquals(List.of(), inbox.waiting());
    return got;
  }

  @SuppressWarnings("deprecation")
  private static RebalanceImpl rebalanceOf(DefaultMQPushConsumer consumer) {
    return consumer.getDefaultMQPushConsumerImpl().getRebalanceImpl();
  }

  private List<MessageQueue> queuesOf(DefaultMQPushConsumer consumer) {
    return rebalanceOf(consumer).getProcessQueueTable().keySet().stream()
        .filter(queue -> queue.getTopic().equals(topic)).toList();
  }

  private static List<String> poll(DefaultLitePullConsumer consumer, int count) throws Exception {
    List<String> bodies = new ArrayList<>();
    await(count + " messages", () -> {
      consumer.poll(1_000).forEach(each -> bodies.add(bodyOf(each)));
      return bodies.size() >= count;
    });
    return bodies;
  }
}
