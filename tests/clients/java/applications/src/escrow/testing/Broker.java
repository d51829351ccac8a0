package escrow.testing;

import escrow.ConnectionOptions;
import escrow.ErrorKind;
import escrow.EscrowException;
import escrow.consumer.Consumer;
import escrow.consumer.Delivery;
import escrow.consumer.Start;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.springframework.util.FileSystemUtils;

/** A broker process on a free port of loopback, with data of its own. */
public final class Broker implements AutoCloseable {
  private final Path data;
  private final List<String> flags;
  /** It never connects. The broker can share its port, which the system gives to nobody else. */
  private final Socket reservation = new Socket();
  private final String address;
  private Program process;
  private Consumer reader;

  public Broker(String... flags) {
    try {
      data = Files.createTempDirectory("escrow-broker");
      reservation.setReuseAddress(true);
      reservation.bind(new InetSocketAddress("127.0.0.1", 0));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    address = "127.0.0.1:" + reservation.getLocalPort();
    this.flags = List.of(flags);
    start();
    Runtime.getRuntime().addShutdownHook(new Thread(this::close));
  }

  /** After a stop, it has the same address and data. */
  public synchronized void start() {
    List<String> command = new ArrayList<>(
        List.of("escrow-broker", "--data-dir", data.toString(), "--listen", address));
    command.addAll(flags);
    process = new Program(command.toArray(String[]::new));
    process.awaitOutput("ready on ");
  }

  public synchronized void stop() {
    if (reader != null) {
      reader.close();
      reader = null;
    }
    process.close();
  }

  public String address() {
    return address;
  }

  /** For JMS. On a loaded machine, a new JVM needs longer to connect than the defaults allow. */
  public String url() {
    return url(Await.LIMIT);
  }

  public String url(Duration requestTimeout) {
    return "escrow://" + address + "?connectTimeoutMillis=" + Await.LIMIT.toMillis()
        + "&requestTimeoutMillis=" + requestTimeout.toMillis();
  }

  public Path certificate() {
    return data.resolve("tls/certificate.pem");
  }

  public String ctl(String... arguments) {
    List<String> command = new ArrayList<>(
        List.of("escrowctl", "--broker", address, "--timeout", Await.LIMIT.toSeconds() + "s"));
    command.addAll(List.of(arguments));
    return Program.run(command.toArray(String[]::new));
  }

  /** All that a topic holds, once no transaction is undecided. */
  public synchronized List<String> delivered(String topic) {
    Await.await("the decisions", () -> !ctl("txn", "list", "--json").contains("\"id\""));
    if (reader == null) {
      reader = Consumer.start(
          ConnectionOptions.builder(address).requestTimeout(Await.LIMIT).build(), "reader");
    }
    try {
      return reader.read(topic, Start.oldest(), 4096).deliveries().stream()
          .map(Delivery::text)
          .toList();
    } catch (EscrowException e) {
      if (e.kind() != ErrorKind.TOPIC_NOT_FOUND) {
        throw e;
      }
      return List.of();
    }
  }

  @Override
  public void close() {
    stop();
    FileSystemUtils.deleteRecursively(data.toFile());
    try {
      reservation.close();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
