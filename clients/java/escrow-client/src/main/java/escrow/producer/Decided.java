package escrow.producer;

import escrow.Placement;
import escrow.v1.Producer.DecideResponse;
import java.util.List;

/**
 * A transaction whose decision is on the broker's disk.
 *
 * @param committed false if it was rolled back
 * @param repeated the broker had this decision already: from a check, or a try whose reply was lost
 * @param placements one for each message: after a commit, or after a rollback that released any
 */
public record Decided(String id, boolean committed, boolean repeated, List<Placement> placements) {
  static Decided of(String id, boolean committed, DecideResponse wire) {
    return new Decided(
        id, committed, wire.getRepeated(), Placement.allOf(wire.getPlacementsList()));
  }
}
