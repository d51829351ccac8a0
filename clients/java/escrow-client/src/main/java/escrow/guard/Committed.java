package escrow.guard;

import escrow.Placement;
import java.util.List;

/**
 * A transaction that the database has committed. Its messages are or will be delivered.
 *
 * @param id the transaction's, which is also the message id of its first message
 * @param inOutbox its messages wait in the outbox
 * @param placements one for each message if the broker has confirmed their release, or else none
 */
public record Committed(String id, boolean inOutbox, List<Placement> placements) {}
