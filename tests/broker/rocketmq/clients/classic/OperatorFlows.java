import static org.junit.Assert.assertEquals;

import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.common.message.MessageExt;
import org.junit.Test;

/** What escrowctl does to a group of classic consumers. */
public final class OperatorFlows extends Flows {
  @Test
  public void seekReplaysToARunningConsumer() throws Exception {
    List<String> skipped = sendToEachQueue("before");
    List<String> replayed = sendToEachQueue("replayed");
    consume().take(skipped.size() + replayed.size());
    await("no lag", () -> lag() == 0);

    ctl("group", "seek", group, "--topic", topic, "--offset", "" + skipped.size(), "--yes");
    inbox.expectInAnyOrder(replayed);
    await("no lag", () -> lag() == 0);
    assertEquals(List.of(), inbox.waiting());
  }

  @Test
  public void seekSkipsABacklog() throws Exception {
    DefaultMQPushConsumer first = collect(consumer(), inbox);
    inbox.expectInAnyOrder(sendToEachQueue("first"));
    first.shutdown();
    sendToEachQueue("skipped");
    ctl("group", "seek", group, "--topic", topic, "--to-end", "--yes");
    assertEquals(0, lag());

    List<String> later = sendToEachQueue("later");
    collectInOrder(consumer(), inbox);
    inbox.expectInAnyOrder(later);
  }

  @Test
  public void pausedGroupGetsNothingUntilItIsResumed() throws Exception {
    consume().expectInAnyOrder(sendToEachQueue("first"));
    ctl("group", "pause", group);
    List<String> held = sendToEachQueue("held");

    // By the time that a new group has started and read them, they would have come.
    Inbox<MessageExt> witness = newInbox();
    DefaultMQPushConsumer other = consumer();
    other.setConsumerGroup(group + "-witness");
    collect(other, witness);
    witness.take(2 * QUEUES);
    await("the lag of those held", () -> lag() == held.size());
    assertEquals(List.of(), inbox.waiting());

    ctl("group", "resume", group);
    inbox.expectInAnyOrder(held);
  }
}
