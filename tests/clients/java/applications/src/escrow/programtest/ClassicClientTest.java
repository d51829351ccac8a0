package escrow.programtest;

import static escrow.testing.Await.await;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.apache.rocketmq.client.producer.LocalTransactionState.COMMIT_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.ROLLBACK_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.UNKNOW;
import static org.junit.Assert.assertEquals;

import escrow.rocketmq.SafeChecker;
import escrow.testing.Await;
import escrow.testing.Broker;
import escrow.testing.Database;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.junit.Test;

/** The safe checker in RocketMQ's classic client, with the broker's own check-backs. */
public class ClassicClientTest implements TransactionListener {
  private final Database database = Database.postgres();
  private final Map<String, LocalTransactionState> answers = new ConcurrentHashMap<>();
  private final SafeChecker<LocalTransactionState> checker;

  public ClassicClientTest() throws SQLException {
    checker = SafeChecker.open(
        database.jdbc().getDataSource(), COMMIT_MESSAGE, ROLLBACK_MESSAGE, UNKNOW);
  }

  @Override
  public LocalTransactionState executeLocalTransaction(Message half, Object order) {
    String id = half.getTransactionId();
    if (order.equals("late")) {
      await("an early check", () -> answers.get(id) == ROLLBACK_MESSAGE);
    }
    checker.run(id, db -> {
      try (Statement sql = db.createStatement()) {
        sql.execute("INSERT INTO orders VALUES ('" + order + "')");
      }
      await("a check during the transaction", () -> answers.containsKey(id));
    });
    // As if the sender died here.
    return UNKNOW;
  }

  @Override
  public LocalTransactionState checkLocalTransaction(MessageExt half) {
    String id = half.getTransactionId();
    if (new String(half.getBody(), UTF_8).equals("slow") && !hasBegun(id)) {
      return UNKNOW;
    }
    answers.put(id, checker.check(id, half.getBornTimestamp()));
    return answers.get(id);
  }

  private boolean hasBegun(String id) {
    return answers.containsKey(id) || database.number(
        "SELECT count(*) FROM pg_locks WHERE relation = 'orders'::regclass AND database ="
            + " (SELECT oid FROM pg_database WHERE datname = current_database())") > 0;
  }

  @Test
  public void exactlyTheSavedOrderIsDelivered() throws Exception {
    System.setProperty("rocketmq.client.logUseSlf4j", "true");
    database.execute("CREATE TABLE orders (name TEXT)");
    try (Broker broker = new Broker("--check-after=200ms", "--check-interval=200ms",
        "--check-interval-max=200ms", "--max-checks=1000")) {
      TransactionMQProducer producer = new TransactionMQProducer("shop");
      producer.setNamesrvAddr(broker.address());
      producer.setSendMsgTimeout((int) Await.LIMIT.toMillis());
      producer.setMqClientApiTimeout((int) Await.LIMIT.toMillis());
      producer.setTransactionListener(this);
      producer.start();
      try {
        for (String order : List.of("slow", "late")) {
          producer.sendMessageInTransaction(new Message("orders", order.getBytes(UTF_8)), order);
        }
        assertEquals(List.of("slow"), broker.delivered("orders"));
        assertEquals(
            List.of("slow"), database.jdbc().queryForList("SELECT * FROM orders", String.class));
      } finally {
        producer.shutdown();
      }
    }
  }
}
