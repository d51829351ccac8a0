package escrow.internal.session;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import escrow.ErrorKind;
import escrow.NotDoneException;

/** Bounds the sends and prepares that are unanswered. When empty, it takes one of any size. */
final class SendBuffer {
  private final int maxRequests;
  private final long maxBytes;
  private int requests;
  private long bytes;
  private int waiters;
  private boolean closed;

  SendBuffer(int maxRequests, long maxBytes) {
    this.maxRequests = maxRequests;
    this.maxBytes = maxBytes;
  }

  /** An interrupt ends the wait, and stays set. */
  synchronized void reserve(int size, long waitNanos) {
    if (!hasRoomFor(size)) {
      awaitRoom(size, System.nanoTime() + waitNanos);
    }
    if (closed) {
      throw Session.closedFailure();
    }
    if (!hasRoomFor(size)) {
      throw new NotDoneException(ErrorKind.BUFFER_FULL, "the send buffer is full, with " + requests
          + " unanswered requests of " + bytes + " bytes; send more slowly, or enlarge it");
    }
    requests++;
    bytes += size;
  }

  synchronized void release(int size) {
    requests--;
    bytes -= size;
    if (waiters > 0) {
      notifyAll();
    }
  }

  synchronized void close() {
    closed = true;
    notifyAll();
  }

  private boolean hasRoomFor(int size) {
    return requests == 0 || (requests < maxRequests && bytes + size <= maxBytes);
  }

  private void awaitRoom(int size, long deadline) {
    waiters++;
    try {
      while (!closed && !hasRoomFor(size) && deadline - System.nanoTime() > 0) {
        NANOSECONDS.timedWait(this, deadline - System.nanoTime());
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    } finally {
      waiters--;
    }
  }
}
