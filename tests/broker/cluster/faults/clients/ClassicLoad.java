import static java.nio.charset.StandardCharsets.UTF_8;
import static org.apache.rocketmq.client.producer.LocalTransactionState.COMMIT_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.ROLLBACK_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.UNKNOW;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.client.impl.factory.MQClientInstance;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.exception.RemotingException;
import org.apache.rocketmq.remoting.protocol.ResponseCode;
import org.apache.rocketmq.remoting.protocol.header.QueryConsumerOffsetRequestHeader;
import org.apache.rocketmq.remoting.protocol.header.UpdateConsumerOffsetRequestHeader;

/**
 * The load of ../rocketmq_load.h on RocketMQ's classic client, with every node as a name server.
 * The group "pusher" is a push consumer, which may get a message again. The group "acker" waits for
 * the reply to each commit of an offset, which then counts as an ack.
 */
@SuppressWarnings("deprecation")
final class ClassicLoad implements TransactionListener {
  private static final int PRODUCERS = 2;
  private static final int TICK_MS = 25;
  private static final int TICKS_PER_IDLE_WRITE = 20;
  private static final int PULL_PAUSE_MS = 300;
  private static final int TIMEOUT_MS = 3_000;
  private static final String ACKER = "acker";

  private final String topic;
  private final PrintStream journal;
  private final File hurryFile;
  private final File stopFile;
  private final String nameServers;
  private final AtomicLong writes = new AtomicLong();

  private ClassicLoad(List<String> args) throws IOException {
    topic = args.get(0);
    journal = new PrintStream(new FileOutputStream(args.get(1), true), true, UTF_8);
    hurryFile = new File(args.get(2));
    stopFile = new File(args.get(3));
    nameServers = String.join(";", args.subList(4, args.size()));
  }

  public static void main(String[] args) throws Exception {
    Shop.exitOnFailure();
    new ClassicLoad(List.of(args)).run();
  }

  private void run() throws Exception {
    List<Thread> writers = new ArrayList<>();
    for (int i = 0; i < PRODUCERS; i++) {
      TransactionMQProducer producer = configured(new TransactionMQProducer("writers"), i);
      producer.setTransactionListener(this);
      producer.start();
      Shop.retry(() -> producer.fetchPublishMessageQueues(topic));
      writers.add(start(() -> write(producer)));
    }
    Shop.retry(this::startPusher);
    DefaultMQPullConsumer puller = configured(new DefaultMQPullConsumer(ACKER), 1);
    puller.start();
    List<QueueReader> readers = new ArrayList<>();
    for (MessageQueue queue : Shop.retry(() -> puller.fetchSubscribeMessageQueues(topic))) {
      readers.add(new QueueReader(puller, queue));
    }
    start(() -> read(readers));
    System.out.println("connected");
    for (Thread writer : writers) {
      writer.join();
    }
    System.out.println("stopped");
    Shop.hang();
  }

  /** Clients of one instance share their connections. Each instance picks its node at random. */
  private <T extends ClientConfig> T configured(T client, int instance) {
    client.setNamesrvAddr(nameServers);
    client.setInstanceName("load-" + instance);
    client.setHeartbeatBrokerInterval(2_000);
    client.setPollNameServerInterval(1_000);
    return client;
  }

  private interface Work {
    void run() throws InterruptedException;
  }

  private static Thread start(Work work) {
    Thread thread = new Thread(() -> {
      Shop.exitOnFailure();
      try {
        work.run();
      } catch (InterruptedException interrupted) {
        throw new IllegalStateException(interrupted);
      }
    });
    thread.start();
    return thread;
  }

  private void write(TransactionMQProducer producer) throws InterruptedException {
    for (int tick = 0; !stopFile.exists(); tick++) {
      if (tick % TICKS_PER_IDLE_WRITE == 0 || hurryFile.exists()) {
        writeOne(producer);
      }
      Thread.sleep(TICK_MS);
    }
  }

  /** A half's body tells a checker the verdict, so once it is prepared its fate is certain. */
  private void writeOne(TransactionMQProducer producer) throws InterruptedException {
    String verdict = oneIn(3) ? "rollback" : "commit";
    String kind = oneIn(4) ? "plain" : verdict;
    String body = kind + "/" + writes.incrementAndGet();
    Message message = new Message(topic, body.getBytes(UTF_8));
    String fate = "acknowledged";
    try {
      if (kind.equals("plain")) {
        record("saw " + producer.send(message).getQueueOffset() + " " + body);
      } else {
        producer.sendMessageInTransaction(message, null);
      }
    } catch (MQClientException | MQBrokerException | RemotingException
        | IllegalStateException failure) {
      // The client repeats a send by itself, and reports only the last attempt. A check-back may
      // have decided an earlier one, which the broker then says.
      String decided = kind.equals("commit") ? "sent and committed" : "already rolled back";
      if (kind.equals("plain") || !Steps.causesOf(failure).contains(decided)) {
        fate = "unknown";
        noteFailure(failure);
      }
    }
    record("wrote " + (kind.equals("rollback") ? "rolled-back " : fate + " ") + body);
  }

