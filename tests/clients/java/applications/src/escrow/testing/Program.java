package escrow.testing;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;

/** A child process, which ends with this one at the latest. */
public final class Program implements AutoCloseable {
  private final Path log;
  private final Process process;

  public Program(String... command) {
    try {
      log = Files.createTempFile("escrow-test", ".log");
      log.toFile().deleteOnExit();
      ProcessBuilder builder =
          new ProcessBuilder(command).redirectErrorStream(true).redirectOutput(log.toFile());
      builder.environment().putIfAbsent("MAVEN_OPTS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC");
      process = builder.start();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    Runtime.getRuntime().addShutdownHook(new Thread(process::destroyForcibly));
  }

  /** Gives the output of a command that must succeed. */
  public static String run(String... command) {
    try (Program program = new Program(command)) {
      int code = program.exitCode();
      assertEquals(program.output(), 0, code);
      return program.output();
    }
  }

  /** As {@link #run}, and again while a loaded machine makes its first connection time out. */
  public static String runClient(String... command) {
    AtomicReference<String> output = new AtomicReference<>();
    Await.await("a connection", () -> {
      try (Program program = new Program(command)) {
        int code = program.exitCode();
        output.set(program.output());
        if (code != 0 && output.get().contains("no broker answers at")) {
          return false;
        }
        assertEquals(output.get(), 0, code);
        return true;
      }
    });
    return output.get();
  }

  private int exitCode() {
    return process.onExit().orTimeout(10, TimeUnit.MINUTES).join().exitValue();
  }

  public String output() {
    try {
      return new String(Files.readAllBytes(log), StandardCharsets.UTF_8);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  public void awaitOutput(String text) {
    Await.await(text, () -> !process.isAlive() || output().contains(text));
    assertTrue(output(), output().contains(text));
  }

  /** Asks it to end, and gives its output. It must have been running. */
  public String stop() {
    assertTrue(output(), process.isAlive());
    process.destroy();
    exitCode();
    return output();
  }

  @Override
  public void close() {
    process.destroyForcibly();
    exitCode();
  }
}
