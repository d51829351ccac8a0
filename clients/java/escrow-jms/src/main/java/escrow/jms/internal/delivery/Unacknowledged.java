package escrow.jms.internal.delivery;

import escrow.v1.Consumer.PullRequest;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** What a session has given its application, in that order. Thread-safe. */
public final class Unacknowledged {
  private record Place(String group, String topic, long offset) {}

  /** The broker's limit on the receipts behind which one pull may go on. */
  private static final int MOST_KEYS = 1024;

  private final Map<Place, Lease> leases = new LinkedHashMap<>();
  /** By group and ordering key, the receipt of the last message. The latest key comes last. */
  private final Map<String, Map<String, String>> lastOfKeys = new HashMap<>();

  /**
   * False if the application has the message already: a lost connection has ended its lease, and
   * it has come back here. The new lease then replaces the old.
   */
  public boolean add(Lease lease) {
    PullRequest pull = lease.source().pull;
    Place place = new Place(pull.getGroup(), pull.getTopic(), lease.delivery().getOffset());
    Lease lapsed;
    synchronized (this) {
      lapsed = leases.put(place, lease);
      noteKey(lease);
    }
    if (lapsed != null) {
      lapsed.release();
    }
    return lapsed == null;
  }

  /** Lets the session get the next message of this one's JMSXGroupID. */
  public synchronized void noteKey(Lease lease) {
    String key = lease.delivery().getStored().getMessage().getOrderingKey();
    if (!key.isEmpty()) {
      Map<String, String> last =
          lastOfKeys.computeIfAbsent(nameOf(lease.source()), name -> new LinkedHashMap<>());
      last.remove(key);
      last.put(key, lease.receipt());
      if (last.size() > MOST_KEYS) {
        last.remove(last.keySet().iterator().next());
      }
    }
  }

  public synchronized void forgetKeys() {
    lastOfKeys.clear();
  }

  public synchronized List<Lease> takeAll() {
    List<Lease> all = List.copyOf(leases.values());
    leases.clear();
    forgetKeys();
    return all;
  }

  /** The receipts behind which a pull may go on. */
  synchronized List<String> lastOfEachKey(Source source) {
    return lastOfKeys.isEmpty()
        ? List.of()
        : List.copyOf(lastOfKeys.getOrDefault(nameOf(source), Map.of()).values());
  }

  private static String nameOf(Source source) {
    return source.pull.getGroup() + " " + source.pull.getTopic();
  }
}
