import static java.nio.charset.StandardCharsets.UTF_8;
import static org.apache.rocketmq.spring.core.RocketMQLocalTransactionState.COMMIT;
import static org.apache.rocketmq.spring.core.RocketMQLocalTransactionState.ROLLBACK;
import static org.apache.rocketmq.spring.core.RocketMQLocalTransactionState.UNKNOWN;

import java.util.ArrayList;
import java.util.List;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.spring.annotation.RocketMQMessageListener;
import org.apache.rocketmq.spring.annotation.RocketMQTransactionListener;
import org.apache.rocketmq.spring.core.RocketMQListener;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionListener;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionState;
import org.apache.rocketmq.spring.core.RocketMQTemplate;
import org.apache.rocketmq.spring.support.DefaultRocketMQListenerContainer;
import org.apache.rocketmq.spring.support.RocketMQHeaders;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Import;
import org.springframework.messaging.Message;
import org.springframework.messaging.support.MessageBuilder;

/** The shop of ../shop.h as a Spring Boot application. */
@EnableAutoConfiguration
@Import({SpringShop.Billing.class, SpringShop.Orders.class, SpringShop.Patience.class})
final class SpringShop {
  private static Shop shop;

  public static void main(String[] args) throws Exception {
    Shop.exitOnFailure();
    shop = new Shop(args[1]);
    RocketMQTemplate template = start(SpringShop.class, args[0]).getBean(RocketMQTemplate.class);
    template.syncSend("orders:new", order(shop.plainBody()));
    for (String body : shop.halves()) {
      template.sendMessageInTransaction("orders:new", order(body), null);
    }
    shop.awaitRestart();
    Shop.retry(() -> template.sendMessageInTransaction("orders:new", order("after"), null));
    Shop.hang();
  }

  static ApplicationContext start(Class<?> application, String nameServer, String... more) {
    List<String> properties = new ArrayList<>(List.of(
        "--rocketmq.name-server=" + nameServer,
        "--rocketmq.producer.group=shop",
        "--rocketmq.producer.send-message-timeout=20000",
        "--spring.main.banner-mode=off",
        "--logging.level.root=error"));
    properties.addAll(List.of(more));
    return SpringApplication.run(application, properties.toArray(String[]::new));
  }

  private static Message<String> order(String body) {
    return MessageBuilder.withPayload(body).setHeader(RocketMQHeaders.KEYS, "17")
        .setHeader("color", "red").build();
  }

  /** A busy machine outlasts the 3 seconds that a starting client waits for its first route. */
  static final class Patience implements BeanPostProcessor {
    @Override
    public Object postProcessAfterInitialization(Object bean, String name) {
      Object client = bean instanceof DefaultRocketMQListenerContainer container
          ? container.getConsumer() : bean;
      if (client instanceof ClientConfig config) {
        config.setMqClientApiTimeout(20_000);
      }
      return bean;
    }
  }

  @RocketMQMessageListener(topic = "orders", consumerGroup = "billing",
      delayLevelWhenNextConsume = 1)
  static final class Billing implements RocketMQListener<MessageExt> {
    @Override
    public void onMessage(MessageExt message) {
      String fields =
          String.join(" ", message.getTags(), message.getKeys(), message.getUserProperty("color"));
      String body = new String(message.getBody(), UTF_8);
      if (!shop.bill(body, fields, message.getReconsumeTimes() == 0)) {
        throw new IllegalStateException("the first attempt fails");
      }
    }
  }

  @RocketMQTransactionListener
  @SuppressWarnings("rawtypes")
  static final class Orders implements RocketMQLocalTransactionListener {
    @Override
    public RocketMQLocalTransactionState executeLocalTransaction(Message half, Object unused) {
      return Shop.decision(bodyOf(half), COMMIT, ROLLBACK, UNKNOWN);
    }

    @Override
    public RocketMQLocalTransactionState checkLocalTransaction(Message half) {
      return shop.verdict(bodyOf(half), COMMIT, ROLLBACK, UNKNOWN);
    }

    private static String bodyOf(Message<?> half) {
      return new String((byte[]) half.getPayload(), UTF_8);
    }
  }
}
