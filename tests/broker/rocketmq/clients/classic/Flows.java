import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import com.google.gson.JsonElement;
import java.io.PrintStream;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.client.impl.factory.MQClientInstance;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.junit.Before;
import org.junit.Rule;
import org.junit.experimental.ParallelComputer;
import org.junit.rules.TestName;
import org.junit.runner.Description;
import org.junit.runner.JUnitCore;
import org.junit.runner.Result;
import org.junit.runner.notification.Failure;
import org.junit.runner.notification.RunListener;

/**
 * The base of the flows. They all run at once on one broker, each with a topic and a group of its
 * own name. Their clients are left running, since the process ends with the last flow.
 */
public abstract class Flows extends Steps {
  static final int QUEUES = 4;
  static final int TIMEOUT_MS = 30_000;

  private static final AtomicInteger INSTANCES = new AtomicInteger();
  private static DefaultMQProducer sharedProducer;

  @Rule
  public final TestName testName = new TestName();
  final Inbox<MessageExt> inbox = newInbox();
  String topic;
  String group;

  /** Runs the classes named. */
  public static void main(String[] names) throws Exception {
    Shop.exitOnFailure();
    sharedProducer = startUnrouted(new DefaultMQProducer("plain"));
    // Loading the client's classes can outlast its fixed time-outs, so that is done first.
    Shop.retry(() -> sharedProducer.send(new Message("warm-up", new byte[1])));
    AccessFlows.loadTls();
    Class<?>[] classes = new Class<?>[names.length];
    for (int i = 0; i < names.length; i++) {
      classes[i] = Class.forName(names[i]);
    }
    PrintStream out = System.out;
    JUnitCore junit = new JUnitCore();
    // Each at once, so that a flow that hangs does not hide the others' failures.
    junit.addListener(new RunListener() {
      @Override
      public void testFailure(Failure failure) {
        out.println("FAILED " + failure.getTestHeader() + ": " + failure.getTrimmedTrace());
      }

      @Override
      public void testFinished(Description flow) {
        out.println("finished " + flow.getMethodName());
      }
    });
    Result result = junit.run(new ParallelComputer(true, true), classes);
    out.println(result.getFailureCount() + " of " + result.getRunCount() + " flows failed");
    Runtime.getRuntime().halt(result.wasSuccessful() ? 0 : 1);
  }

  @Before
  public void name() throws Exception {
    topic = testName.getMethodName();
    group = topic + "-group";
    synchronized (Flows.class) {
      fetchRoute(sharedProducer, topic);
    }
  }

  static DefaultMQProducer producer() {
    return sharedProducer;
  }

  /** Gives the client connections and an id of its own, as if it were another process. */
  static <T extends ClientConfig> T separate(T client) {
    if (client.getNamesrvAddr() == null) {
      throw new IllegalStateException("the client would look for a name server over HTTP");
    }
    client.setInstanceName("client-" + INSTANCES.incrementAndGet());
    client.setMqClientApiTimeout(TIMEOUT_MS);
    return client;
  }

  @SuppressWarnings("deprecation")
  <T extends DefaultMQProducer> T start(T producer) throws Exception {
    fetchRoute(startUnrouted(producer), producer.withNamespace(topic));
    return producer;
  }

  static <T extends DefaultMQProducer> T startUnrouted(T producer) throws MQClientException {
    separate(producer).setSendMsgTimeout(TIMEOUT_MS);
    producer.start();
    raiseInnerTimeouts(producer);
    return producer;
  }

  /** Those of queries and of sending a copy back, which the client's settings do not reach. */
  static void raiseInnerTimeouts(ClientConfig started) {
    MQClientInstance client = MQClientManager.getInstance().getOrCreateMQClientInstance(started);
    client.getMQAdminImpl().setTimeoutMillis(TIMEOUT_MS);
    client.getDefaultMQProducer().setSendMsgTimeout(TIMEOUT_MS);
  }

  Message message(String body) {
    return new Message(topic, body.getBytes(UTF_8));
  }

  Message message(String body, String tag) {
    return new Message(topic, tag, body.getBytes(UTF_8));
  }

  static SendResult sendTo(int queue, Message message) throws Exception {
    SendResult result = producer().send(message, (queues, any, unused) -> queues.get(queue), null);
    assertEquals(SendStatus.SEND_OK, result.getSendStatus());
    return result;
  }

  /** Gives the bodies. */
  List<String> sendToEachQueue(String prefix) throws Exception {
    List<String> bodies = new ArrayList<>();
    for (int queue = 0; queue < QUEUES; queue++) {
      bodies.add(prefix + " " + queue);
      sendTo(queue, message(bodies.get(queue)));
    }
    return bodies;
  }

  /** Subscribed to all of the topic, and not started. */
  DefaultMQPushConsumer consumer() throws MQClientException {
    DefaultMQPushConsumer consumer = separate(new DefaultMQPushConsumer(group));
    consumer.subscribe(topic, "*");
    consumer.setAwaitTerminationMillisWhenShutdown(TIMEOUT_MS);
    return consumer;
  }

  /**
   * The same, on a client that is connected and has the topic's route. A consumer that connects by
   * itself goes on without the route after 3 seconds, and has as long to send a copy back.
   */
  DefaultMQPushConsumer connectedConsumer() throws Exception {
    DefaultMQPushConsumer consumer = consumer();
    consumer.setInstanceName(start(new DefaultMQProducer(group)).getInstanceName());
    return consumer;
  }

  static DefaultMQPushConsumer collect(DefaultMQPushConsumer consumer, Inbox<MessageExt> into)
      throws MQClientException {
    consumer.registerMessageListener((MessageListenerConcurrently) (batch, context) -> {
      batch.forEach(into::add);
      return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
    });
    consumer.start();
    return consumer;
  }

  static DefaultMQPushConsumer collectInOrder(DefaultMQPushConsumer consumer,
      Inbox<MessageExt> into) throws MQClientException {
    consumer.registerMessageListener((MessageListenerOrderly) (batch, context) -> {
      batch.forEach(into::add);
      return ConsumeOrderlyStatus.SUCCESS;
    });
    consumer.start();
    return consumer;
  }

  /** Starts a consumer that fills the inbox. */
  Inbox<MessageExt> consume() throws MQClientException {
    collect(consumer(), inbox);
    return inbox;
  }

  static Inbox<MessageExt> newInbox() {
    return new Inbox<>(Flows::bodyOf);
  }

  static String bodyOf(Message message) {
    return new String(message.getBody(), UTF_8);
  }

  static List<String> fieldOfEach(JsonElement array, String field) {
    List<String> values = new ArrayList<>();
    array.getAsJsonArray().forEach(each -> {
      values.add(each.getAsJsonObject().get(field).getAsString());
    });
    return values;
  }

  /** What the broker has released to the topic. */
  List<String> storedBodies() throws Exception {
    return fieldOfEach(ctl("topic", "read", topic), "body");
  }

  long lag() throws Exception {
    return lag(group);
  }

  static void assertMentions(String text, Throwable failure) {
    assertTrue(causesOf(failure), causesOf(failure).contains(text));
  }
}