  @Override
  public LocalTransactionState executeLocalTransaction(Message half, Object unused) {
    return oneIn(4) ? UNKNOW : verdictOn(half);
  }

  @Override
  public LocalTransactionState checkLocalTransaction(MessageExt half) {
    record("checked");
    return verdictOn(half);
  }

  /** On a busy machine, its start can outlast a time-out. */
  private DefaultMQPushConsumer startPusher() throws MQClientException {
    DefaultMQPushConsumer pusher = configured(new DefaultMQPushConsumer("pusher"), 0);
    pusher.setConsumeThreadMin(1);
    pusher.setPullInterval(PULL_PAUSE_MS);
    pusher.subscribe(topic, "*");
    pusher.registerMessageListener((MessageListenerConcurrently) (batch, context) -> {
      batch.forEach(message -> recordDelivery(message, "pusher"));
      return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
    });
    try {
      pusher.start();
    } catch (MQClientException | IllegalStateException failure) {
      pusher.shutdown();
      throw failure;
    }
    return pusher;
  }

  private void read(List<QueueReader> readers) throws InterruptedException {
    for (int turn = 0; true; turn++) {
      try {
        readers.get(turn % readers.size()).readOn();
      } catch (MQClientException | MQBrokerException | RemotingException
          | IllegalStateException failure) {
        noteFailure(failure);
      }
      Thread.sleep(PULL_PAUSE_MS);
    }
  }

  /** Begins each time at the group's offset in the broker, as a restarted consumer does. */
  private final class QueueReader {
    private final DefaultMQPullConsumer puller;
    private final MQClientInstance client;
    private final MessageQueue queue;
    /** Such a commit may still arrive after a later one, and then sets the offset back. */
    private final Set<Long> unanswered = new HashSet<>();
    private long confirmed;

    QueueReader(DefaultMQPullConsumer puller, MessageQueue queue) {
      this.puller = puller;
      this.queue = queue;
      client = MQClientManager.getInstance().getOrCreateMQClientInstance(puller);
    }

    void readOn()
        throws MQClientException, MQBrokerException, RemotingException, InterruptedException {
      long offset = committedOffset();
      if (unanswered.contains(offset)) {
        offset = Math.max(offset, confirmed);
      }
      PullResult pulled = puller.pull(queue, "*", offset, 256, TIMEOUT_MS);
      List<MessageExt> messages = pulled.getMsgFoundList();
      if (messages == null || messages.isEmpty()) {
        return;
      }
      messages.forEach(message -> recordDelivery(message, ACKER));
      commit(pulled.getNextBeginOffset());
      messages.forEach(message -> record("acked " + bodyOf(message)));
    }

    private long committedOffset()
        throws MQBrokerException, RemotingException, InterruptedException {
      QueryConsumerOffsetRequestHeader query = new QueryConsumerOffsetRequestHeader();
      query.setConsumerGroup(ACKER);
      query.setTopic(topic);
      query.setQueueId(queue.getQueueId());
      return client.getMQClientAPIImpl().queryConsumerOffset(broker(), query, TIMEOUT_MS);
    }

    private void commit(long offset)
        throws MQBrokerException, RemotingException, InterruptedException {
      UpdateConsumerOffsetRequestHeader update = new UpdateConsumerOffsetRequestHeader();
      update.setConsumerGroup(ACKER);
      update.setTopic(topic);
      update.setQueueId(queue.getQueueId());
      update.setCommitOffset(offset);
      boolean isFirstAttempt = unanswered.add(offset);
      client.getMQClientAPIImpl().updateConsumerOffset(broker(), update, TIMEOUT_MS);
      if (isFirstAttempt) {
        unanswered.remove(offset);
      }
      confirmed = offset;
    }

    private String broker() {
      return client.findBrokerAddressInPublish(queue.getBrokerName());
    }
  }

  private void noteFailure(Throwable failure) {
    for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
      if (cause instanceof MQBrokerException refusal
          && refusal.getResponseCode() != ResponseCode.SERVICE_NOT_AVAILABLE) {
        record("violation: a sound request was refused: " + refusal.toString().replace('\n', ' '));
      }
    }
  }

  private void recordDelivery(MessageExt message, String group) {
    record("delivered " + message.getQueueOffset() + " " + bodyOf(message) + " " + group);
  }

  private void record(String event) {
    journal.println(event);
  }

  private static LocalTransactionState verdictOn(Message half) {
    return bodyOf(half).startsWith("commit") ? COMMIT_MESSAGE : ROLLBACK_MESSAGE;
  }

  private static String bodyOf(Message message) {
    return new String(message.getBody(), UTF_8);
  }

  private static boolean oneIn(int count) {
    return ThreadLocalRandom.current().nextInt(count) == 0;
  }
}
