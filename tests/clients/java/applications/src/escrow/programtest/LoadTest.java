package escrow.programtest;

import static org.junit.Assert.assertNotEquals;
import static org.junit.Assert.assertTrue;

import escrow.testing.Broker;
import escrow.testing.Program;
import org.junit.Test;

/** The benchmarks' loads. */
public class LoadTest {
  private static final String PROGRAMS =
      System.getProperty("escrow.root") + "/clients/java/programs/";

  @Test
  public void theLoadCountsWhatTheTopicGains() {
    try (Broker broker = new Broker()) {
      assertCounted(broker, "bench", Program.runClient(PROGRAMS + "txn",
          "--broker", broker.address(), "--in-flight", "4", "--warm-up", "0", "--duration", "1"));
    }
  }

  @Test
  public void theJmsLoadCountsWhatTheQueueGains() {
    try (Broker broker = new Broker()) {
      assertCounted(broker, "queue.bench", Program.runClient(PROGRAMS + "jms",
          "--url", broker.url(), "--warm-up", "0", "--duration", "1"));
    }
  }

  private static void assertCounted(Broker broker, String name, String report) {
    String committed = report.replaceFirst("(?s).*\"committed\": (\\d+).*", "$1");
    String topic = broker.ctl("topic", "show", name, "--json");
    assertTrue(report + topic, topic.matches("(?s).*\"messages\": ?" + committed + "\\D.*"));
    assertNotEquals("0", committed);
  }
}
