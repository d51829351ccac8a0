package escrow.conformance;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.Gson;
import com.google.gson.JsonParser;
import escrow.OutcomeUnknownException;
import io.opentelemetry.api.trace.propagation.W3CTraceContextPropagator;
import io.opentelemetry.context.Context;
import io.opentelemetry.context.propagation.TextMapGetter;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** Lets the conformance suite drive the library. clients/conformance/README.md has the protocol. */
public final class Adapter {
  private static final Gson GSON = new Gson();
  private static final PrintStream OUT = new PrintStream(System.out, true, UTF_8);

  private Adapter() {}

  public static void main(String[] args) {
    write(Map.of("databases", List.of("postgresql", "mysql", "sqlite")));
    Operations operations = new Operations(Adapter::write);
    ExecutorService threads = Executors.newCachedThreadPool();
    new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines()
        .map(line -> new Json(JsonParser.parseString(line).getAsJsonObject()))
        .forEach(command ->
            threads.execute(traceOf(command).wrap(() -> serve(operations, command))));
    System.exit(0);
  }

  private static void serve(Operations operations, Json command) {
    Map<String, Object> reply = new HashMap<>(Map.of("ref", command.number("ref")));
    try {
      reply.putAll(operations.run(command));
      reply.put("outcome", "ok");
    } catch (RuntimeException e) {
      reply.put("outcome", e instanceof OutcomeUnknownException ? "unknown" : "not_done");
      reply.put("error", e.toString());
    }
    write(reply);
  }

  private static void write(Map<String, ?> line) {
    OUT.println(GSON.toJson(line));
  }

  private static Context traceOf(Json command) {
    return command.has("trace")
        ? W3CTraceContextPropagator.getInstance()
            .extract(Context.root(), command.child("trace"), new Fields())
        : Context.root();
  }

  private static final class Fields implements TextMapGetter<Json> {
    @Override
    @SuppressWarnings("deprecation") // The interface still requires it.
    public Iterable<String> keys(Json trace) {
      return trace.object().keySet();
    }

    @Override
    public String get(Json trace, String key) {
      return trace.has(key) ? trace.text(key) : null;
    }
  }
}
