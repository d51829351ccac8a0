import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicReference;
import java.util.regex.Pattern;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.tools.command.MQAdminStartup;
import org.junit.Test;

/** One flow, since mqadmin prints to the process's streams. */
public final class MqadminFlows extends Flows {
  @Test
  public void deploymentScriptWorks() throws Exception {
    String clusters = mqadmin("clusterList");
    assertFinds(Pattern.quote(BROKER), clusters);
    String cluster = clusters.lines().filter(line -> line.contains(BROKER)).findFirst()
        .orElseThrow().split(" ")[0];

    assertFinds("success",
        mqadmin("updateTopic", "-c", cluster, "-t", topic, "-r", "6", "-w", "6"));
    fetchRoute(producer(), topic);
    assertEquals(6, producer().fetchPublishMessageQueues(topic).size());
    assertFinds("(?m)^" + topic + "$", mqadmin("topicList"));
    assertFinds("\"writeQueueNums\":6", mqadmin("topicRoute", "-t", topic));

    DefaultMQPushConsumer consumer = collect(consumer(), inbox);
    sendTo(5, message("read"));
    inbox.expectInAnyOrder("read");
    consumer.shutdown();
    await("no lag", () -> lag() == 0);
    sendTo(5, message("unread"));
    assertFinds("(?m)^\\S+ +5 +0 +2 ", mqadmin("topicStatus", "-t", topic));
    assertFinds("Diff Total: 1\\n", mqadmin("consumerProgress", "-g", group));

    mqadmin("resetOffsetByTime", "-g", group, "-t", topic, "-s", "1");
    assertEquals(2, lag());
    consume().expectInAnyOrder("read", "unread");

    assertFinds("escrowctl topic delete", output("deleteTopic", "-c", cluster, "-t", topic));
  }

  /** It exits with 0 whatever happens, and prints the exception. */
  private static String mqadmin(String... arguments) throws Exception {
    String output = output(arguments);
    assertFalse(output, output.contains("Exception"));
    return output;
  }

  /** Its time-outs are fixed, and each of these commands may be repeated. */
  private static String output(String... arguments) throws Exception {
    AtomicReference<String> output = new AtomicReference<>();
    await("an answer to " + arguments[0], () -> {
      output.set(runOnce(arguments));
      return !output.get().contains("RemotingTimeoutException");
    });
    return output.get();
  }

  private static String runOnce(String... arguments) {
    List<String> command = new ArrayList<>(List.of(arguments));
    command.addAll(List.of("-n", BROKER));
    PrintStream out = System.out;
    PrintStream err = System.err;
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    System.setOut(new PrintStream(bytes, true, UTF_8));
    System.setErr(System.out);
    try {
      MQAdminStartup.main0(command.toArray(String[]::new), null);
    } finally {
      System.setOut(out);
      System.setErr(err);
    }
    return bytes.toString(UTF_8);
  }

  private static void assertFinds(String pattern, String output) {
    assertTrue(pattern + " is not in:\n" + output, Pattern.compile(pattern).matcher(output).find());
  }
}
