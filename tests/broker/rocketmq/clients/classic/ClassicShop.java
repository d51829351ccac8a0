import static java.nio.charset.StandardCharsets.UTF_8;
import static org.apache.rocketmq.client.producer.LocalTransactionState.COMMIT_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.ROLLBACK_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.UNKNOW;

import java.util.List;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyContext;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.impl.MQClientAPIImpl;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** The shop of ../shop.h on RocketMQ's classic client. */
final class ClassicShop implements TransactionListener, MessageListenerConcurrently {
  private final String nameServers;
  private final Shop shop;

  private ClassicShop(String nameServers, String role) {
    this.nameServers = nameServers;
    shop = new Shop(role);
  }

  public static void main(String[] args) throws Exception {
    Shop.exitOnFailure();
    new ClassicShop(args[0], args[1]).run();
  }

  private void run() throws Exception {
    DefaultMQPushConsumer consumer = configured(new DefaultMQPushConsumer("billing"));
    consumer.subscribe("orders", "*");
    consumer.registerMessageListener(this);
    consumer.start();
    TransactionMQProducer producer = configured(new TransactionMQProducer("shop"));
    producer.setTransactionListener(this);
    producer.setSendMsgTimeout(20_000);
    producer.start();
    addOtherNameServers(consumer);
    addOtherNameServers(producer);

    Message plain = order(shop.plainBody());
    Shop.retry(() -> producer.send(plain));
    for (String body : shop.halves()) {
      producer.sendMessageInTransaction(order(body), null);
    }
    shop.awaitRestart();
    Shop.retry(() -> producer.sendMessageInTransaction(order("after"), null));
    Shop.hang();
  }

  @Override
  public LocalTransactionState executeLocalTransaction(Message half, Object unused) {
    return Shop.decision(bodyOf(half), COMMIT_MESSAGE, ROLLBACK_MESSAGE, UNKNOW);
  }

  @Override
  public LocalTransactionState checkLocalTransaction(MessageExt half) {
    return shop.verdict(bodyOf(half), COMMIT_MESSAGE, ROLLBACK_MESSAGE, UNKNOW);
  }

  @Override
  public ConsumeConcurrentlyStatus consumeMessage(List<MessageExt> batch,
      ConsumeConcurrentlyContext context) {
    MessageExt message = batch.get(0);
    String fields =
        String.join(" ", message.getTags(), message.getKeys(), message.getUserProperty("color"));
    context.setDelayLevelWhenNextConsume(1);
    return shop.bill(bodyOf(message), fields, message.getReconsumeTimes() == 0)
        ? ConsumeConcurrentlyStatus.CONSUME_SUCCESS : ConsumeConcurrentlyStatus.RECONSUME_LATER;
  }

  /** The Spring and Go shops leave these timers at their 30 seconds. */
  private <T extends ClientConfig> T configured(T client) {
    client.setNamesrvAddr(nameServers.split(";")[0]);
    client.setMqClientApiTimeout(20_000);
    client.setHeartbeatBrokerInterval(2_000);
    client.setPollNameServerInterval(2_000);
    return client;
  }

  /** Given all from the start, it would pick one at random. It keeps the one that it is using. */
  private void addOtherNameServers(ClientConfig client) throws InterruptedException {
    MQClientAPIImpl api =
        MQClientManager.getInstance().getOrCreateMQClientInstance(client).getMQClientAPIImpl();
    Shop.retry(() -> api.getTopicRouteInfoFromNameServer("orders", 20_000));
    api.updateNameServerAddressList(nameServers);
  }

  private static Message order(String body) {
    Message message = new Message("orders", "new", "17", body.getBytes(UTF_8));
    message.putUserProperty("color", "red");
    return message;
  }

  private static String bodyOf(Message message) {
    return new String(message.getBody(), UTF_8);
  }
}
