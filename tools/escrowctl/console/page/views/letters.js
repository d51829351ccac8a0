// What consumer groups have given up on.

import { settleAllLetters, settleLetter } from '../actions/letters.js';
import { allGroups, isDeadLetters } from '../client/groups.js';
import { pageOfLetters, pageOfMatches } from '../client/letters.js';
import { count, plural } from '../format.js';
import { buttons } from '../ui/dialog.js';
import { h } from '../ui/dom.js';
import { fieldsOf, queryForm } from '../ui/forms.js';
import { asDelivered, damageCard, messageCard } from '../ui/message.js';
import { Trail, sliceOf } from '../ui/paging.js';
import { address, ago, empty, heading, quoted, table } from '../ui/widgets.js';

/** @import { Delivery } from '../protocol' */
/** @import { Query, ViewContext } from '../ui/widgets.js' */

/** @type {Record<string, string>} */
const CAUSES = {
  EXHAUSTED: 'its last attempt failed',
  REJECTED: 'a consumer rejected it',
  LEASE_EXPIRED: 'its last lease ran out',
  UNWANTED: 'no filter wants it any more',
};

/** @param {Query} query */
export function lettersTop(query) {
  const { group } = query;
  if (!group) return [heading('Dead letters', 'What a consumer group gave up on. It is kept until it is redriven or discarded.')];
  const { text } = fieldsOf(query);
  return [
    heading(`Dead letters of ${group}`, 'Mend the consumer, then redrive them.'),
    h('div.searches', {}, queryForm('form.filter', 'letters', { group },
      text('Business key or id', 'key', 'Any'), text('Topic', 'topic', 'Any'), h('button', { id: 'filter' }, 'Filter'))),
  ];
}

/**
 * @param {string} group
 * @param {Delivery} letter
 */
function letterCard(group, letter) {
  const { stored, dead_letter_of: origin, death, released_at_ms } = letter;
  return messageCard(asDelivered(letter), [
    ['From', origin ? `${origin.topic}, offset ${origin.offset}` : stored.message.topic],
    ['Died', ago(released_at_ms)],
    ['Cause', death && CAUSES[death.cause]],
    ['Attempts', death && count(death.attempts)],
  ], {
    above: death?.reason && h('blockquote.bad', {}, quoted(death.reason)),
    below: buttons([false, true].map(discard => settleLetter(group, letter, discard))),
  });
}

/** @param {ViewContext} context */
async function lettersOfGroup(context) {
  const { signal, query: { group, key, topic } } = context;
  const filter = { group, key, topic };
  const trail = new Trail(context);
  const all = Number((await allGroups(signal, group)).find(isDeadLetters)?.lag ?? 0);
  if (all === 0) return [empty('No dead letters')];
  const { deliveries, damaged, next, total } = key || topic
    ? { ...await pageOfMatches(filter, trail.from, signal), damaged: [] }
    : { ...await pageOfLetters(filter, trail.from, signal), total: all };
  const shown = deliveries.length + damaged.length;
  trail.stepBackIfEmpty(shown);
  if (shown === 0) return [empty('No dead letter matches', `It must match exactly. The group has ${plural(all, 'dead letter')}.`)];
  return [
    h('div.split', {},
      h('p', {}, h('b', {}, key || topic ? plural(total, 'dead letter matches', 'dead letters match') : plural(total, 'dead letter')),
        h('span.muted', {}, shown < total ? `, oldest first. This page has ${count(shown)}.` : ', oldest first.')),
      buttons([false, true].map(discard => settleAllLetters(filter, discard)))),
    ...damaged.map(letter => damageCard(letter, buttons([settleLetter(group, letter, true)]))),
    ...deliveries.map(letter => letterCard(group, letter)),
    trail.pager(next),
  ];
}

/** @param {ViewContext} context */
export async function letters(context) {
  if (context.query.group) return lettersOfGroup(context);
  const { rows, pager } = sliceOf(context, (await allGroups(context.signal)).filter(isDeadLetters));
  return [
    table(rows, [
      ['Consumer group', ({ group }) => h('a', { href: address('letters', { group }) }, group)],
      ['Dead letters', row => count(row.lag), 'number'],
    ], empty('No dead letters')),
    pager,
  ];
}
