// One transaction: where it stands, how it got there, and what it holds.

import { branchActions, checkNow, dismiss, force, resend } from '../actions/transaction.js';
import { call, tolerate } from '../client/api.js';
import { now } from '../client/status.js';
import { count, duration, idOf, plural, time } from '../format.js';
import { buttons } from '../ui/dialog.js';
import { h } from '../ui/dom.js';
import { damageCard, messageCard } from '../ui/message.js';
import { MESSAGES_PER_PAGE, pageLinks, readBefore } from '../ui/paging.js';
import { timeline } from '../ui/timeline.js';
import { address, ago, badge, decidedBy, empty, facts, notice, offsetLink, quoted, transactionLink } from '../ui/widgets.js';

/** @import { Branch, Responses, Transaction } from '../protocol' */
/** @import { ViewContext } from '../ui/widgets.js' */

// The broker cuts a history, and a list of held messages, at this length.
const LONGEST_LIST = 1000;

/**
 * A placement says what the commit did. Since then a held message may have been recalled or released.
 * @param {Responses['GetTransaction']} found
 * @param {number} part
 */
function whereabouts({ transaction: info, history }, part) {
  if (history.some(({ kind, detail }) => kind === 'RECALLED' && detail === idOf({ transaction_id: info.id, part }))) {
    return 'recalled before it was due';
  }
  const waiting = info.held.find(each => each.part === part);
  if (waiting) return waiting.behind ? ['held behind ', transactionLink(waiting.behind)] : 'held until its time';
  if (!info.placements[part]) return undefined;
  const { held, duplicate, dropped, topic, offset } = info.placements[part];
  if (held) {
    const knowsAll = history.length < LONGEST_LIST && info.held.length < LONGEST_LIST;
    return knowsAll ? 'released after a wait' : 'held at first, for its time or its ordering key';
  }
  if (duplicate) return 'dropped as a duplicate';
  return dropped ? 'dropped: meant for the other outcome' : offsetLink(topic, offset);
}

/**
 * @param {Responses['GetTransaction']} found
 * @param {Branch} [branch]
 */
function actionsFor({ transaction: info, history }, branch) {
  if (branch) return branchActions(branch);
  if (!info.why) {
    const resent = history.some(({ kind }) => kind === 'RESENT');
    const conflicted = history.findLast(({ kind }) => kind === 'CONFLICT' || kind === 'DISMISSED')?.kind === 'CONFLICT';
    return resent ? [] : [
      ...info.state === 'TRANSACTION_STATE_ROLLED_BACK' && info.messages > 0 ? [resend(info)] : [],
      ...conflicted ? [dismiss(info)] : [],
    ];
  }
  if (info.wait_reason === 'WAIT_REASON_OPEN') return [force(info, false)];
  return [checkNow(info), force(info, true), force(info, false)];
}

/** @param {Transaction} info */
function standing({ state, decision, why, holds_back }) {
  if (decision) {
    const committed = decision.outcome === 'OUTCOME_COMMIT';
    return notice(committed ? 'good' : 'plain', `${committed ? 'Committed' : 'Rolled back'} ${time(decision.decided_at_ms)}`,
      h('p', {}, decidedBy(decision)));
  }
  return notice(state === 'TRANSACTION_STATE_PARKED' ? 'bad' : 'info', 'Why it waits', h('p', {}, quoted(why)),
    holds_back > 0 && h('p', {}, `It holds back ${plural(holds_back, 'later message')} with its ordering key.`));
}

/**
 * The transaction, with a page of its messages. A message id opens it at that message.
 * @param {ViewContext} context
 */
function readPage({ signal, query: { id = '', before } }) {
  const read = async (/** @type {number} */ first, /** @type {number} */ most) => {
    const found = await call('GetTransaction', { id, first_part: first }, signal);
    const next = first + Math.min(found.messages.length + found.damaged.length, most);
    return { ...found, first, next,
      messages: found.messages.filter(each => each.part < next), damaged: found.damaged.filter(each => Number(each.offset) < next) };
  };
  return before ? readBefore(Number(before), read) : read(Number(id.match(/\.(\d{1,9})$/)?.[1] ?? 0), MESSAGES_PER_PAGE);
}

/** @param {Awaited<ReturnType<typeof readPage>>} found */
function messageList(found) {
  const { transaction: info, messages, damaged, first, next } = found;
  const lack = first < info.messages ? 'Its messages are no longer retained' : `It has no message${first > 0 ? ` ${first}` : 's'}`;
  return [
    h('h2', {}, first > 0 || next < info.messages ? `Messages, from number ${first} of ${count(info.messages)}` : 'Messages'),
    ...damaged.map(each => damageCard(each)),
    ...messages.map(stored => messageCard(stored, [
      ['Topic', stored.message.topic],
      ['Placement', whereabouts(found, stored.part)],
      ['Guard', stored.guard && h('code', {}, stored.guard)],
    ])),
    next === first && empty(lack),
    pageLinks([
      ['First page', first > MESSAGES_PER_PAGE && address('transaction', { id: info.id })],
      ['Previous page', first > 0 && address('transaction', { id: info.id, before: String(Math.min(first, info.messages)) })],
      ['Next page', next > first && next < info.messages && address('transaction', { id: `${info.id}.${next}` })],
    ]),
  ];
}

/** @param {ViewContext} context */
export async function transaction(context) {
  const { signal } = context;
  const found = await readPage(context);
  const info = found.transaction;
  const xa = info.branch
    ? await call('GetBranch', { name: info.branch }, signal).catch(tolerate('TRANSACTION_NOT_FOUND')) : undefined;
  const nextCheck = Number(info.next_check_at_ms);
  return [
    h('div.heading.split', {}, h('h1', {}, h('code', {}, info.id), ' ', badge(info.state)), buttons(actionsFor(found, xa?.branch))),
    Boolean(info.decision || info.why) && standing(info),
    h('div.card.padded', {}, facts([
      ['Producer group', info.group],
      ['Topics', info.topics.join(', ')],
      ['Prepared', ago(info.prepared_at_ms)],
      ['Messages', count(info.messages)],
      ['Acks', info.acks > 0 && count(info.acks)],
      ['Checks', count(info.checks)],
      ['Next check', info.checks_paused ? 'once check-backs are resumed' : nextCheck > 0 && (nextCheck > now() ? `in ${duration(nextCheck - now())}` : 'due')],
      ['XA branch', xa && [h('code', {}, xa.branch.name), ' ', badge(xa.branch.state)]],
    ])),
    h('div.columns', {},
      h('section', {}, h('h2', {}, 'Timeline'), timeline(found.history)),
      h('section', {}, messageList(found))),
  ];
}
