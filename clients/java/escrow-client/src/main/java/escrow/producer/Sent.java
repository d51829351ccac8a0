package escrow.producer;

import escrow.Placement;
import java.util.List;

/**
 * A confirmed plain send.
 *
 * @param id also the message id of its first message. The others add ".1", ".2" and so on.
 * @param placements one for each message, in order
 */
public record Sent(String id, List<Placement> placements) {}
