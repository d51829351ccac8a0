import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import com.google.gson.JsonElement;
import com.google.gson.JsonParser;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.client.impl.factory.MQClientInstance;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.remoting.exception.RemotingSendRequestException;

/** What the flows of the classic client and of Spring share. */
abstract class Steps {
  static final String BROKER = System.getProperty("rocketmq.namesrv.addr");

  /** Ahead of the first send, which would give up on the route after 3 seconds. */
  @SuppressWarnings("deprecation")
  static void fetchRoute(DefaultMQProducer producer, String of) throws Exception {
    MQClientInstance client = MQClientManager.getInstance().getOrCreateMQClientInstance(producer);
    await("a route", () -> {
      try {
        client.updateTopicRouteInfoFromNameServer(of);
      } catch (IllegalStateException lost) {
        // The broker hangs up on a client that takes 10 seconds over its first handshake.
        if (!(lost.getCause() instanceof RemotingSendRequestException)) {
          throw lost;
        }
      }
      return !producer.getDefaultMQProducerImpl().isPublishTopicNeedUpdate(of);
    });
  }

  /** Gives the output of a program that has to succeed. */
  static String run(List<String> command) throws Exception {
    Process process = new ProcessBuilder(command).start();
    String output = new String(process.getInputStream().readAllBytes(), UTF_8);
    String errors = new String(process.getErrorStream().readAllBytes(), UTF_8);
    assertEquals(command + ": " + errors, 0, process.waitFor());
    return output;
  }

  static JsonElement ctl(String... arguments) throws Exception {
    List<String> command = new ArrayList<>(
        List.of(System.getProperty("escrowctl"), "--broker", BROKER, "--timeout", "60s", "--json"));
    command.addAll(List.of(arguments));
    return JsonParser.parseString(run(command));
  }

  static long lag(String group) throws Exception {
    return ctl("group", "show", group).getAsJsonObject().get("lag").getAsLong();
  }

  /** Most conditions start escrowctl, so the pauses are long. */
  static void await(String what, Callable<Boolean> condition) throws Exception {
    Instant deadline = Instant.now().plus(Inbox.PATIENCE);
    for (long pause = 100; !condition.call(); pause = Math.min(2 * pause, 2_000)) {
      assertTrue("never came about: " + what, Instant.now().isBefore(deadline));
      Thread.sleep(pause);
    }
  }

  static String causesOf(Throwable failure) {
    StringBuilder causes = new StringBuilder();
    for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
      causes.append(cause).append('\n');
    }
    return causes.toString();
  }
}
