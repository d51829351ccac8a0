import { invalid, textOf } from '../base/errors';
import { quote } from '../base/validate';
import { Tasks } from '../base/waiting';
import { type Fields, toNumber } from '../protocol/codec';
import * as wire from '../protocol/generated';
import { StoredMessage } from '../protocol/message';

/** Say `'rollback'` only when it is certain that the work did not happen, and never will. */
export type Verdict = 'commit' | 'rollback' | 'unknown';

/** The broker's question about an undecided transaction. */
export interface Check {
  id: string;
  /** Counts the transaction's checks from 1. */
  attempt: number;
  preparedAt: Date;
  /** Its first messages: as many as fit in 1 MiB. */
  messages: StoredMessage[];
}

/** An exception counts as `'unknown'`, and `escrowctl txn list` shows its text. */
export type Checker = (check: Check) => Verdict | Promise<Verdict>;

const MAX_CHECKS_IN_FLIGHT = 8;
const MAX_GUARDS = 1024;
const MAX_DETAIL_LENGTH = 256;

/** The transactions whose local work is under way, in any producer of this process. */
export const runningTransactions = new Set<string>();

/** Gives each check to the guard that its half names, or to the application's checker. */
export class CheckRouter {
  readonly #guards = new Map<string, Checker>();
  readonly #unanswered = new Set<string>();
  readonly #tasks = new Tasks();
  #closed = false;

  constructor(
    private readonly unguarded: Checker | undefined,
    private readonly answer: (answer: Fields<wire.AnswerRequest>) => void,
  ) {}

  addGuard(databaseId: string, checker: Checker): void {
    if (this.#guards.has(databaseId))
      throw invalid('the producer has a guard on this database already; share that one');
    if (this.#guards.size === MAX_GUARDS) throw invalid(`a producer may have ${MAX_GUARDS} guards; make another`);
    this.#guards.set(databaseId, checker);
  }

  removeGuard(databaseId: string): void {
    this.#guards.delete(databaseId);
  }

  /** Tells the broker which checks to send. */
  registration(): Fields<wire.RegisterRequest> {
    const scope = { guards: [...this.#guards.keys()], unguarded: this.unguarded !== undefined };
    return { scope, maxChecksInFlight: scope.unguarded || scope.guards.length > 0 ? MAX_CHECKS_IN_FLIGHT : 0 };
  }

  take(check: wire.Check): void {
    const { id } = check;
    if (runningTransactions.has(id))
      return this.answer({ id, detail: 'its local work is still running', running: true });
    // The answer to the earlier check will serve for this one too.
    if (this.#unanswered.has(id)) return;
    if (this.#closed) return this.answer({ id, detail: 'the producer is closing' });
    // The broker asks for more than it was offered only after it has given up on some answers.
    if (this.#unanswered.size >= 2 * MAX_CHECKS_IN_FLIGHT)
      return this.answer({ id, detail: 'the producer is busy with checks' });
    this.#unanswered.add(id);
    void this.#tasks.add(this.#settle(check));
  }

  close(): Promise<void> {
    this.#closed = true;
    return this.#tasks.finished();
  }

  async #settle(check: wire.Check): Promise<void> {
    const answer = await this.#judge(check).then(
      (outcome) => ({ outcome }),
      (error) => ({ detail: textOf(error).slice(0, MAX_DETAIL_LENGTH).toWellFormed() }),
    );
    this.#unanswered.delete(check.id);
    this.answer({ id: check.id, ...answer });
  }

  async #judge({ id, attempt, preparedAtMs, messages }: wire.Check): Promise<wire.Outcome> {
    const databaseId = messages[0]?.guard;
    // A guard's half never goes to the application's checker, which would find no trace of the work and roll it back.
    const checker = databaseId ? this.#guards.get(databaseId) : this.unguarded;
    if (!checker)
      throw new Error(
        databaseId ? `wrong database: the producer has no guard on ${databaseId}` : 'the producer has no onCheck',
      );
    const preparedAt = new Date(toNumber(preparedAtMs));
    const verdict = await checker({
      id,
      attempt,
      preparedAt,
      messages: messages.map((each) => new StoredMessage(each)),
    });
    if (verdict === 'commit') return wire.Outcome.OUTCOME_COMMIT;
    if (verdict === 'rollback') return wire.Outcome.OUTCOME_ROLLBACK;
    throw new Error(`the checker answered ${quote(verdict)}`);
  }
}
