package escrow.jms.internal.classic;

import escrow.StoredMessage;
import escrow.internal.Threads;
import escrow.internal.session.Tracing;
import escrow.jms.EscrowDestination;
import escrow.jms.SendInterceptor;
import escrow.jms.internal.Failures;
import escrow.jms.internal.Names;
import escrow.jms.internal.delivery.Dispatcher;
import escrow.jms.internal.delivery.Feed;
import escrow.jms.internal.delivery.Lease;
import escrow.jms.internal.delivery.Source;
import escrow.jms.internal.delivery.Sources;
import escrow.jms.internal.delivery.Unacknowledged;
import escrow.jms.internal.message.JmsMessage;
import escrow.jms.internal.message.Outgoing;
import escrow.jms.internal.work.Work;
import jakarta.jms.CompletionListener;
import jakarta.jms.Destination;
import jakarta.jms.IllegalStateException;
import jakarta.jms.IllegalStateRuntimeException;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageFormatException;
import jakarta.jms.MessageListener;
import jakarta.jms.Queue;
import jakarta.jms.QueueBrowser;
import java.lang.System.Logger.Level;
import java.util.ArrayDeque;
import java.util.Collection;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/** A session of any domain: it passes messages between the application and its {@link Work}. */
public class JmsSession extends SessionBase {
  interface WorkMaker {
    Work make(Work.Parts parts) throws JMSException;
  }

  /** Where fetching ahead can keep nothing from others, or duplicates are allowed. */
  private static final int BATCH_WHERE_HARMLESS = 256;

  final Completions completions = new Completions();
  final Dispatcher dispatcher;
  final Work work;
  private final int mode;
  /** What a connection consumer has assigned to it, for {@link #run}. Guarded by itself. */
  private final Deque<Lease> loaded = new ArrayDeque<>();
  private volatile MessageListener sessionListener;
  private volatile boolean closed;

  JmsSession(JmsConnection connection, Domain domain, int mode, WorkMaker maker)
      throws JMSException {
    super(connection, domain);
    this.mode = mode;
    Unacknowledged unacknowledged = new Unacknowledged();
    dispatcher = core.newDispatcher(unacknowledged);
    try {
      work = maker.make(new Work.Parts(core.stream, core.leases, dispatcher, unacknowledged));
    } catch (JMSException e) {
      core.remove(dispatcher);
      throw e;
    }
  }

  @Override
  public boolean getTransacted() throws JMSException {
    return getAcknowledgeMode() == SESSION_TRANSACTED;
  }

  @Override
  public int getAcknowledgeMode() throws JMSException {
    checkOpen();
    return mode;
  }

  @Override
  public void commit() throws JMSException {
    checkOpen();
    completions.awaitAll();
    work.commit();
  }

  @Override
  public void rollback() throws JMSException {
    checkOpen();
    completions.awaitAll();
    work.rollback();
  }

  @Override
  public void recover() throws JMSException {
    checkOpen();
    work.recover();
  }

  @Override
  public MessageListener getMessageListener() throws JMSException {
    checkOpen();
    return sessionListener;
  }

  @Override
  public void setMessageListener(MessageListener listener) throws JMSException {
    checkOpen();
    sessionListener = listener;
  }

  @Override
  public void run() {
    for (Lease lease = nextLoaded(); lease != null; lease = nextLoaded()) {
      runWith(lease, sessionListener);
    }
  }

  @Override
  public void close() throws JMSException {
    if (closed) {
      return;
    }
    if (dispatcher.isCalledByListener()) {
      throw new IllegalStateException(
          "a MessageListener may not close its own session; use another thread");
    }
    completions.refuseListener();
    dispatcher.shutDown();
    dispatcher.awaitPause();
    completions.awaitAll();
    finishClosing();
  }

  @Override
  final void checkOpen() throws IllegalStateException {
    if (closed) {
      throw Failures.closed("session");
    }
  }

  @Override
  final JmsProducer newProducer(Destination destination) throws JMSException {
    checkOpen();
    return new JmsProducer(this, destination);
  }

  @Override
  final JmsConsumer newConsumer(Sources.Interest interest, Source source) throws JMSException {
    Feed feed = dispatcher.open(source, largestBatchFrom(source));
    if (closed) {
      dispatcher.close(feed);
    }
    checkOpen();
    return new JmsConsumer(this, interest, feed);
  }

  @Override
  final QueueBrowser newBrowser(Sources.Interest interest) throws JMSException {
    return new JmsBrowser(this, interest);
  }

