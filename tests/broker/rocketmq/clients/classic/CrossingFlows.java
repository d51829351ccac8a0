import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.util.List;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.junit.Test;

/** The gRPC side is ../crossing.js, and the native side is escrowctl. */
public final class CrossingFlows extends Flows {
  /** Large enough for the classic client to compress it. */
  private static final String BODY = "Grüße ".repeat(1_000);

  @Test
  public void classicMessageReachesTheOtherProtocolsExpanded() throws Exception {
    Message sent = message(BODY, "new");
    sent.setKeys(List.of("17", "18"));
    sent.putUserProperty("color", "red");
    producer().send(sent);

    assertIntact(ctl("receive", topic, "--group", group, "--wait", "60s").getAsJsonArray().get(0));
    assertIntact(JsonParser.parseString(node("receive")));
  }

  @Test
  public void messagesOfTheOtherProtocolsReachAClassicConsumer() throws Exception {
    node("send", BODY);
    ctl("send", topic, "native " + BODY, "--tag", "new", "-k", "17", "-k", "18", "-p", "color=red");
    List<MessageExt> messages = consume().take(2);
    assertTrue("the bodies differ", messages.stream().map(Flows::bodyOf).toList()
        .containsAll(List.of(BODY, "native " + BODY)));
    for (MessageExt got : messages) {
      assertEquals(List.of("new", "17 18", "red"),
          List.of(got.getTags(), got.getKeys(), got.getUserProperty("color")));
    }
  }

  private String node(String verb, String... body) throws Exception {
    return run(List.of("node", System.getProperty("crossing"), BROKER, topic, verb,
        String.join("", body)));
  }

  private static void assertIntact(JsonElement message) {
    JsonObject got = message.getAsJsonObject();
    assertTrue("the body differs", BODY.equals(got.get("body").getAsString()));
    assertEquals("[\"new\", [\"17\",\"18\"], {\"color\":\"red\"}]",
        List.of(got.get("tag"), got.get("keys"), got.get("properties")).toString());
  }
}
