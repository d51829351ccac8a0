// The consumers' side: topics, and how far each group has come.

import { call } from '../client/api.js';
import { DEAD_LETTERS, allGroups } from '../client/groups.js';
import { age } from '../client/status.js';
import { count, duration } from '../format.js';
import { h } from '../ui/dom.js';
import { pageOf, sliceOf } from '../ui/paging.js';
import { address, empty, heading, quoted, table } from '../ui/widgets.js';

/** @import { Attachment, Group } from '../protocol' */
/** @import { ViewContext } from '../ui/widgets.js' */

/** @param {Group} progress */
function activity({ activity: { name, label } }) {
  return h(`span.badge.${name === 'caught up' ? 'good' : name === 'consuming' ? 'info' : 'warn'}`, {}, label);
}

/** @param {string} topic */
const topicLink = topic => h('a', { href: address('messages', { topic }) }, topic);

/**
 * @param {boolean} holds
 * @param {string} name
 */
const trait = (holds, name) => holds && [' ', h('span.badge.plain', {}, name)];

/** @param {Attachment} attachment */
const owner = ({ client, connected, ends_in_ms }) => h('p.muted', {},
  'held by ', client ? quoted(client) : 'a client', !connected && `, which has ${duration(ends_in_ms)} to come back`);

/** @param {Group[]} rows */
const groupTable = rows => table(rows, [
  ['Consumer group', ({ group, temporary, exclusive, owners, attached }) => [
    group, trait(temporary, 'temporary'), trait(exclusive, 'exclusive'), owners.map(owner),
    attached > owners.length && h('p.muted', {}, `and ${count(attached - owners.length)} more`)]],
  ['Topic', row => topicLink(row.topic)],
  ['Reads by', ({ by_queue, group, topic }) => by_queue ? h('a', { href: address('topics', { group, topic }) }, 'queue') : 'lease'],
  ['State', activity],
  ['Lag', row => h('b', {}, count(row.lag)), 'number'],
  ['Leased', row => row.by_queue ? '–' : count(row.leased), 'number'],
  ['Retrying', row => count(row.retrying), 'number'],
  ['Unclaimed', row => count(row.unclaimed), 'number'],
  ['Oldest', row => Number(row.oldest_unacked_at_ms) > 0 ? age(row.oldest_unacked_at_ms) : '–', 'number'],
  ['Expired', row => count(row.ttl_expired), 'number'],
], empty('No consumer groups', 'A group appears at its first pull.'));

/** @param {ViewContext} context */
async function queuesOfGroup({ signal, query: { group, topic } }) {
  const { queues } = await call('GetQueues', { group, topic }, signal);
  return [
    heading(`Queues of ${group} on ${topic}`, 'The group has finished all of a queue before its committed offset.'),
    table(queues.map((queue, number) => ({ number, ...queue })), [
      ['Queue', row => String(row.number)],
      ['Offset', row => count(row.offset), 'number'],
      ['Lag', row => h('b', {}, count(row.messages)), 'number'],
    ], empty('No queues')),
  ];
}

/** @param {ViewContext} context */
export async function topics(context) {
  const { signal, query } = context;
  if (query.group && query.topic) return queuesOfGroup(context);
  const readers = sliceOf(context, (await allGroups(signal, query.group)).filter(({ group, topic }) => topic !== DEAD_LETTERS + group));
  const lag = [
    heading(query.group ? `Lag of ${query.group}` : 'Topics and lag', 'Lag is what a consumer group has not acknowledged. The longest comes first.'),
    groupTable(readers.rows),
    readers.pager,
  ];
  if (query.group) return lag;
  const { rows, pager } = await pageOf(context, 'ListTopics', {}, page => page.topics);
  return [
    ...lag,
    h('h2', {}, 'Topics'),
    table(rows, [
      ['Topic', row => [topicLink(row.name), trait(row.temporary, 'temporary'), row.owner && owner(row.owner)]],
      ['Messages', row => count(row.messages), 'number'],
      ['Retained', row => count(Number(row.messages) - Number(row.first_offset)), 'number'],
      ['In undecided transactions', row => Number(row.pending) === 0 ? '0'
        : h('a', { href: address('transactions', { topic: row.name }) }, count(row.pending)), 'number'],
      ['Delayed or held', row => count(row.held), 'number'],
      ['Queues', row => String(row.queues), 'number'],
    ], empty('No topics', 'A topic appears at its first use.')),
    pager,
  ];
}
