package escrow;

import com.google.common.base.Enums;
import escrow.v1.Types;
import java.io.Serializable;
import java.time.Instant;
import java.util.Optional;

/** The call took no effect. */
public final class NotDoneException extends EscrowException {
  private static final long serialVersionUID = 1;

  /** Who can decide a transaction. */
  public enum Decider { PRODUCER, CHECK, OPERATOR, BROKER, MANAGER, OTHER }

  /**
   * Who decided a transaction, how and when.
   *
   * @param by the name that the client or operator gave
   */
  public record Decision(boolean committed, Decider decider, String by, Instant at, String reason)
      implements Serializable {}

  private final Decision decision;

  public NotDoneException(ErrorKind kind, String message) {
    this(kind, message, null);
  }

  public NotDoneException(ErrorKind kind, String message, Throwable cause) {
    super(kind, message, cause);
    decision = null;
  }

  /** @hidden */
  public NotDoneException(Types.Error refusal) {
    super(kindOf(refusal.getCode()), refusal.getMessage(), null);
    decision = refusal.hasDecision() ? decisionOf(refusal.getDecision()) : null;
  }

  private static ErrorKind kindOf(Types.Error.Code code) {
    return code == Types.Error.Code.RETRY_LATER
        ? ErrorKind.UNAVAILABLE
        : Enums.getIfPresent(ErrorKind.class, code.name()).or(ErrorKind.OTHER);
  }

  private static Decision decisionOf(Types.Decision wire) {
    String decider = wire.getDecider().name().replace("DECIDER_", "");
    return new Decision(wire.getOutcome() == Types.Outcome.OUTCOME_COMMIT,
        Enums.getIfPresent(Decider.class, decider).or(Decider.OTHER), wire.getBy(),
        Instant.ofEpochMilli(wire.getDecidedAtMs()), wire.getReason());
  }

  /** After a {@link ErrorKind#CONFLICT}, the decision that stands. */
  public Optional<Decision> decision() {
    return Optional.ofNullable(decision);
  }
}
