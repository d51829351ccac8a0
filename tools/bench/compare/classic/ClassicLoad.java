import java.io.BufferedReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/**
 * The load that escrow-compare puts on Escrow and on RocketMQ alike, through the classic client.
 *
 * <p>Its argument is a pipe, in which each line asks for one turn: {@code NAME_SERVER THREADS BYTES
 * MILLISECONDS}. It answers each with lines of a name and numbers, and then {@code done}. A failure
 * ends the program.
 */
public final class ClassicLoad {
  private static final String TOPIC = "bench";
  private static final Duration PATIENCE = Duration.ofSeconds(60);
  private static final int LAG_SAMPLES = 20;

  private ClassicLoad() {}

  public static void main(String[] arguments) {
    Map<String, Clients> clientsByNameServer = new HashMap<>();
    try (BufferedReader turns = Files.newBufferedReader(Path.of(arguments[0]))) {
      for (String line = turns.readLine(); line != null; line = turns.readLine()) {
        String[] words = line.split(" ");
        if (!clientsByNameServer.containsKey(words[0])) {
          clientsByNameServer.put(words[0], new Clients(words[0]));
        }
        byte[] body = new byte[Integer.parseInt(words[2])];
        new Random(1).nextBytes(body);
        Duration duration = Duration.ofMillis(Long.parseLong(words[3]));
        clientsByNameServer.get(words[0]).turn(Integer.parseInt(words[1]), body, duration);
        System.out.println("done");
      }
    } catch (Exception failure) {
      for (Throwable each = failure; each != null; each = each.getCause()) {
        System.err.println(each);
      }
      System.exit(1);
    }
    System.exit(0);
  }

  /** The local database. A message's flag is its number, and 0 marks one that is only a probe. */
  private static final class Ledger implements TransactionListener {
    private final BitSet committed = new BitSet();
    private final BitSet delivered = new BitSet();
    private Counts counts = new Counts(0, 0, 0, 0);

    @Override
    public synchronized LocalTransactionState executeLocalTransaction(Message half, Object unused) {
      committed.set(half.getFlag());
      counts = counts.plus(1, 0, 0, 0);
      return LocalTransactionState.COMMIT_MESSAGE;
    }

    @Override
    public synchronized LocalTransactionState checkLocalTransaction(MessageExt half) {
      return committed.get(half.getFlag())
          ? LocalTransactionState.COMMIT_MESSAGE : LocalTransactionState.UNKNOW;
    }

    synchronized void deliver(int number) {
      if (number == 0) {
        counts = counts.plus(0, 0, 0, 1);
      } else if (delivered.get(number)) {
        counts = counts.plus(0, 0, 1, 0);
      } else {
        delivered.set(number);
        counts = counts.plus(0, 1, 0, 0);
      }
    }

    synchronized Counts counts() {
      return counts;
    }

    synchronized boolean balances() {
      return delivered.equals(committed);
    }
  }

  /** Since the clients started. A message is delivered once, and after that it is a duplicate. */
  private record Counts(int committed, int delivered, int duplicates, int probes) {
    Counts plus(int commits, int deliveries, int repeats, int moreProbes) {
      return new Counts(
          committed + commits, delivered + deliveries, duplicates + repeats, probes + moreProbes);
    }
  }

  /** One producer and one push consumer, with the client's default settings. */
  private static final class Clients {
    private final Ledger ledger = new Ledger();
    private final AtomicInteger numbers = new AtomicInteger();
    private final AtomicInteger refused = new AtomicInteger();
    private final TransactionMQProducer producer = new TransactionMQProducer("bench-producers");
    private volatile Exception lastRefusal;

