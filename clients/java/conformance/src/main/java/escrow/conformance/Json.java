package escrow.conformance;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import escrow.Event;
import escrow.Message;
import java.time.Duration;
import java.time.Instant;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** A command, or an object in one. */
record Json(JsonObject object) {
  boolean has(String name) {
    return object.has(name);
  }

  String text(String name) {
    return object.get(name).getAsString();
  }

  long number(String name) {
    return object.get(name).getAsLong();
  }

  boolean isSet(String name) {
    return has(name) && object.get(name).getAsBoolean();
  }

  Duration millis(String name) {
    return Duration.ofMillis(number(name));
  }

  Json child(String name) {
    return new Json(object.getAsJsonObject(name));
  }

  List<Json> children(String name) {
    return array(name).asList().stream().map(each -> new Json(each.getAsJsonObject())).toList();
  }

  List<String> texts(String name) {
    return array(name).asList().stream().map(JsonElement::getAsString).toList();
  }

  Message toMessage() {
    Message message = Message.of(text("topic"), Base64.getDecoder().decode(text("body")))
        .withTag(text("tag"))
        .withOrderingKey(text("ordering_key"));
    for (String key : texts("keys")) {
      message = message.withKey(key);
    }
    Json properties = child("properties");
    for (String name : properties.object.keySet()) {
      message = message.withProperty(name, properties.text(name));
    }
    if (has("deliver_at_ms")) {
      message = message.withDeliveryAt(Instant.ofEpochMilli(number("deliver_at_ms")));
    }
    if (has("expires_at_ms")) {
      message = message.withExpiryAt(Instant.ofEpochMilli(number("expires_at_ms")));
    }
    if (has("ttl_ms")) {
      message = message.withTimeToLive(millis("ttl_ms"));
    }
    return has("event") ? message.withEvent(child("event").toEvent()) : message;
  }

  static Map<String, Object> fieldsOf(Message message) {
    Map<String, Object> fields = new HashMap<>(Map.of(
        "topic", message.topic(),
        "body", Base64.getEncoder().encodeToString(message.body()),
        "tag", message.tag(),
        "keys", message.keys(),
        "properties", new HashMap<>(message.properties()),
        "ordering_key", message.orderingKey()));
    message.expiresAt().ifPresent(time -> fields.put("expires_at_ms", time.toEpochMilli()));
    message.event().ifPresent(event -> fields.put("event", Map.of(
        "source", event.source(),
        "id", event.id(),
        "type", event.type(),
        "fingerprint", Long.toUnsignedString(event.fingerprint()))));
    return fields;
  }

  private Event toEvent() {
    return new Event(text("source"), text("id"), text("type"), "", "", "", "",
        Long.parseUnsignedLong(text("fingerprint")));
  }

  private JsonArray array(String name) {
    return object.getAsJsonArray(name);
  }
}
