package escrow.springtest;

import static escrow.testing.Await.await;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import escrow.testing.Broker;
import escrow.testing.Database;
import escrow.testing.Program;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;

/** Builds the manual's application outside the checkout, against the built repository. */
public class ManualTest {
  private static final Path ROOT = Path.of(System.getProperty("escrow.root"));
  private static final String POM = """
      <project xmlns="http://maven.apache.org/POM/4.0.0">
        <modelVersion>4.0.0</modelVersion>
        <parent>
          <groupId>org.springframework.boot</groupId>
          <artifactId>spring-boot-starter-parent</artifactId>
          <version>4.2.0</version>
          <relativePath/>
        </parent>
        <groupId>shop</groupId>
        <artifactId>shop</artifactId>
        <version>1</version>
        <repositories>
          <repository><id>escrow</id><url>%s</url></repository>
        </repositories>
        <dependencies>
          %s
          <dependency>
            <groupId>org.postgresql</groupId>
            <artifactId>postgresql</artifactId>
          </dependency>
        </dependencies>
      </project>
      """;

  @Rule public final TemporaryFolder files = new TemporaryFolder();

  private static List<String> snippets(String language) throws IOException {
    return Pattern.compile("```" + language + "\n(.*?)```", Pattern.DOTALL)
        .matcher(Files.readString(ROOT.resolve("docs/spring.md")))
        .results().map(match -> match.group(1)).toList();
  }

  private static void write(Path file, String text) throws IOException {
    Files.createDirectories(file.getParent());
    Files.writeString(file, text);
  }

  /** It shares the downloads of the user's own, but none of the artifacts of Escrow. */
  private Path localRepository() throws IOException {
    Path junit = Path.of(Test.class.getProtectionDomain().getCodeSource().getLocation().getPath());
    Path shared = junit.resolve("../../../..").normalize();
    // JUnit deletes the links without following them.
    Path repository = files.newFolder().toPath();
    try (Stream<Path> groups = Files.list(shared)) {
      for (Path group : groups.filter(path -> !path.endsWith("escrow")).toList()) {
        Files.createSymbolicLink(repository.resolve(group.getFileName()), group);
      }
    }
    return repository;
  }

  private static void maven(Path repository, Path project, String... goals) {
    Program.run(Stream.concat(Stream.of("mvn", "--batch-mode", "--quiet",
        "-Dmaven.repo.local=" + repository, "--file", project.toString()), Stream.of(goals))
        .toArray(String[]::new));
  }

  @Test
  public void theExampleBuildsAndRuns() throws Exception {
    Path shop = files.newFolder().toPath();
    List<String> java = snippets("java");
    String example = java.get(0).stripTrailing();
    write(shop.resolve("pom.xml"), POM.formatted(
        ROOT.resolve("build/release/java/maven-repo").toUri(), snippets("xml").get(0)));
    write(shop.resolve("src/main/resources/application.properties"), snippets("properties").get(0));
    write(shop.resolve("src/main/java/shop/Shop.java"), example.substring(0, example.length() - 1)
        + "void keyed(String item) {" + java.get(1) + "}" + java.get(2) + "}");
    // The fourth needs JMS, which this application must do without.
    assertEquals(4, java.size());

    Path repository = localRepository();
    maven(repository, shop, "compile", "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:"
        + "build-classpath", "-Dmdep.outputFile=" + shop.resolve("classpath"));
    String classPath = Files.readString(shop.resolve("classpath"));
    assertFalse(classPath, classPath.matches(".*(jackson|hibernate|actuator|opentelemetry).*"));

    Database database = Database.postgres();
    database.execute(snippets("sql").get(0));
    try (Broker broker = new Broker();
        Program running = new Program("java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp",
            shop.resolve("target/classes") + ":" + classPath, "shop.Shop",
            "--spring.datasource.url=" + database.url(), "--escrow.brokers=" + broker.address())) {
      running.awaitOutput("billed a teapot");
      await("the invoice", () -> database.number("SELECT count(*) FROM invoices") == 1);
      assertEquals(List.of("a teapot"), broker.delivered("orders"));
      assertTrue(running.stop().contains("Shutdown completed"));
    }
  }
}
