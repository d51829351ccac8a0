package escrow.xa;

/**
 * A received message. The commit of its branch acknowledges it, and a rollback gives it back.
 *
 * @param id the same on every delivery of the message
 * @param offset its rank in its topic, from 0
 * @param attempt counts the group's deliveries of it, from 1
 */
public record Delivery(Message message, String id, long offset, int attempt) {}
