package escrow;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;

/** A TCP proxy on loopback that loses the broker's replies, or plays a broker that is down. */
public final class LossyProxy implements AutoCloseable {
  private static final InetAddress LOOPBACK = InetAddress.getLoopbackAddress();

  private final ServerSocket listener = new ServerSocket(0, 0, LOOPBACK);
  private final Queue<Socket> sockets = new ConcurrentLinkedQueue<>();
  private final int brokerPort;
  private volatile boolean discarding;
  private volatile boolean stalled;
  private boolean down;

  public LossyProxy(String broker) throws IOException {
    brokerPort = Integer.parseInt(broker.substring(broker.lastIndexOf(':') + 1));
    inBackground(this::accept);
  }

  public String address() {
    return "127.0.0.1:" + listener.getLocalPort();
  }

  public void discardReplies() {
    discarding = true;
  }

  /** Until {@link #heal}, drops requests and new connections, while the broker sees no end. */
  public synchronized void stall() {
    stalled = true;
    down = true;
  }

  /** Closes the open connections, and new ones until {@link #heal}. */
  public synchronized void goDown() throws IOException {
    down = true;
    while (!sockets.isEmpty()) {
      sockets.remove().close();
    }
  }

  /** Closes the open connections, and serves new ones faithfully. */
  public synchronized void heal() throws IOException {
    goDown();
    discarding = false;
    stalled = false;
    down = false;
  }

  @Override
  public void close() throws IOException {
    listener.close();
    goDown();
  }

  private void accept() throws IOException {
    while (true) {
      admit(listener.accept());
    }
  }

  private synchronized void admit(Socket client) throws IOException {
    if (down) {
      client.close();
      return;
    }
    Socket broker = new Socket(LOOPBACK, brokerPort);
    sockets.add(client);
    sockets.add(broker);
    inBackground(() -> relay(client, broker, false));
    inBackground(() -> relay(broker, client, true));
  }

  private void relay(Socket from, Socket to, boolean replies) throws IOException {
    try (from; to) {
      to.setTcpNoDelay(true);
      byte[] buffer = new byte[1 << 16];
      for (int size = from.getInputStream().read(buffer); size >= 0;
          size = from.getInputStream().read(buffer)) {
        if (!(replies ? discarding : stalled)) {
          to.getOutputStream().write(buffer, 0, size);
        }
      }
    }
  }

  private interface SocketLoop {
    void run() throws IOException;
  }

  private static void inBackground(SocketLoop loop) {
    Thread thread = new Thread(() -> {
      try {
        loop.run();
      } catch (IOException closed) {
        // That is how each loop ends.
      }
    });
    thread.setDaemon(true);
    thread.start();
  }
}
