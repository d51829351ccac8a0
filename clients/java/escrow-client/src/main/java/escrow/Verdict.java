package escrow;

/**
 * What became of the work that a transaction's messages announce.
 *
 * @param detail why it is unknown, or else empty
 */
public record Verdict(Kind kind, String detail) {
  private static final Verdict COMMITTED = new Verdict(Kind.COMMIT, "");
  private static final Verdict ROLLED_BACK = new Verdict(Kind.ROLLBACK, "");

  /** The three answers. */
  public enum Kind { COMMIT, ROLLBACK, UNKNOWN }

  /** The work has happened: release the messages. */
  public static Verdict commit() {
    return COMMITTED;
  }

  /** The work has not happened and never will: discard the messages. */
  public static Verdict rollback() {
    return ROLLED_BACK;
  }

  /** Ask again later. Operators see the first 256 bytes of the reason. */
  public static Verdict unknown(String why) {
    return new Verdict(Kind.UNKNOWN, String.valueOf(why));
  }
}
