package escrow.xa;

import escrow.ErrorKind;
import escrow.internal.xa.Resource;

/** A connect, send or receive that failed. The message gives the cause and the remedy. */
public final class EscrowException extends Exception {
  private static final long serialVersionUID = 1;

  /** What the failure means for the branch. */
  public enum Kind {
    /** The request took no effect, and the branch can go on: a bad name, a limit, a full disk. */
    REFUSED,
    /** The branch can no longer commit. */
    ROLLED_BACK,
    /** The broker gave no usable answer in time. Roll the transaction back, and try again. */
    UNAVAILABLE,
  }

  private final Kind kind;

  EscrowException(escrow.EscrowException cause) {
    super(cause.kind() + ": " + cause.getMessage(), cause);
    kind = switch (cause.kind()) {
      case CONFLICT, TRANSACTION_NOT_FOUND -> Kind.ROLLED_BACK;
      default -> Resource.UNANSWERED.contains(cause.kind()) ? Kind.UNAVAILABLE : Kind.REFUSED;
    };
  }

  boolean isCausedBy(ErrorKind reason) {
    return getCause() instanceof escrow.EscrowException cause && cause.kind() == reason;
  }

  public Kind kind() {
    return kind;
  }
}
