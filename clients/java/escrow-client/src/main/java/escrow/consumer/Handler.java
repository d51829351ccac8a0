package escrow.consumer;

/** Handles a subscription's messages. */
@FunctionalInterface
public interface Handler {
  /**
   * Runs on one of the subscription's threads, and may block. If the application has OpenTelemetry,
   * the sender's trace context is the current one. An exception counts as a retry.
   */
  Disposition handle(Delivery delivery) throws Exception;
}
