package escrow.xa;

import escrow.v1.Types;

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

  EscrowException(Kind kind, String message) {
    super(message);
    this.kind = kind;
  }

  static EscrowException of(Types.Error error) {
    return new EscrowException(kindOf(error), error.getCode() + ": " + error.getMessage());
  }

  private static Kind kindOf(Types.Error error) {
    return switch (error.getCode()) {
      case CONFLICT, TRANSACTION_NOT_FOUND -> Kind.ROLLED_BACK;
      case RETRY_LATER, STALE_ID, DAMAGED -> Kind.UNAVAILABLE;
      default -> Kind.REFUSED;
    };
  }

  public Kind kind() {
    return kind;
  }
}
