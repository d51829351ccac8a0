import static org.junit.Assert.assertThrows;

import org.apache.rocketmq.spring.annotation.ExtRocketMQTemplateConfiguration;
import org.apache.rocketmq.spring.annotation.RocketMQMessageListener;
import org.apache.rocketmq.spring.annotation.RocketMQTransactionListener;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionListener;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionState;
import org.apache.rocketmq.spring.core.RocketMQTemplate;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Import;
import org.springframework.messaging.Message;

/** On a second broker, which requires TLS and has the keys that ../flows_test.cc gives it. */
@Import({SpringAccessFlows.Signed.class, SpringAccessFlows.Mistyped.class,
    SpringAccessFlows.Checker.class, SpringAccessFlows.Billing.class})
final class SpringAccessFlows extends Steps {
  static void run(ApplicationContext context) throws Exception {
    RocketMQTemplate signed = context.getBean(Signed.class);
    fetchRoute(signed.getProducer(), "orders");
    signed.syncSend("orders", "plain");
    signed.sendMessageInTransaction("orders", SpringFlows.messageOf("checked"), null);
    SpringFlows.inboxOf(Billing.class).expectInAnyOrder("plain", "checked");

    RocketMQTemplate mistyped = context.getBean(Mistyped.class);
    // A request for a route has a fixed time-out, which the first handshake can outlast.
    await("a refusal that names the secret", () -> causesOf(
        assertThrows(Exception.class, () -> mistyped.syncSend("orders", "refused")))
        .contains("secret is wrong"));
  }

  @ExtRocketMQTemplateConfiguration(nameServer = "${secureBroker}", group = "shop",
      tlsEnable = "true", accessKey = "shop", secretKey = "the-secret-of-the-shop")
  static final class Signed extends RocketMQTemplate { }

  @ExtRocketMQTemplateConfiguration(nameServer = "${secureBroker}", group = "mistyped",
      tlsEnable = "true", accessKey = "shop", secretKey = "not-the-secret-of-the-shop")
  static final class Mistyped extends RocketMQTemplate { }

  @RocketMQTransactionListener(rocketMQTemplateBeanName = "SpringAccessFlows$Signed")
  @SuppressWarnings("rawtypes")
  static final class Checker implements RocketMQLocalTransactionListener {
    @Override
    public RocketMQLocalTransactionState executeLocalTransaction(Message half, Object unused) {
      return RocketMQLocalTransactionState.UNKNOWN;
    }

    @Override
    public RocketMQLocalTransactionState checkLocalTransaction(Message half) {
      return RocketMQLocalTransactionState.COMMIT;
    }
  }

  @RocketMQMessageListener(nameServer = "${secureBroker}", topic = "orders",
      consumerGroup = "billing", tlsEnable = "true", accessKey = "billing",
      secretKey = "the-secret-of-billing")
  static final class Billing extends SpringFlows.Collector { }
}
