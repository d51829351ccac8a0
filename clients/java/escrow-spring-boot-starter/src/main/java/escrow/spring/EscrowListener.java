package escrow.spring;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Makes a bean's method handle a topic's messages. Each call runs in a transaction that also
 * records the message in the inbox, so its SQL and its sends take effect exactly once.
 *
 * <p>The method returns nothing. It may take the {@link escrow.consumer.Delivery}, the
 * {@link escrow.Message}, and one payload of any other type. If it throws, the transaction rolls
 * back and the message comes again. A message whose payload is unreadable becomes a dead letter.
 *
 * <p>Each attribute may hold <code>${...}</code> placeholders.
 */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.METHOD)
public @interface EscrowListener {
  /** The topic. */
  String value();

  /** The consumer group, by default the application's. It may have one listener per topic. */
  String group() default "";

  /** The tags to take, such as {@code placed || paid}. The default is all. */
  String tags() default "";

  /** An SQL condition on the properties, in place of {@link #tags}. */
  String filter() default "";

  /** How many messages it handles at once, each on a connection of the application's pool. */
  String concurrency() default "1";
}
