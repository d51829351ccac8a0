import { randomUUID } from 'node:crypto';
import { EscrowError, hasCode, ignore, textOf } from '../base/errors';
import { TEMPORARY_PREFIX } from '../base/validate';
import type { Session } from '../session/session';
import type { Claim } from './options';

/**
 * A new name for a topic, as for the replies to a request. `subscribe` makes the topic, which then lives as a
 * `temporary` group does. Whoever knows the name may send to it, and only that subscription receives.
 */
export const temporaryTopic = (): string => TEMPORARY_PREFIX + randomUUID();

/** @internal A subscription's claim on an exclusive or temporary group. It is repeated first on each new stream. */
export class Attachment {
  readonly #stopWatching: () => void;
  readonly #released = new AbortController();
  #attaching: Promise<void> | undefined;
  /** From then on, a repeat must not make a group that has ended anew. */
  #granted = false;

  /** `onLost` hears when the broker refuses the claim for good. */
  constructor(
    private readonly session: Session,
    private readonly claim: Claim,
    private readonly onLost: (error: EscrowError) => void,
  ) {
    this.#stopWatching = session.watch((connected) => connected && void this.attach().catch(ignore));
  }

  /** Sends the claim, unless that is on its way. */
  attach(): Promise<void> {
    return (this.#attaching ??= this.#attach().finally(() => (this.#attaching = undefined)));
  }

  /** Gives the claim up. If that fails, or there is no stream, the linger does the same later. */
  async release(): Promise<void> {
    this.#stopWatching();
    this.#released.abort();
    const { owner, group, topic } = this.claim;
    if (this.session.connected)
      await this.session.call('detach', { owner, group, topic }, { expendable: true }).catch(ignore);
  }

  async #attach(): Promise<void> {
    const options = { signal: this.#released.signal, first: true, expendable: true };
    try {
      await this.session.call('attach', { ...this.claim, resume: this.#granted }, options);
      this.#granted = true;
    } catch (cause) {
      const why = this.#lossBehind(cause);
      if (why) this.onLost(new EscrowError((cause as EscrowError).code, `${why}: ${textOf(cause)}`, { cause }));
      throw cause;
    }
  }

  #lossBehind(error: unknown): string | undefined {
    const { group } = this.claim;
    if (hasCode(error, 'IN_USE')) return `another consumer has the group ${group}`;
    if (this.#granted && hasCode(error, 'GROUP_NOT_FOUND', 'TOPIC_NOT_FOUND'))
      return `the group ${group} is gone with its messages, as a temporary one is after its linger`;
    return undefined;
  }
}
