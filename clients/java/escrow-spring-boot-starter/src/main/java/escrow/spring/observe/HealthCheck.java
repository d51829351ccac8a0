package escrow.spring.observe;

import escrow.guard.Backlog;
import escrow.guard.Guard;
import escrow.producer.Producer;
import escrow.spring.listener.ListenerContainer;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Optional;

/**
 * Judges the application's health, for either Boot version's indicator. It is down only while sends
 * fail: taking it out of rotation helps neither an outbox that has room, nor a listener.
 *
 * @param producer null if the application does not send, and then so is the guard
 */
public record HealthCheck(Producer producer, Guard guard, ListenerContainer listeners) {
  /** The status, by Boot's name for it, and the details. */
  public record Report(String status, Map<String, Object> details) {}

  public Report report() {
    Map<String, Object> details = new LinkedHashMap<>();
    Optional<String> trouble = guard == null
        ? listeners.connectionTrouble()
        : producer.connectionTrouble().or(listeners::connectionTrouble);
    boolean sendsAway = guard != null && (guard.isBrokerAway() || !producer.isConnected());
    details.put("broker", sendsAway || trouble.isPresent() ? "away" : "connected");
    trouble.ifPresent(cause -> details.put("cause", cause));
    boolean room = guard != null && describeOutbox(details);
    return new Report(sendsAway && !room ? "DOWN" : "UP", details);
  }

  /** Returns whether it has room. */
  private boolean describeOutbox(Map<String, Object> details) {
    if (!guard.hasOutbox()) {
      details.put("outbox", "missing");
      return false;
    }
    Backlog backlog = guard.backlog();
    boolean room = !guard.isOutboxFull();
    details.put("outbox", room ? "ready" : "full");
    details.put("outboxMessages", backlog.messages());
    details.put("outboxRefused", backlog.refused());
    return room;
  }
}
