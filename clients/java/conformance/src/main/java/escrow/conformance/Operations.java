package escrow.conformance;

import escrow.ConnectionOptions;
import escrow.ErrorKind;
import escrow.EscrowException;
import escrow.consumer.Consumer;
import escrow.consumer.Delivery;
import escrow.consumer.Disposition;
import escrow.consumer.Filter;
import escrow.consumer.Handler;
import escrow.consumer.Subscription;
import escrow.guard.Backlog;
import escrow.guard.Guard;
import escrow.guard.Transaction;
import escrow.inbox.Inbox;
import escrow.jdbc.RunOptions;
import escrow.producer.Producer;
import io.opentelemetry.api.trace.propagation.W3CTraceContextPropagator;
import io.opentelemetry.context.Context;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Function;
import javax.sql.DataSource;

/** What each command does. Each gives the fields that its reply adds. */
final class Operations {
  private record Held(Delivery delivery, CompletableFuture<Json> resumed) {}

  private final java.util.function.Consumer<Map<String, ?>> events;
  private final Map<String, Producer> producers = new ConcurrentHashMap<>();
  private final Map<String, Guard> guards = new ConcurrentHashMap<>();
  private final Map<String, Consumer> consumers = new ConcurrentHashMap<>();
  private final Map<String, Subscription> subscriptions = new ConcurrentHashMap<>();
  private final Map<Long, Held> holds = new ConcurrentHashMap<>();
  private final AtomicLong tokens = new AtomicLong();
  private final Map<String, Function<Json, Map<String, ?>>> byName = Map.ofEntries(
      Map.entry("open", this::open),
      Map.entry("send", this::send),
      Map.entry("transact", this::transact),
      Map.entry("backlog", this::backlog),
      Map.entry("prune", command -> Map.of("pruned", guardOf(command).prune())),
      Map.entry("subscribe", this::subscribe),
      Map.entry("wait", this::awaitEnd),
      Map.entry("inbox", this::runInbox),
      Map.entry("prune_inbox", command -> Map.of("pruned", inboxOf(command).prune())),
      Map.entry("resume", this::resume),
      Map.entry("close", this::close));

  Operations(java.util.function.Consumer<Map<String, ?>> events) {
    this.events = events;
  }

  Map<String, ?> run(Json command) {
    return byName.get(command.text("op")).apply(command);
  }

  private Map<String, ?> open(Json command) {
    Producer producer = Producer.builder(connectionOf(command), command.text("group")).start();
    try {
      Throwable failure = producer.firstAttempt().handle((connected, e) -> e).join();
      if (failure != null && failure.getCause() instanceof EscrowException refusal
          && refusal.kind() != ErrorKind.UNAVAILABLE) {
        throw refusal;
      }
      if (command.has("guard")) {
        guards.put(command.text("client"), attach(producer, command.child("guard")));
      }
    } catch (RuntimeException e) {
      producer.close();
      throw e;
    }
    producers.put(command.text("client"), producer);
    return Map.of();
  }

  private static Guard attach(Producer producer, Json options) {
    DataSource database = Databases.at(options.text("database"));
    return Guard.builder(producer, database)
        .ownConnections(database)
        .table(options.text("table"))
        .createTables(Boolean.parseBoolean(options.text("create_table")))
        .prepareTimeout(options.millis("prepare_timeout_ms"))
        .lockTimeout(options.millis("lock_timeout_ms"))
        .horizon(options.millis("horizon_ms"))
        .outboxLimit(options.number("max_outbox_messages"), options.number("max_outbox_bytes"))
        .attach();
  }

  private Map<String, ?> send(Json command) {
    return Map.of("id", producers.get(command.text("client"))
        .send(command.children("messages").stream().map(Json::toMessage).toList()).id());
  }

  private Map<String, ?> transact(Json command) {
    String isolation = command.has("isolation") ? command.text("isolation") : "default";
    RunOptions options = RunOptions.DEFAULT
        .withIsolation(RunOptions.Isolation.valueOf(isolation.toUpperCase(Locale.ROOT)));
    return Map.of("id", guardOf(command).run(Databases.at(command.text("database")), options,
        transaction -> runSteps(command, transaction.connection(), transaction)).id());
  }

  private Map<String, ?> backlog(Json command) {
    Backlog backlog = guardOf(command).countBacklog();
    return Map.of(
        "messages", backlog.messages(), "bytes", backlog.bytes(), "refused", backlog.refused());
  }

