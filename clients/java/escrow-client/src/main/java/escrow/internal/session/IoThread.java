package escrow.internal.session;

/** A session's thread, which blocking calls recognize by its class. */
final class IoThread extends Thread {
  IoThread(Runnable loop) {
    super(loop, "escrow-io");
    setDaemon(true);
  }
}
