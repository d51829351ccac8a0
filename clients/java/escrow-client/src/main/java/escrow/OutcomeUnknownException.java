package escrow;

/**
 * The call may or may not have taken effect. Sending the message anew, or running the work again,
 * may make a duplicate. Repeating a decision or an ack is safe.
 */
public final class OutcomeUnknownException extends EscrowException {
  private static final long serialVersionUID = 1;

  public OutcomeUnknownException(String why) {
    this(why, null);
  }

  public OutcomeUnknownException(String why, Throwable cause) {
    super(ErrorKind.OUTCOME_UNKNOWN, "outcome unknown: " + why, cause);
  }
}