    /** Returns once the consumer has had a message from each queue. */
    Clients(String nameServer) throws Exception {
      String port = nameServer.substring(nameServer.lastIndexOf(':') + 1);
      producer.setNamesrvAddr(nameServer);
      producer.setInstanceName("producer-" + port);
      producer.setTransactionListener(ledger);
      producer.start();
      Message probe = new Message(TOPIC, new byte[1]);
      // The first send makes the topic.
      retry(() -> producer.send(probe));
      List<MessageQueue> queues = retry(() -> producer.fetchPublishMessageQueues(TOPIC));
      for (MessageQueue queue : queues) {
        retry(() -> producer.send(new Message(TOPIC, new byte[1]), queue));
      }

      DefaultMQPushConsumer consumer = new DefaultMQPushConsumer("bench-consumers");
      consumer.setNamesrvAddr(nameServer);
      consumer.setInstanceName("consumer-" + port);
      consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
      consumer.subscribe(TOPIC, "*");
      MessageListenerConcurrently listener = (messages, context) -> {
        messages.forEach(message -> ledger.deliver(message.getFlag()));
        return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
      };
      consumer.registerMessageListener(listener);
      consumer.start();
      retry(() -> {
        if (ledger.counts().probes() <= queues.size()) {
          throw new TimeoutException("the consumer does not receive from every queue");
        }
        return null;
      });
    }

    void turn(int threads, byte[] body, Duration duration) throws Exception {
      Counts before = ledger.counts();
      refused.set(0);
      ExecutorService pool = Executors.newFixedThreadPool(threads);
      List<Future<?>> senders = new ArrayList<>();
      long start = System.nanoTime();
      for (int i = 0; i < threads; i++) {
        senders.add(pool.submit(() -> sendUntil(start + duration.toNanos(), body)));
      }
      for (int i = 0; i < LAG_SAMPLES; i++) {
        Thread.sleep(duration.toMillis() / LAG_SAMPLES);
        Counts now = ledger.counts();
        int delivered = now.delivered() - before.delivered();
        System.out.println("sample " + delivered + " " + (now.committed() - now.delivered()));
      }
      for (Future<?> sender : senders) {
        sender.get();
      }
      System.out.println("nanoseconds " + (System.nanoTime() - start));
      pool.shutdown();

      awaitDeliveries();
      Counts after = ledger.counts();
      if (after.committed() == before.committed() && lastRefusal != null) {
        throw lastRefusal;
      }
      System.out.println("committed " + (after.committed() - before.committed()));
      System.out.println("delivered " + (after.delivered() - before.delivered()));
      System.out.println("duplicates " + (after.duplicates() - before.duplicates()));
      System.out.println("refused " + refused.get());
    }

    private void sendUntil(long deadline, byte[] body) {
      do {
        Message half = new Message(TOPIC, body);
        half.setFlag(numbers.incrementAndGet());
        try {
          producer.sendMessageInTransaction(half, null);
        } catch (MQClientException refusal) {
          // RocketMQ turns halves away when it is busy.
          refused.incrementAndGet();
          lastRefusal = refusal;
        }
      } while (System.nanoTime() - deadline < 0);
    }

    /** Waits for as long as messages keep coming. */
    private void awaitDeliveries() throws InterruptedException, TimeoutException {
      Counts seen = ledger.counts();
      long progressAt = System.nanoTime();
      while (!ledger.balances()) {
        Thread.sleep(10);
        if (ledger.counts().delivered() > seen.delivered()) {
          seen = ledger.counts();
          progressAt = System.nanoTime();
        } else if (System.nanoTime() - progressAt > PATIENCE.toNanos()) {
          throw new TimeoutException("the messages delivered are not those committed: " + seen);
        }
      }
    }
  }

  /** For a broker that its name server may not know yet. */
  private static <T> T retry(Callable<T> step) throws Exception {
    long start = System.nanoTime();
    while (true) {
      try {
        return step.call();
      } catch (Exception failure) {
        if (System.nanoTime() - start > PATIENCE.toNanos()) {
          throw failure;
        }
        Thread.sleep(50);
      }
    }
  }
}
