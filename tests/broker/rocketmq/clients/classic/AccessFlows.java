import static org.apache.rocketmq.client.producer.LocalTransactionState.COMMIT_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.UNKNOW;
import static org.junit.Assert.assertThrows;

import java.util.List;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.remoting.RPCHook;
import org.junit.Test;

/** On a second broker, which requires TLS and has the keys that ../flows_test.cc gives it. */
public final class AccessFlows extends Flows {
  private static final RPCHook SHOP = signedBy("shop", "the-secret-of-the-shop");
  private static final RPCHook BILLING = signedBy("billing", "the-secret-of-billing");

  /** For before the flows begin. Among them, this can outlast the time for a handshake. */
  static void loadTls() throws Exception {
    fetchRoute(startUnrouted(secure(new DefaultMQProducer("warm-up", SHOP))), "orders");
  }

  @Test
  public void signedClientsSendCheckConsumeAndRetryOverTls() throws Exception {
    topic = "orders";
    TransactionMQProducer producer = secure(new TransactionMQProducer("shop", SHOP));
    producer.setTransactionListener(new TransactionFlows.Listener(half -> COMMIT_MESSAGE));
    start(producer).send(message("flaky"));
    producer.send(List.of(message("batch 1"), message("batch 2")));
    TransactionFlows.send(producer, message("committed"), () -> COMMIT_MESSAGE);
    TransactionFlows.send(producer, message("checked"), () -> UNKNOW);

    DefaultMQPushConsumer consumer = separate(secure(
        new DefaultMQPushConsumer("billing", BILLING, new AllocateMessageQueueAveragely())));
    consumer.subscribe(topic, "*");
    consumer.registerMessageListener((MessageListenerConcurrently) (batch, context) -> {
      if (bodyOf(batch.get(0)).equals("flaky") && batch.get(0).getReconsumeTimes() == 0) {
        context.setDelayLevelWhenNextConsume(1);
        return ConsumeConcurrentlyStatus.RECONSUME_LATER;
      }
      inbox.add(batch.get(0));
      return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
    });
    consumer.start();
    inbox.expectInAnyOrder("flaky", "batch 1", "batch 2", "committed", "checked");
  }

  @Test
  public void unsignedSendIsRefused() throws Exception {
    assertRefused(secure(new DefaultMQProducer("shop")), "access key");
  }

  @Test
  public void wrongSecretIsRefused() throws Exception {
    RPCHook mistyped = signedBy("shop", "not-the-secret-of-the-shop");
    assertRefused(secure(new DefaultMQProducer("shop", mistyped)), "secret is wrong");
  }

  @Test
  public void topicOutsideTheKeysRightsIsRefused() throws Exception {
    topic = "refunds";
    DefaultMQProducer producer = startUnrouted(secure(new DefaultMQProducer("shop", SHOP)));
    await("a refusal that names the right",
        () -> causesOf(assertThrows(Exception.class, () -> producer.send(message("refused"))))
            .contains("no `produce` right to topic 'refunds'"));
  }

  @Test
  public void plaintextIsRefused() throws Exception {
    DefaultMQProducer producer = secure(new DefaultMQProducer("shop", SHOP));
    producer.setUseTLS(false);
    assertRefused(producer, "TLS");
  }

  private void assertRefused(DefaultMQProducer producer, String cause) throws Exception {
    topic = "orders";
    startUnrouted(producer);
    // A send has a fixed time-out, which the first handshakes can outlast.
    await("a refusal that mentions " + cause, () -> causesOf(
        assertThrows(Exception.class, () -> producer.send(message("refused"))))
        .contains(cause));
  }

  private static RPCHook signedBy(String key, String secret) {
    return new AclClientRPCHook(new SessionCredentials(key, secret));
  }

  private static <T extends ClientConfig> T secure(T client) {
    client.setNamesrvAddr(System.getProperty("secureBroker"));
    client.setUseTLS(true);
    return client;
  }
}
