package escrow.producer;

import escrow.Verdict;

/** Looks up what became of the work behind a transaction that its producer left undecided. */
@FunctionalInterface
public interface Checker {
  /**
   * Runs on the producer's check threads, for several transactions at once, and may block. An
   * exception counts as {@link Verdict#unknown} with its text.
   */
  Verdict check(Check check) throws Exception;
}
