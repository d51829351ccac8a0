// A topic's messages, from an offset or a time. Reading them changes nothing.

import { Failure, call } from '../client/api.js';
import { now } from '../client/status.js';
import { parseTime, time } from '../format.js';
import { h } from '../ui/dom.js';
import { fieldsOf, queryForm } from '../ui/forms.js';
import { asDelivered, damageCard, messageCard } from '../ui/message.js';
import { MESSAGES_PER_PAGE, Moved, pageLinks, readBefore } from '../ui/paging.js';
import { address, empty, heading } from '../ui/widgets.js';

/** @import { Query, ViewContext } from '../ui/widgets.js' */

/** @param {Query} query */
export const messagesTop = query => [
  heading(`Messages of ${query.topic}`, 'In the order of their release. Looking at them changes nothing.'),
  h('div.searches', {}, queryForm('form.find', 'messages', { topic: query.topic },
    fieldsOf(query).text('Start at', 'at', 'An offset, a time such as 2030-01-31 09:00 (UTC), or an age such as 15m'),
    h('button.primary', { id: 'go' }, 'Go'))),
];

/**
 * @param {string} text
 * @param {string} topic
 */
function startOf(text, topic) {
  if (/^\d{1,19}$/.test(text)) return { offset: text };
  const released_at_ms = parseTime(text, now());
  if (Number.isNaN(released_at_ms)) {
    throw new Failure('MALFORMED', `“${text}” is neither an offset, a time such as 2030-01-31 09:00, nor an age such as 15m.`);
  }
  // An age would creep on with every refresh.
  if (!text.includes('-')) throw new Moved(address('messages', { topic, at: time(released_at_ms) }));
  return { released_at_ms };
}

/** @param {ViewContext} context */
export async function messages({ signal, query: { topic, at, before } }) {
  const read = async (/** @type {object} */ start, /** @type {number} */ max_messages) => {
    const page = await call('Read', { topic, start, max_messages }, signal);
    return { ...page, next: Number(page.next_offset) };
  };
  // The newest page stays as it is while more messages arrive.
  if (!at && !before) throw new Moved(address('messages', { topic, before: (await read({ end: true }, 1)).end_offset }));

  const [page, oldest] = await Promise.all([
    at ? read(startOf(at, topic), MESSAGES_PER_PAGE) : readBefore(Number(before), (offset, most) => read({ offset }, most)),
    call('Skim', { topic, max_messages: 1 }, signal),
  ]);
  const offsetsIn = (/** @type {typeof oldest} */ { deliveries, damaged }) => [...deliveries, ...damaged].map(each => Number(each.offset));
  const end = Number(page.end_offset);
  const first = Math.min(...offsetsIn(page), page.next);
  const retainedFrom = Math.min(...offsetsIn(oldest), end);
  const pager = () => pageLinks([
    ['Oldest', first > retainedFrom && address('messages', { topic, at: String(retainedFrom) })],
    ['Previous page', first > retainedFrom && address('messages', { topic, before: String(first) })],
    ['Next page', page.next < end && address('messages', { topic, at: String(page.next) })],
    ['Newest', page.next < end && address('messages', { topic, before: String(end) })],
  ]);
  if (retainedFrom === end) return [empty(end === 0 ? 'No messages yet' : 'Its messages are no longer retained')];
  const cards = [
    ...page.damaged.map(each => ({ offset: each.offset, card: damageCard(each) })),
    ...page.deliveries.map(each => ({ offset: each.offset,
      card: messageCard(asDelivered(each), [['Offset', h('b', {}, each.offset)], ['Released', time(each.released_at_ms)]]) })),
  ].sort((a, b) => Number(a.offset) - Number(b.offset)).map(each => each.card);
  return [
    h('div.split', {}, h('p.muted', {}, `The broker has offsets ${retainedFrom} to ${end - 1}.`), pager()),
    ...cards,
    cards.length === 0 && empty('No message has been released from there on'),
    cards.length > 2 && pager(),
  ];
}
