package escrow.spring.listener;

import escrow.ConnectionOptions;
import escrow.consumer.Consumer;
import escrow.consumer.Subscription;
import escrow.inbox.Inbox;
import escrow.spring.PayloadConverter;
import io.micrometer.observation.ObservationRegistry;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import javax.sql.DataSource;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.beans.factory.annotation.BeanFactoryAnnotationUtils;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.context.SmartLifecycle;
import org.springframework.core.task.SimpleAsyncTaskExecutor;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.interceptor.TransactionAttribute;
import org.springframework.transaction.support.TransactionTemplate;
import org.springframework.util.StringUtils;

/**
 * Subscribes the listeners once the application has started, without waiting for a broker. When it
 * stops, running handlers finish before the guard and the {@code DataSource} close.
 */
public final class ListenerContainer implements SmartInitializingSingleton, SmartLifecycle {
  private static final Log LOG = LogFactory.getLog(ListenerContainer.class);

  private final ConfigurableListableBeanFactory beans;
  private final ConnectionOptions connection;
  private final String defaultGroup;
  private final DataSource dataSource;
  private final Function<String, Inbox> inboxOfGroup;
  private final List<InboxHandler> handlers = new ArrayList<>();
  private final Map<String, Consumer> consumers = new ConcurrentHashMap<>();
  private final List<Subscription> subscriptions = new ArrayList<>();
  private volatile boolean running;

  public ListenerContainer(ConfigurableListableBeanFactory beans, ConnectionOptions connection,
      String defaultGroup, DataSource dataSource, Function<String, Inbox> inboxOfGroup) {
    this.beans = beans;
    this.connection = connection;
    this.defaultGroup = defaultGroup;
    this.dataSource = dataSource;
    this.inboxOfGroup = inboxOfGroup;
  }

  @Override
  public void afterSingletonsInstantiated() {
    Map<String, Inbox> inboxes = new HashMap<>();
    ObservationRegistry observations = beans.getBeanProvider(ObservationRegistry.class)
        .getIfUnique(() -> ObservationRegistry.NOOP);
    for (ListenerMethod method : ListenerScanner.scan(beans, defaultGroup)) {
      handlers.add(new InboxHandler(method, inboxes.computeIfAbsent(method.group(), inboxOfGroup),
          dataSource, transactions(method.transaction()), beans.getBean(PayloadConverter.class),
          observations));
    }
    handlers.forEach(InboxHandler::checkTransactionManager);
  }

  private TransactionTemplate transactions(TransactionAttribute declared) {
    Class<PlatformTransactionManager> type = PlatformTransactionManager.class;
    PlatformTransactionManager manager = StringUtils.hasText(declared.getQualifier())
        ? BeanFactoryAnnotationUtils.qualifiedBeanOfType(beans, type, declared.getQualifier())
        : beans.getBean(type);
    TransactionTemplate template = new TransactionTemplate(manager, declared);
    template.setPropagationBehavior(TransactionAttribute.PROPAGATION_REQUIRED);
    return template;
  }

  @Override
  public synchronized void start() {
    if (running) {
      return;
    }
    running = true;
    try {
      handlers.forEach(handler -> subscriptions.add(subscribe(handler)));
    } catch (RuntimeException e) {
      stop();
      throw e;
    }
  }

  private Subscription subscribe(InboxHandler handler) {
    ListenerMethod method = handler.method();
    return consumers.computeIfAbsent(method.group(), group -> Consumer.start(connection, group))
        .subscription(method.topic())
        .filter(method.filter())
        .concurrency(method.concurrency())
        .subscribeInBackground(handler);
  }

  @Override
  public void stop() {
    close().join();
  }

  /** Spring waits for the callback as long as its time-out for a phase of the shutdown. */
  @Override
  public void stop(Runnable callback) {
    close().whenComplete((closed, failure) -> {
      if (failure != null) {
        LOG.warn("A listener did not stop cleanly", failure);
      }
      callback.run();
    });
  }

  // All at once, so that no listener takes new messages while another finishes.
  private synchronized CompletableFuture<Void> close() {
    running = false;
    SimpleAsyncTaskExecutor threads = new SimpleAsyncTaskExecutor("escrow-stop-");
    threads.setDaemon(true);
    List<Consumer> open = List.copyOf(consumers.values());
    consumers.clear();
    CompletableFuture<?>[] closing = subscriptions.stream()
        .map(subscription -> CompletableFuture.runAsync(subscription::close, threads))
        .toArray(CompletableFuture<?>[]::new);
    subscriptions.clear();
    return CompletableFuture.allOf(closing)
        .whenComplete((closed, failure) -> open.forEach(Consumer::close));
  }

  @Override
  public boolean isRunning() {
    return running;
  }

  /** Why some listener has no broker, if one has none. */
  public Optional<String> connectionTrouble() {
    return consumers.values().stream()
        .filter(consumer -> !consumer.isConnected())
        .map(consumer -> consumer.connectionTrouble().orElse("connecting"))
        .findAny();
  }
}