  /** Otherwise a crash would count deliveries that the application never saw. */
  int largestBatchFrom(Source source) {
    if (core.settings.prefetch() > 0) {
      return core.settings.prefetch();
    }
    return source.isPrivate() || mode == DUPS_OK_ACKNOWLEDGE ? BATCH_WHERE_HARMLESS : 1;
  }

  /** May be null. */
  SendInterceptor interceptor() {
    return core.settings.interceptor();
  }

  /** Without a listener, it waits for the send. */
  final void send(EscrowDestination to, Message message, Outgoing.Options options,
      CompletionListener listener) throws JMSException {
    if (message == null) {
      throw new MessageFormatException("the message is null");
    }
    if (Names.isDeadLetters(to)) {
      throw new InvalidDestinationException("only the broker adds to the dead letters of a queue");
    }
    Outgoing outgoing = new Outgoing(message, to, options, connection.sender());
    Failures.runChecked(() -> prepareFor(to));
    CompletableFuture<String> sent = isDiverted(message, outgoing)
        ? CompletableFuture.completedFuture("")
        : work.send(outgoing);
    if (listener == null) {
      Completions.await(sent, outgoing);
    } else {
      completions.add(sent, outgoing, message, listener);
    }
  }

  final JmsMessage decode(Lease lease) {
    return core.settings.decoder()
        .decode(lease.delivery(), lease.source().destination(), this::acknowledge);
  }

  /** Runs within the dispatcher's {@code listen}. */
  final void deliver(Lease lease, MessageListener listener) {
    try {
      if (work.admit(lease, true)) {
        work.listenerReturned(failureOf(listener, lease));
      }
    } catch (JMSException e) {
      Threads.LOG.log(Level.WARNING, "a message goes back without reaching its listener", e);
    }
  }

  /** False if the session is closed. */
  final boolean load(List<Lease> leases) {
    synchronized (loaded) {
      return !closed && loaded.addAll(leases);
    }
  }

  /** Gives back those of the leases that have not been run. */
  final void unload(Collection<Lease> leases) {
    List<Lease> unseen;
    synchronized (loaded) {
      unseen = loaded.stream().filter(leases::contains).toList();
      loaded.removeAll(unseen);
    }
    core.leases.returnUnseen(unseen);
  }

  private Lease nextLoaded() {
    synchronized (loaded) {
      return loaded.poll();
    }
  }

  private void runWith(Lease lease, MessageListener listener) {
    // Only the connection that pulled a message decides whether delivery is stopped.
    boolean isForeign = !core.leases.holds(lease);
    if (listener == null || !dispatcher.runAsListener(() -> deliver(lease, listener), isForeign)) {
      core.leases.returnUnseen(List.of(lease));
    }
    if (listener == null) {
      throw new IllegalStateRuntimeException("give the session a MessageListener before run()");
    }
  }

  private Throwable failureOf(MessageListener listener, Lease lease) {
    try {
      Tracing.within(StoredMessage.of(lease.delivery().getStored()), () -> {
        listener.onMessage(decode(lease));
        return null;
      });
      return null;
    } catch (Exception | Error e) {
      Threads.LOG.log(
          Level.WARNING, "a MessageListener of " + lease.source().destination() + " threw", e);
      return e;
    }
  }

  private void acknowledge() throws JMSException {
    checkOpen();
    work.acknowledge();
  }

  /** A send that only a later commit carries out must still fail now if its destination is gone. */
  private void prepareFor(EscrowDestination to) {
    if (!Names.isTemporary(to.getName())) {
      if (to instanceof Queue) {
        core.stream.declareQueue(Names.topicOf(to));
      }
    } else if (mode == SESSION_TRANSACTED || interceptor() != null) {
      core.stream.checkTemporaryTopic(to.getName());
    }
  }

  private boolean isDiverted(Message message, Outgoing outgoing) throws JMSException {
    SendInterceptor interceptor = interceptor();
    boolean diverted = interceptor != null
        && interceptor.divert(this, message, () -> Failures.unchecked(outgoing::encodedWithOwnId));
    if (diverted) {
      outgoing.encodedWithOwnId();
    }
    return diverted;
  }

  /** A second caller waits here until the first is done. */
  private synchronized void finishClosing() {
    if (closed) {
      return;
    }
    synchronized (loaded) {
      closed = true;
    }
    work.close();
    unload(loaded);
    dispatcher.closeFeeds();
    core.remove(dispatcher);
    core.stream.awaitTracked();
    connection.forget(this);
  }
}
