/**
 * What all of Escrow's clients share: messages, errors and connection options.
 *
 * <p>To commit SQL and messages together, start with {@link escrow.guard.Guard} and
 * {@link escrow.inbox.Inbox}. They build on {@link escrow.producer.Producer} and
 * {@link escrow.consumer.Consumer}.
 */
package escrow;
