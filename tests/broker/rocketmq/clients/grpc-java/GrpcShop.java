import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.Map;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.Message;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.Transaction;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;

/** The shop of ../shop.h on RocketMQ's gRPC client for Java, with its default settings but one. */
final class GrpcShop {
  private static final ClientServiceProvider PROVIDER = ClientServiceProvider.loadService();
  private static final Map<String, FilterExpression> ORDERS =
      Map.of("orders", FilterExpression.SUB_ALL);

  private final ClientConfiguration configuration;
  private final Shop shop;

  private GrpcShop(String address, String role) {
    // On a busy machine, loading the client's classes outlasts the default of 3 seconds.
    configuration = ClientConfiguration.newBuilder().setEndpoints(address)
        .setRequestTimeout(Duration.ofSeconds(20)).build();
    shop = new Shop(role);
  }

  public static void main(String[] args) throws Exception {
    Shop.exitOnFailure();
    new GrpcShop(args[0], args[1]).run();
  }

  private void run() throws Exception {
    PROVIDER.newPushConsumerBuilder().setClientConfiguration(configuration)
        .setConsumerGroup("billing").setSubscriptionExpressions(ORDERS)
        .setMessageListener(this::bill).build();
    Producer producer = PROVIDER.newProducerBuilder().setClientConfiguration(configuration)
        .setTopics("orders").setTransactionChecker(this::check).build();
    if (shop.isVictim()) {
      producer.send(order("held"));
      prepare(producer, "paid");
      prepare(producer, "unpaid");
    } else {
      auditOne();
      producer.send(order("flaky"));
      prepare(producer, "committed").commit();
      prepare(producer, "rolled back").rollback();
      prepare(producer, "late");
    }
    shop.awaitRestart();
    Shop.retry(() -> prepare(producer, "after")).commit();
    Shop.hang();
  }

  private TransactionResolution check(MessageView half) {
    return shop.verdict(bodyOf(half), TransactionResolution.COMMIT, TransactionResolution.ROLLBACK,
        TransactionResolution.UNKNOWN);
  }

  private ConsumeResult bill(MessageView message) {
    return shop.bill(bodyOf(message), fieldsOf(message), message.getDeliveryAttempt() == 1)
        ? ConsumeResult.SUCCESS : ConsumeResult.FAILURE;
  }

  private void auditOne() throws ClientException {
    SimpleConsumer consumer = PROVIDER.newSimpleConsumerBuilder()
        .setClientConfiguration(configuration).setConsumerGroup("audit")
        .setSubscriptionExpressions(ORDERS).setAwaitDuration(Duration.ofSeconds(5)).build();
    MessageView message = consumer.receive(1, Duration.ofSeconds(30)).get(0);
    consumer.ack(message);
    System.out.println("audited " + bodyOf(message) + ": " + fieldsOf(message));
  }

  private static Transaction prepare(Producer producer, String body) throws ClientException {
    Transaction transaction = producer.beginTransaction();
    producer.send(order(body), transaction);
    return transaction;
  }

  private static Message order(String body) {
    return PROVIDER.newMessageBuilder().setTopic("orders").setBody(body.getBytes(UTF_8))
        .setTag("new").setKeys("17").addProperty("color", "red").build();
  }

  private static String bodyOf(MessageView message) {
    return UTF_8.decode(message.getBody()).toString();
  }

  private static String fieldsOf(MessageView message) {
    return String.join(" ", message.getTag().orElseThrow(), String.join(" ", message.getKeys()),
        message.getProperties().get("color"));
  }
}
