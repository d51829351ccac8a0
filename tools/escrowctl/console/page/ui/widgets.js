// What the views are made of.

import { age, now } from '../client/status.js';
import { duration, time, withPart, words } from '../format.js';
import { byId, h } from './dom.js';

/** @import { Content } from './dom.js' */
/** @import { Decision, Status } from '../protocol' */
/** @typedef {Record<string, string>} Query */

/**
 * What a view is given: the part of the address after "#/", and a signal for when it is left.
 * @typedef {{name: string, query: Query, status: Status, signal: AbortSignal}} ViewContext
 */

const TOAST_MS = 8000;

/** @type {Record<string, string>} */
const STATE_TONES = {
  pending: 'info', parked: 'bad', committed: 'good', active: 'info', prepared: 'warn',
  'heuristic commit': 'bad', 'heuristic rollback': 'bad',
  waiting: 'warn', 'in flight': 'info', retrying: 'warn', acknowledged: 'good', 'dead letter': 'bad',
};

/**
 * @param {string} view
 * @param {Record<string, string | undefined>} [query] Empty values are left out.
 */
export function address(view, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => value ? [[name, value]] : []);
  return given.length > 0 ? `#/${view}?${new URLSearchParams(given)}` : `#/${view}`;
}

/** @param {string} id */
export const transactionLink = id => h('a.id', { href: address('transaction', { id }) }, id);

/**
 * Leads to the whole life of a message.
 * @param {string} id
 */
export const traceLink = id => h('a.id', { href: address('transactions', { find: withPart(id) }) }, id);

/**
 * @param {string} topic
 * @param {string} offset
 */
export const offsetLink = (topic, offset) => h('a', { href: address('messages', { topic, at: offset }) }, `offset ${offset}`);

/**
 * Somebody else's words, kept apart so that their direction cannot reorder ours.
 * @param {string} text
 */
export const quoted = text => h('bdi', {}, text);

/** @param {Decision} decision */
export const decidedBy = ({ decider, by, reason }) => [`by ${words(decider)} `, quoted(by), reason && ': ', quoted(reason)];

/** @param {string} state */
export const badge = state => h(`span.badge.${STATE_TONES[words(state)] ?? 'plain'}`, {}, words(state));

/** @param {string} unixMs */
export const ago = unixMs =>
  Number(unixMs) === 0 ? '–' : h('time', { title: time(unixMs) }, `${age(unixMs)} ago`);

/**
 * For a time that may lie ahead.
 * @param {string} unixMs
 */
export const when = unixMs =>
  Number(unixMs) > now() ? h('time', { title: time(unixMs) }, `in ${duration(Number(unixMs) - now())}`) : ago(unixMs);

/**
 * @param {string} title
 * @param {Content} about
 */
export const heading = (title, about) => h('div.heading', {}, h('h1', {}, title), h('p', {}, about));

/**
 * @param {string} title
 * @param {Content} [about]
 */
export const empty = (title, about) => h('div.card.empty', {}, h('b', {}, title), about && h('p', {}, about));

/**
 * @param {string} tone
 * @param {Content} title
 * @param {Content[]} rest
 */
export const notice = (tone, title, ...rest) => h(`div.notice.${tone}`, {}, h('b', {}, title), ...rest);

/** @param {string} text */
export function toast(text) {
  const shown = h('p', {}, text);
  byId('toast').replaceChildren(shown);
  setTimeout(() => shown.remove(), TOAST_MS);
}

/** @param {[string, Content][]} pairs Those without a value are left out. */
export const facts = pairs => h('dl.facts', {}, pairs.filter(([, value]) => value).map(
  ([name, value]) => h('div', {}, h('dt', {}, name), h('dd', {}, value))));

/**
 * The start of the first column must say which item a row is about.
 * @template Row
 * @param {Row[]} rows
 * @param {[title: string, cell: (row: Row) => Content, kind?: 'number' | 'prose'][]} columns
 * @param {HTMLElement} [ifEmpty]
 */
export function table(rows, columns, ifEmpty) {
  if (rows.length === 0) return ifEmpty;
  return h('div.card.rows', {}, h('table', {},
    h('thead', {}, h('tr', {}, columns.map(
      ([title, , kind]) => h('th', { scope: 'col', class: kind ?? false }, title)))),
    h('tbody', {}, rows.map(row => {
      const cells = columns.map(([title, cell, kind]) => h('td', { 'data-title': title, class: kind ?? false }, cell(row)));
      return h('tr', { 'data-key': cells[0].firstChild?.textContent ?? '', tabindex: '-1' }, cells);
    }))));
}
