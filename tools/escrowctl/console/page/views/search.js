// The whole life of the messages with a key or an id: their transaction, and then each consumer group.

import { call } from '../client/api.js';
import { count, plural, withPart, words } from '../format.js';
import { h } from '../ui/dom.js';
import { attributes } from '../ui/message.js';
import { Trail } from '../ui/paging.js';
import { timeline } from '../ui/timeline.js';
import { address, ago, badge, empty, facts, offsetLink, quoted, transactionLink, when } from '../ui/widgets.js';

/** @import { Fate, GroupTrace, MessageTrace, TransactionTrace } from '../protocol' */
/** @import { ViewContext } from '../ui/widgets.js' */

const LATEST_STEPS = 6;

/** @param {Fate} fate */
const timesOf = ({ state, at_ms, until_ms }) => [
  Number(at_ms) > 0 && ago(at_ms),
  Number(at_ms) > 0 && Number(until_ms) > 0 && ' · ',
  Number(until_ms) > 0 && [state === 'IN_FLIGHT' ? 'lease ends ' : 'next attempt ', when(until_ms)],
];

/**
 * @param {string} id Of the message.
 * @param {GroupTrace} trace
 */
const groupRow = (id, { group, now, earlier }) => h('li', { 'data-key': group },
  h('div.split', {},
    h('p', {}, h('b', {}, group), ' ', badge(now.state), now.state === 'DEAD_LETTER' &&
      [' ', h('a', { href: address('letters', { group, key: withPart(id) }) }, 'Redrive or discard')]),
    h('span.muted', {}, timesOf(now).flat())),
  h('p', {}, quoted(now.why), now.filter && ['. It was skipped by ', h('code.chip', {}, now.filter.tags ?? now.filter.sql ?? now.filter.jms)]),
  now.reason && h('blockquote.bad', {}, quoted(now.reason)),
  earlier.map(fate => h('p.muted', {}, `Earlier ${words(fate.state)}`, Number(fate.at_ms) > 0 && [', ', ago(fate.at_ms)], ': ',
    quoted(fate.why), fate.reason && [': ', quoted(fate.reason)])));

/** @param {MessageTrace} trace */
function messageLife({ id, message, state, why, offset, groups, groups_omitted }) {
  const released = state === 'RELEASED';
  return h('article.card.message', { 'data-key': id, tabindex: '-1' },
    facts([
      ['Message', transactionLink(id)],
      ['Topic', message?.topic],
      ['Placement', released && message && offsetLink(message.topic, offset)],
      ...message ? attributes(message) : [],
    ]),
    released && groups.length > 0
      ? h('ul.fates', {}, groups.map(group => groupRow(id, group)),
        groups_omitted > 0 && h('li.muted', {}, `And ${plural(groups_omitted, 'more group')}.`))
      : h('p', {}, badge(state), ' ', quoted(why), released && '. There is no consumer group to show.'));
}

/** @param {TransactionTrace} trace */
const transactionLife = ({ transaction: info, history, messages }) => h('section.life', { 'data-key': info.id },
  h('h2', {}, transactionLink(info.id), ' ', info.state !== 'TRANSACTION_STATE_UNSPECIFIED' && badge(info.state), ' ',
    h('span.muted', {}, [info.group && `from ${info.group}`, info.messages > 1 && `${count(info.messages)} messages in all`].filter(Boolean).join(' · '))),
  info.why && h('p', {}, quoted(info.why)),
  h('div.columns', {}, h('section', {}, timeline(history, LATEST_STEPS)), h('section', {}, messages.map(messageLife))));

/**
 * The first page from `page_token` on that has anything.
 * @param {ViewContext} context
 * @param {string} page_token
 */
async function firstFound({ signal, query: { find } }, page_token) {
  for (;;) {
    const page = await call('Trace', { key_or_id: find, page_token }, signal);
    if (page.transactions.length > 0 || !page.next_page_token) return page;
    page_token = page.next_page_token;
  }
}

/** @param {ViewContext} context */
export async function search(context) {
  const trail = new Trail(context);
  const { transactions, next_page_token: next } = await firstFound(context, trail.from);
  trail.stepBackIfEmpty(transactions.length);
  const hasMore = next !== '' && (await firstFound(context, next)).transactions.length > 0;
  return [
    h('p.muted', {}, 'With the id or key ', h('code', {}, context.query.find), ', newest first.'),
    ...transactions.map(transactionLife),
    transactions.length === 0 && empty(`Nothing ${context.status.partial_search ? 'that this access key may see ' : ''}has this id or key`,
      'It must match exactly. Decided transactions are kept as far back as retention reaches.'),
    trail.pager(hasMore ? next : ''),
  ];
}
