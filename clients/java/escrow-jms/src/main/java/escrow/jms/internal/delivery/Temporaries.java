package escrow.jms.internal.delivery;

import escrow.internal.session.Attachment;
import escrow.jms.EscrowDestination;
import escrow.jms.internal.Names;
import escrow.jms.internal.TemporaryDestination;
import escrow.jms.internal.stream.BrokerStream;
import escrow.v1.Attach.AttachRequest;
import jakarta.jms.IllegalStateException;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.TemporaryQueue;
import jakarta.jms.TemporaryTopic;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;

/** A connection's temporary destinations. Thread-safe. */
public final class Temporaries implements TemporaryDestination.Owner {
  static final class Entry {
    final Attachment attachment;
    final AtomicInteger consumers = new AtomicInteger();
    /** All of a topic's subscriptions have its owner, so the broker cannot count the sharers. */
    final Map<String, Source> sharedByName = new HashMap<>();
    volatile boolean deleted;

    private Entry(Attachment attachment) {
      this.attachment = attachment;
    }
  }

  private final BrokerStream stream;
  private final Claims claims;
  private final Map<String, Entry> entries = new ConcurrentHashMap<>();

  public Temporaries(BrokerStream stream, Claims claims) {
    this.stream = stream;
    this.claims = claims;
  }

  public TemporaryQueue createQueue() throws JMSException {
    return new TemporaryDestination.OfQueue(create(true), this);
  }

  public TemporaryTopic createTopic() throws JMSException {
    return new TemporaryDestination.OfTopic(create(false), this);
  }

  @Override
  public void delete(String name) throws JMSException {
    Entry entry = entries.get(name);
    if (entry == null) {
      return;
    }
    if (entry.consumers.get() > 0) {
      throw new IllegalStateException("close the consumers of " + name + " before deleting it");
    }
    entries.remove(name);
    entry.deleted = true;
    stream.awaitWhileConnected(claims.release(entry.attachment));
  }

  /** Null if the destination is not temporary. */
  Entry find(EscrowDestination destination) throws InvalidDestinationException {
    Entry entry = entries.get(destination.getName());
    if (entry == null && Names.isTemporary(destination.getName())) {
      throw new InvalidDestinationException(destination + " has been deleted, or belongs to another"
          + " connection; only the one that made it may consume from it");
    }
    return entry;
  }

  /** The connection's close releases their claims. */
  public void forgetAll() {
    entries.clear();
  }

  private String create(boolean isQueue) throws JMSException {
    String name = Attachment.TEMPORARY + Attachment.randomName();
    AttachRequest.Builder request =
        AttachRequest.newBuilder().setTopic(name).setGroup(isQueue ? name : "").setTemporary(true);
    entries.put(name, new Entry(claims.take(request, "the temporary destination " + name)));
    return name;
  }
}
