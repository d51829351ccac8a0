package escrow.jms.internal.classic;

import com.google.common.collect.AbstractIterator;
import com.google.common.collect.Iterators;
import escrow.ErrorKind;
import escrow.EscrowException;
import escrow.jms.internal.Failures;
import escrow.jms.internal.Names;
import escrow.jms.internal.delivery.Sources;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.Consumer.Delivery;
import escrow.v1.Consumer.ReadRequest;
import escrow.v1.Consumer.ReadResponse;
import jakarta.jms.IllegalStateException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Queue;
import jakarta.jms.QueueBrowser;
import java.util.Enumeration;
import java.util.Iterator;

/** Shows the unacknowledged messages of a queue, a page at a time. */
public final class JmsBrowser implements QueueBrowser {
  private static final int PAGE_MESSAGES = 256;

  private final JmsSession session;
  private final Sources.Interest interest;
  private final ReadRequest firstPage;
  private volatile boolean closed;

  JmsBrowser(JmsSession session, Sources.Interest interest) throws JMSException {
    this.session = session;
    this.interest = interest;
    firstPage = session.core.sources.browse(interest);
  }

  @Override
  public Queue getQueue() throws JMSException {
    checkOpen();
    return (Queue) interest.destination();
  }

  @Override
  public String getMessageSelector() throws JMSException {
    checkOpen();
    return interest.selector();
  }

  @Override
  public Enumeration<Message> getEnumeration() throws JMSException {
    return Iterators.asEnumeration(new Scan());
  }

  @Override
  public void close() {
    closed = true;
  }

  private ReadResponse read(long offset) throws JMSException {
    checkOpen();
    ReadRequest.Builder read = firstPage.toBuilder().setMaxMessages(PAGE_MESSAGES);
    read.getStartBuilder().setOffset(offset);
    try {
      return session.core.stream.session().call(Command.newBuilder().setRead(read)).getRead();
    } catch (EscrowException e) {
      boolean isMissing =
          e.kind() == ErrorKind.TOPIC_NOT_FOUND || e.kind() == ErrorKind.GROUP_NOT_FOUND;
      if (isMissing && Names.isDeadLetters(interest.destination())) {
        return ReadResponse.getDefaultInstance(); // There has never been one.
      }
      throw Failures.of(e);
    }
  }

  private void checkOpen() throws IllegalStateException {
    session.checkOpen();
    if (closed) {
      throw Failures.closed("browser");
    }
  }

  /** It ends where the queue did when it began, so that senders cannot keep it going. */
  private final class Scan extends AbstractIterator<Message> {
    private ReadResponse page;
    private Iterator<Delivery> rest;
    private final long end;

    Scan() throws JMSException {
      turnTo(read(0));
      end = page.getEndOffset();
    }

    @Override
    protected Message computeNext() {
      while (!closed && !rest.hasNext() && page.getNextOffset() < end) {
        turnTo(Failures.unchecked(() -> read(page.getNextOffset())));
      }
      return !closed && rest.hasNext()
          ? session.core.settings.decoder().decode(rest.next(), interest.destination(), null)
          : endOfData();
    }

    private void turnTo(ReadResponse next) {
      page = next;
      rest = next.getDeliveriesList().iterator();
    }
  }
}
