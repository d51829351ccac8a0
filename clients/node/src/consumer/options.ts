import { randomUUID } from 'node:crypto';
import { invalid } from '../base/errors';
import { HOUR_MS, KIB, TEMPORARY_PREFIX, checkDate, checkInteger, checkName, checkText, quote } from '../base/validate';
import type { Fields } from '../protocol/codec';
import type * as wire from '../protocol/generated';
import type { CallOptions, ConnectionOptions } from '../session/options';

export interface ConsumerOptions extends ConnectionOptions {
  /** The consumers of one group share a topic's messages. Each group gets them all. */
  group: string;
}

/** A place in a topic: either end, an offset, or a time of release. */
export type Start = 'oldest' | 'end' | number | Date;

/**
 * `{ tags: 'red || blue' }`, SQL92 over the properties, such as `{ sql: 'amount > 100' }`, or a JMS message selector,
 * such as `{ jms: "region LIKE 'eu-%'" }`.
 */
export type Filter = { tags: string } | { sql: string } | { jms: string };

/** A message that the broker cannot read from its disk. */
export interface DamagedMessage {
  topic: string;
  offset: number;
  detail: string;
}

export interface ReceiveOptions extends CallOptions {
  /**
   * Where the group starts if it has not read the topic before. Default: `'oldest'`. `'end'` is the end when the
   * broker is reached, which may be later than the call.
   */
  start?: Start;
  filter?: Filter;
  /** Skips nothing: what the filter does not match stays for the group's other consumers. */
  leaveUnmatched?: boolean;
  /** Ends the leases as soon as this consumer's connection does. */
  returnOnDisconnect?: boolean;
  /** How soon a message goes to another consumer if this one dies: 100 ms to 12 hours. Default: 30,000. */
  leaseMs?: number;
  /** Return true to give the message up. Otherwise it is reported to `onError`, and comes again. */
  onDamaged?: (message: DamagedMessage) => boolean;
}

export interface PullOptions extends ReceiveOptions {
  /** Up to 4,096. Default: 32. */
  maxMessages?: number;
  /** How long to wait for a first message, up to 5 minutes. Default: 0. */
  waitMs?: number;
}

export interface MessagesOptions extends ReceiveOptions {
  /** Keeps all other consumers of the group off the topic. Whoever comes second fails as `IN_USE`. */
  exclusive?: boolean;
  /** Deletes the group, with all that it is owed, when its last such consumer ends. One made without this stays. */
  temporary?: boolean;
  /** How long those two outlast a lost connection, up to an hour. Default: 10,000. */
  lingerMs?: number;
}

export interface SubscribeOptions extends MessagesOptions {
  /** How many handlers run at once, up to 1,024. Default: 1. */
  concurrency?: number;
  /** Closes the subscription. */
  signal?: AbortSignal;
}

export interface ReadOptions extends CallOptions {
  /** Default: `'oldest'`. */
  start?: Start;
  filter?: Filter;
}

/** @internal */
export function startOf(start: Start = 'oldest'): Fields<wire.Start> {
  if (start === 'oldest') return {};
  if (start === 'end') return { end: true };
  if (typeof start === 'number') return { offset: checkInteger('start', start, 0) };
  if (start instanceof Date) return { releasedAtMs: checkDate('start', start) };
  throw invalid(`start must be 'oldest', 'end', an offset or a Date, not ${quote(start)}`);
}

/** @internal */
export function filterOf(filter: Filter | undefined): Fields<wire.Filter> | undefined {
  if (!filter) return undefined;
  const { tags, sql, jms } = filter as { tags?: string; sql?: string; jms?: string };
  const given = [tags, sql, jms].filter((text) => text !== undefined);
  if (given.length !== 1) throw invalid(`a filter has one of \`tags\`, \`sql\` and \`jms\`, unlike ${quote(filter)}`);
  checkText('the filter', given[0], 8 * KIB);
  return { tags, sql, jms };
}

/** @internal What all pulls of one subscription have in common. */
export type Source = Fields<wire.PullRequest> & { group: string; topic: string; leaseMs: number };

/** @internal */
export function sourceOf(group: string, topic: string, options: ReceiveOptions): Source {
  const { start, filter, leaveUnmatched, returnOnDisconnect, leaseMs = 30_000 } = options;
  return {
    topic: checkName('topic', topic),
    group: topic.startsWith(TEMPORARY_PREFIX) ? topic : group,
    leaseMs: checkInteger('leaseMs', leaseMs, 100, 12 * HOUR_MS),
    start: startOf(start),
    filter: filterOf(filter),
    leaveUnmatched,
    returnOnDisconnect,
  };
}

/** @internal What an exclusive or temporary subscription attaches with. */
export type Claim = Fields<wire.AttachRequest>;

/** @internal */
export function claimOf({ group, topic, start }: Source, options: MessagesOptions): Claim | undefined {
  const { exclusive, lingerMs = 10_000 } = options;
  const temporary = options.temporary || topic.startsWith(TEMPORARY_PREFIX);
  checkInteger('lingerMs', lingerMs, 1, HOUR_MS);
  if (!exclusive && !temporary) return undefined;
  return { owner: randomUUID(), group, topic, start, exclusive, temporary, lingerMs };
}
