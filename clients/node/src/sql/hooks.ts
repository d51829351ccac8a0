import { invalid } from '../base/errors';

/**
 * Lets the guard and the inbox take part in a transaction that a framework owns. Its driver calls the last two methods.
 */
export class TransactionHooks {
  readonly #beforeCommit: (() => Promise<void>)[] = [];
  readonly #afterEnd: ((committed: boolean) => void)[] = [];
  #open = true;

  add(beforeCommit: () => Promise<void>, afterEnd: (committed: boolean) => void): void {
    if (!this.#open) throw invalid('the transaction has ended; await each call before it does');
    this.#beforeCommit.push(beforeCommit);
    this.#afterEnd.push(afterEnd);
  }

  /** If this rejects, the transaction must be rolled back. */
  async beforeCommit(): Promise<void> {
    try {
      // A hook that is added meanwhile runs too.
      for (const hook of this.#beforeCommit) await hook();
    } finally {
      this.#open = false;
    }
  }

  /** `committed` is what the framework believes. No message is released on its word alone. */
  afterEnd(committed: boolean): void {
    this.#open = false;
    for (const hook of this.#afterEnd.splice(0)) hook(committed);
  }
}
