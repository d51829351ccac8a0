import static org.junit.Assert.assertEquals;

import java.util.List;
import org.apache.rocketmq.spring.annotation.RocketMQMessageListener;
import org.apache.rocketmq.spring.core.RocketMQTemplate;
import org.apache.rocketmq.spring.support.DefaultRocketMQListenerContainer;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Import;

/** What escrowctl does to a listener's group, and a group whose members change. */
@Import({SpringOperatorFlows.Sought.class, SpringOperatorFlows.Paused.class,
    SpringOperatorFlows.Witness.class, SpringOperatorFlows.Stayer.class,
    SpringOperatorFlows.Leaver.class})
final class SpringOperatorFlows extends Steps {
  /** The starter picks a queue by the key's hash, and so these pick one each. */
  private static final List<String> KEYS = List.of("0", "1", "2", "3");

  static void seek(RocketMQTemplate template) throws Exception {
    final Inbox<String> inbox = SpringFlows.inboxOf(Sought.class);
    inbox.expectInAnyOrder(sendToEachQueue(template, "sought", "before"));
    List<String> replayed = sendToEachQueue(template, "sought", "replayed");
    inbox.expectInAnyOrder(replayed);
    await("no lag", () -> lag("sought") == 0);

    ctl("group", "seek", "sought", "--topic=sought", "--offset=" + KEYS.size(), "--yes");
    inbox.expectInAnyOrder(replayed);
    await("no lag", () -> lag("sought") == 0);
    assertEquals(List.of(), inbox.waiting());
  }

  static void pause(RocketMQTemplate template) throws Exception {
    Inbox<String> inbox = SpringFlows.inboxOf(Paused.class);
    inbox.expectInAnyOrder(sendToEachQueue(template, "held", "first"));
    ctl("group", "pause", "paused");
    List<String> held = sendToEachQueue(template, "held", "held");
    // By the time that another group has them, they would have come.
    SpringFlows.inboxOf(Witness.class).take(2 * KEYS.size());
    await("the lag of those held", () -> lag("paused") == held.size());
    assertEquals(List.of(), inbox.waiting());

    ctl("group", "resume", "paused");
    inbox.expectInAnyOrder(held);
  }

  static void rebalance(ApplicationContext context, RocketMQTemplate template) throws Exception {
    DefaultRocketMQListenerContainer stayer = containerOf(context, Stayer.class);
    DefaultRocketMQListenerContainer leaver = containerOf(context, Leaver.class);
    await("two queues each", () -> queuesOf(stayer) == 2 && queuesOf(leaver) == 2);
    List<String> shared = sendToEachQueue(template, "shared", "both");
    Inbox<String> inbox = SpringFlows.inboxOf(Stayer.class);
    SpringFlows.inboxOf(Leaver.class).take(2).forEach(inbox::add);
    inbox.expectInAnyOrder(shared);

    leaver.stop();
    List<String> alone = sendToEachQueue(template, "shared", "alone");
    await("the queues of both", () -> inbox.waiting().containsAll(alone));
  }

  private static List<String> sendToEachQueue(RocketMQTemplate template, String topic,
      String prefix) {
    KEYS.forEach(key -> template.syncSendOrderly(topic, prefix + key, key));
    return KEYS.stream().map(prefix::concat).toList();
  }

  private static DefaultRocketMQListenerContainer containerOf(ApplicationContext context,
      Class<?> listener) {
    return context.getBeansOfType(DefaultRocketMQListenerContainer.class).values().stream()
        .filter(each -> listener.isInstance(each.getRocketMQListener())).findAny().orElseThrow();
  }

  @SuppressWarnings("deprecation")
  private static long queuesOf(DefaultRocketMQListenerContainer container) {
    return container.getConsumer().getDefaultMQPushConsumerImpl().getRebalanceImpl()
        .getProcessQueueTable().keySet().stream()
        .filter(queue -> queue.getTopic().equals(container.getTopic())).count();
  }

  @RocketMQMessageListener(topic = "sought", consumerGroup = "sought")
  static final class Sought extends SpringFlows.Collector { }

  @RocketMQMessageListener(topic = "held", consumerGroup = "paused")
  static final class Paused extends SpringFlows.Collector { }

  @RocketMQMessageListener(topic = "held", consumerGroup = "witness")
  static final class Witness extends SpringFlows.Collector { }

  @RocketMQMessageListener(topic = "shared", consumerGroup = "sharing")
  static final class Stayer extends SpringFlows.Collector { }

  @RocketMQMessageListener(topic = "shared", consumerGroup = "sharing")
  static final class Leaver extends SpringFlows.Collector { }
}
