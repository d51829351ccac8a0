package escrow.spring.listener;

import escrow.Message;
import escrow.consumer.Delivery;
import escrow.consumer.Filter;
import escrow.spring.EscrowListener;
import escrow.spring.PayloadConverter;
import java.io.IOException;
import java.lang.reflect.Method;
import java.lang.reflect.Type;
import java.util.Arrays;
import java.util.List;
import java.util.function.UnaryOperator;
import org.springframework.aop.support.AopUtils;
import org.springframework.core.GenericTypeResolver;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.scheduling.annotation.Async;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.annotation.AnnotationTransactionAttributeSource;
import org.springframework.transaction.interceptor.DefaultTransactionAttribute;
import org.springframework.transaction.interceptor.TransactionAttribute;
import org.springframework.util.ReflectionUtils;

/** A method with {@link EscrowListener}, checked when the application starts. */
final class ListenerMethod {
  private final Object bean;
  private final Method invocable;
  private final List<Type> parameters;
  private final TransactionAttribute transaction;
  private final String name;
  private final String topic;
  private final String group;
  private final String tags;
  private final String filter;
  private final int concurrency;

  ListenerMethod(Object bean, Class<?> type, Method method, String defaultGroup,
      UnaryOperator<String> placeholders) {
    this.bean = bean;
    name = type.getName() + "." + method.getName();
    invocable = AopUtils.selectInvocableMethod(method, bean.getClass());
    ReflectionUtils.makeAccessible(invocable);
    parameters = Arrays.stream(method.getGenericParameterTypes())
        .map(parameter -> GenericTypeResolver.resolveType(parameter, type))
        .toList();
    TransactionAttribute declared =
        new AnnotationTransactionAttributeSource(false).getTransactionAttribute(method, type);
    transaction = declared == null ? new DefaultTransactionAttribute() : declared;

    EscrowListener listener =
        AnnotatedElementUtils.findMergedAnnotation(method, EscrowListener.class);
    topic = placeholders.apply(listener.value());
    group = listener.group().isEmpty() ? defaultGroup : placeholders.apply(listener.group());
    tags = placeholders.apply(listener.tags());
    filter = placeholders.apply(listener.filter());
    String count = placeholders.apply(listener.concurrency()).strip();
    require(count.matches("[1-9][0-9]{0,3}"), "its concurrency is '" + count + "'");
    concurrency = Integer.parseInt(count);
    require(tags.isEmpty() || filter.isEmpty(), "it has both tags and a filter");
    require(parameters.stream().filter(ListenerMethod::isPayload).count() <= 1,
        "it takes more than one payload");
    requireWorkInTransaction(type, method);
  }

  // Work outside the inbox's transaction could be lost, or take effect twice.
  private void requireWorkInTransaction(Class<?> type, Method method) {
    require(method.getReturnType() == void.class, "it must return void");
    require(!AnnotatedElementUtils.hasAnnotation(method, Async.class)
        && !AnnotatedElementUtils.hasAnnotation(type, Async.class), "it must not be @Async");
    require(!transaction.isReadOnly(), "its transaction must not be read-only");
    require(!List.of(TransactionDefinition.PROPAGATION_REQUIRES_NEW,
            TransactionDefinition.PROPAGATION_NOT_SUPPORTED,
            TransactionDefinition.PROPAGATION_NEVER).contains(transaction.getPropagationBehavior()),
        "its propagation would take it out of the inbox's transaction");
  }

  private void require(boolean condition, String otherwise) {
    if (!condition) {
      throw new IllegalStateException("The @EscrowListener " + name + " cannot run: " + otherwise);
    }
  }

  private static boolean isPayload(Type type) {
    return type != Delivery.class && type != Message.class;
  }

  /** The method's own {@code @Transactional} settings, or the defaults. */
  TransactionAttribute transaction() {
    return transaction;
  }

  String topic() {
    return topic;
  }

  String group() {
    return group;
  }

  Filter filter() {
    return filter.isEmpty() ? Filter.tags(tags) : Filter.sql(filter);
  }

  int concurrency() {
    return concurrency;
  }

  /**
   * Two listeners for which this is equal would each get only some of their messages. Filters do
   * not help: until the second has pulled, the group skips what the first does not match.
   */
  List<String> subscription() {
    return List.of(group, topic);
  }

  Object[] arguments(Delivery delivery, PayloadConverter converter) throws IOException {
    Object[] arguments = new Object[parameters.size()];
    for (int i = 0; i < arguments.length; i++) {
      Type type = parameters.get(i);
      if (!isPayload(type)) {
        arguments[i] = type == Delivery.class ? delivery : delivery.message();
      } else if (type == String.class) {
        arguments[i] = delivery.text();
      } else if (type == byte[].class) {
        arguments[i] = delivery.body();
      } else {
        arguments[i] = converter.read(delivery.body(), type);
      }
    }
    return arguments;
  }

  /** A checked exception comes wrapped, so that it rolls back like any other. */
  void invoke(Object[] arguments) {
    ReflectionUtils.invokeMethod(invocable, bean, arguments);
  }

  @Override
  public String toString() {
    return name;
  }
}
