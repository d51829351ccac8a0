package escrow.guard;

import escrow.Message;
import java.sql.Connection;

/** What a guard's work uses. All of it takes effect, or none. For one thread at a time. */
public interface Transaction {
  /** The id that the broker and the guard's table know it by. */
  String id();

  /** For the work's SQL. The guard commits, rolls back and closes it. */
  Connection connection();

  /**
   * Adds one of up to 1,024 messages of 8 MiB together. No consumer sees it before the commit. An
   * error fails the whole transaction, even if the work catches it.
   */
  void send(Message message);
}
