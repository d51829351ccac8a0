package escrow.jms.internal.classic;

import escrow.internal.Threads;
import escrow.jms.internal.Failures;
import escrow.jms.internal.message.Outgoing;
import escrow.jms.internal.stream.Background;
import jakarta.jms.CompletionListener;
import jakarta.jms.IllegalStateException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import java.lang.System.Logger.Level;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;

/** Calls a session's completion listeners: one at a time, and in the order of the sends. */
final class Completions {
  /** Further asynchronous sends wait, so that slow listeners cannot fill the heap. */
  private static final int MOST_PENDING = 16_384;

  private final Executor thread = Background.serial("escrow-jms-completions");
  private volatile Thread calling;
  private int pending;

  void add(CompletableFuture<String> sent, Outgoing outgoing, Message message,
      CompletionListener listener) {
    synchronized (this) {
      Background.await(this, () -> pending < MOST_PENDING || isCalledByListener());
      pending++;
    }
    thread.execute(() -> {
      calling = Thread.currentThread();
      try {
        complete(sent, outgoing, message, listener);
      } catch (RuntimeException e) {
        Threads.LOG.log(Level.WARNING, "a CompletionListener threw", e);
      } finally {
        calling = null;
        finishOne();
      }
    });
  }

  boolean isCalledByListener() {
    return calling == Thread.currentThread();
  }

  /** Waits until every listener has returned, so a listener may not call it. */
  synchronized void awaitAll() throws IllegalStateException {
    refuseListener();
    Background.await(this, () -> pending == 0);
  }

  void refuseListener() throws IllegalStateException {
    if (isCalledByListener()) {
      throw new IllegalStateException("a CompletionListener may not commit, roll back or close its"
          + " own producer, session or connection");
    }
  }

  /** Waits for a send, and gives its message an id. */
  static void await(CompletableFuture<String> sent, Outgoing outgoing) throws JMSException {
    outgoing.sentAs(Failures.checked(() -> escrow.internal.session.Session.await(sent)));
  }

  private static void complete(CompletableFuture<String> sent, Outgoing outgoing, Message message,
      CompletionListener listener) {
    try {
      await(sent, outgoing);
    } catch (JMSException e) {
      listener.onException(message, e);
      return;
    }
    listener.onCompletion(message);
  }

  private synchronized void finishOne() {
    pending--;
    notifyAll();
  }
}
