import type { ConnectionOptions } from '../session/options';
import type { Checker } from './checks';

export interface ProducerOptions extends ConnectionOptions {
  /** The instances of one service, which share a database and answer for each other's transactions. */
  group: string;
  /** Answers check-backs for `sendInTransaction`. A guard needs none. */
  onCheck?: Checker;
  /** Shown to operators as the author of decisions. Default: `host:pid`. */
  clientName?: string;
  /** With this many sends unanswered, the next fails as `BUFFER_FULL`. Default: 100,000. */
  maxBufferedSends?: number;
  /** The same for their size. Default: 256 MiB. */
  maxBufferedBytes?: number;
}