  private Map<String, ?> subscribe(Json command) {
    boolean isAway = command.isSet("away");
    Consumer consumer = isAway
        ? Consumer.start(connectionOf(command), command.text("group"))
        : Consumer.connect(connectionOf(command), command.text("group"));
    String topic = command.has("topic") ? command.text("topic") : Consumer.temporaryTopic();
    Subscription.Builder subscription = consumer.subscription(topic)
        .concurrency((int) command.number("concurrency"))
        .lease(command.millis("lease_ms"))
        .linger(command.millis("linger_ms"));
    filterOf(command)
        .map(filter -> command.isSet("leave_unmatched") ? filter.leavingUnmatched() : filter)
        .ifPresent(subscription::filter);
    if (command.isSet("return_on_disconnect")) {
      subscription.returnOnDisconnect();
    }
    if (command.isSet("exclusive")) {
      subscription.exclusive();
    }
    if (command.isSet("temporary")) {
      subscription.temporary();
    }
    Handler handler = delivery -> handle(command, delivery);
    try {
      subscriptions.put(command.text("client"),
          isAway ? subscription.subscribeInBackground(handler) : subscription.subscribe(handler));
    } catch (RuntimeException e) {
      consumer.close();
      throw e;
    }
    consumers.put(command.text("client"), consumer);
    return Map.of("topic", topic);
  }

  private static Optional<Filter> filterOf(Json command) {
    Map<String, Function<String, Filter>> kinds =
        Map.of("tags", Filter::tags, "sql", Filter::sql, "jms", Filter::jms);
    return kinds.keySet().stream().filter(command::has).findAny()
        .map(kind -> kinds.get(kind).apply(command.text(kind)));
  }

  private Map<String, ?> awaitEnd(Json command) {
    Subscription subscription = subscriptions.get(command.text("client"));
    while (subscription.ended().isEmpty()) {
      LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(10));
    }
    throw subscription.ended().get();
  }

  private Disposition handle(Json command, Delivery delivery) {
    Map<String, String> trace = new HashMap<>();
    W3CTraceContextPropagator.getInstance().inject(Context.current(), trace, Map::put);
    Map<String, Object> event = new HashMap<>(Map.of("id", delivery.id(),
        "attempt", delivery.attempt(), "delivery_count", delivery.deliveryCount(),
        "message", Json.fieldsOf(delivery.message())));
    if (!trace.isEmpty()) {
      trace.putIfAbsent("tracestate", "");
      event.put("trace", trace);
    }
    Json resume = hold(command, event, delivery);
    return switch (resume.text("then")) {
      case "ack" -> Disposition.ack();
      case "retry" -> Disposition.retry(resume.millis("delay_ms"));
      case "reject" -> Disposition.reject().because(resume.text("reason"));
      default -> throw new IllegalStateException(resume.text("reason"));
    };
  }

  private Map<String, ?> runInbox(Json command) {
    Delivery delivery = holds.get(command.number("token")).delivery();
    Inbox inbox = inboxOf(command);
    boolean ran = command.has("client")
        ? inbox.run(guardOf(command), delivery,
            transaction -> runSteps(command, transaction.connection(), transaction))
        : inbox.run(delivery, connection -> runSteps(command, connection, null));
    return Map.of("repeated", !ran);
  }

  private Map<String, ?> resume(Json command) {
    holds.remove(command.number("token")).resumed().complete(command);
    return Map.of();
  }

  private Map<String, ?> close(Json command) {
    String client = command.text("client");
    Optional.ofNullable(guards.remove(client)).ifPresent(Guard::close);
    Optional.ofNullable(producers.remove(client)).ifPresent(Producer::close);
    Optional.ofNullable(consumers.remove(client)).ifPresent(Consumer::close);
    return Map.of();
  }

  private void runSteps(Json command, Connection connection, Transaction transaction)
      throws SQLException {
    for (Json step : command.children("steps")) {
      if (step.has("send")) {
        transaction.send(step.child("send").toMessage());
      } else if (step.has("hold")) {
        hold(command, new HashMap<>(), null);
      } else if (step.has("fail")) {
        throw new IllegalStateException(step.text("fail"));
      } else {
        execute(connection, step);
      }
    }
  }

  private static void execute(Connection connection, Json step) throws SQLException {
    try (Statement statement = connection.createStatement()) {
      statement.execute(step.text(step.has("sql") ? "sql" : "try_sql"));
    } catch (SQLException e) {
      if (step.has("sql")) {
        throw e;
      }
    }
  }

  /** Gives the command that resumes it. */
  private Json hold(Json command, Map<String, Object> event, Delivery delivery) {
    long token = tokens.incrementAndGet();
    Held held = new Held(delivery, new CompletableFuture<>());
    holds.put(token, held);
    event.put("ref", command.number("ref"));
    event.put("token", token);
    events.accept(event);
    return held.resumed().join();
  }

  private Guard guardOf(Json command) {
    return guards.get(command.text("client"));
  }

  private static Inbox inboxOf(Json command) {
    return Inbox.builder(Databases.at(command.text("database")), command.text("group"))
        .horizon(command.millis("horizon_ms"))
        .build();
  }

  private static ConnectionOptions connectionOf(Json command) {
    ConnectionOptions.Builder options = ConnectionOptions.builder(command.texts("brokers"))
        .requestTimeout(command.millis("request_timeout_ms"));
    if (command.has("access_key")) {
      options.accessKey(command.text("access_key"), command.text("secret"));
    }
    if (command.has("ca_file")) {
      options.tls(Path.of(command.text("ca_file")));
    }
    return options.build();
  }
}
