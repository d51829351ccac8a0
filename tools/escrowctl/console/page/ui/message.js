// A message, with what its sender said of it.

import { now } from '../client/status.js';
import { idOf, time } from '../format.js';
import { body } from './body.js';
import { h } from './dom.js';
import { facts, notice, traceLink, when } from './widgets.js';

/** @import { Content } from './dom.js' */
/** @import { Damaged, Delivery, Message, StoredMessage } from '../protocol' */

/** @param {string[]} values */
const chips = values => values.length > 0 && values.map(value => h('code.chip', {}, value));

/**
 * @param {Message} message
 * @returns {[string, Content][]}
 */
export const attributes = message => [
  ['Tag', message.tag],
  ['Keys', chips(message.keys)],
  ['Ordering key', message.ordering_key],
  ['Not before', Number(message.deliver_at_ms) > 0 && time(message.deliver_at_ms)],
  [Number(message.expires_at_ms) > now() ? 'Expires' : 'Expired', Number(message.expires_at_ms) > 0 && when(message.expires_at_ms)],
  ['Released by', message.on_rollback && 'a rollback'],
  ['Event', message.event && chips([message.event.type, message.event.source, message.event.id])],
  ['Encoding', message.origin?.compressed && 'compressed'],
  ['Properties', chips(Object.entries(message.properties).map(pair => pair.join(' = ')).sort())],
];

/**
 * @param {StoredMessage} stored
 * @param {[string, Content][]} more Facts of its surroundings.
 * @param {{above?: Content, below?: Content}} [around] The body.
 */
export const messageCard = (stored, more, { above, below } = {}) =>
  h('article.card.message', { 'data-key': idOf(stored), tabindex: '-1' },
    facts([['Message id', traceLink(idOf(stored))], ...more, ...attributes(stored.message)]),
    above, body(idOf(stored), stored.message.body), below);

/**
 * As it is on its topic. A dead letter does not expire, whatever its sender said.
 * @param {Delivery} delivery
 * @returns {StoredMessage}
 */
export const asDelivered = ({ stored, expires_at_ms }) => ({ ...stored, message: { ...stored.message, expires_at_ms } });

/**
 * @param {Damaged} damaged
 * @param {Content} [actions]
 */
export const damageCard = ({ offset, detail }, actions) => h('article', { 'data-key': offset, tabindex: '-1' },
  notice('bad', `Message ${offset} cannot be read from disk`, h('p', {}, detail), actions));
