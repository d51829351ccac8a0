package escrow;

import java.util.Optional;

/**
 * A failed call. The message names the cause and the remedy.
 *
 * <p>After a {@link NotDoneException} it is safe to try again. After an
 * {@link OutcomeUnknownException} the call may have taken effect.
 */
public abstract sealed class EscrowException extends RuntimeException
    permits NotDoneException, OutcomeUnknownException {
  private static final long serialVersionUID = 1;

  private final ErrorKind kind;
  private String transactionId;

  EscrowException(ErrorKind kind, String message, Throwable cause) {
    super(message, cause);
    this.kind = kind;
  }

  public ErrorKind kind() {
    return kind;
  }

  /** The id of the send or transaction that failed, unless it failed before it had one. */
  public Optional<String> transactionId() {
    return Optional.ofNullable(transactionId);
  }

  /** @hidden */
  public EscrowException about(String id) {
    transactionId = id;
    return this;
  }
}
