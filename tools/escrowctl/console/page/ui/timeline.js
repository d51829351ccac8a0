// A transaction's history.

import { duration, plural, time, words } from '../format.js';
import { h } from './dom.js';
import { empty, quoted, transactionLink } from './widgets.js';

/** @import { TransactionEvent } from '../protocol' */

/** @type {Record<string, [title: string, tone: string]>} */
const EVENTS = {
  PREPARED: ['Prepared', 'info'],
  CHECKED: ['Asked', 'plain'],
  UNKNOWN: ['No decision', 'warn'],
  PARKED: ['Parked', 'bad'],
  CHECK_REQUESTED: ['Check requested', 'info'],
  COMMITTED: ['Committed', 'good'],
  ROLLED_BACK: ['Rolled back', 'bad'],
  ROLLBACK_UNCONFIRMED: ['Answered “roll back”, which is not final', 'plain'],
  CONFLICT: ['Conflict', 'bad'],
  REFUSED: ['Came too late', 'plain'],
  DISMISSED: ['Conflict dismissed', 'good'],
  RECALLED: ['Recalled', 'plain'],
  VOTED: ['Branch prepared', 'info'],
  FORGOTTEN: ['Forgotten', 'plain'],
  RESENT: ['Resent', 'good'],
};

/**
 * @param {TransactionEvent} event
 * @param {TransactionEvent} first
 */
function step(event, first) {
  const { kind, at_ms, by, decider, detail } = event;
  const [title, tone] = EVENTS[kind] ?? [words(kind), 'plain'];
  const elapsed = Number(at_ms) - Number(first.at_ms);
  return h(`li.${tone}`, {},
    h('time.muted', { title: time(at_ms) },
      event === first ? time(at_ms) : `+${elapsed < 1000 ? `${Math.max(elapsed, 0)}ms` : duration(elapsed)}`),
    h('b', {}, title), ' ',
    h('span.muted', {}, decider !== 'DECIDER_UNSPECIFIED' && `${words(decider)} `, quoted(by)),
    detail && kind !== 'CHECKED' && h('p', {}, kind === 'RESENT' ? transactionLink(detail) : quoted(detail)));
}

/**
 * @param {TransactionEvent[]} history
 * @param {number} [latest] Shows only the first step and so many of the last.
 */
export function timeline(history, latest = Infinity) {
  if (history.length === 0) return empty('No history');
  const [first, ...rest] = history;
  const hidden = Math.max(rest.length - latest, 0);
  return h('ol.card.timeline', {}, step(first, first),
    hidden > 0 && h('li.plain', {}, `${plural(hidden, 'more step')} in `, transactionLink(first.transaction_id)),
    rest.slice(hidden).map(event => step(event, first)));
}
