// The undecided transactions, a page at a time, and the search for any transaction.

import { call, list, tolerate } from './api.js';
import { h } from './dom.js';
import { count, plural, words } from './format.js';
import { address, ago, badge, empty, heading, pager, quoted, table, transactionLink } from './widgets.js';

/** @import { Decision, Transaction } from './protocol' */
/** @import { Visit } from './widgets.js' */

const STATES = [['', 'Any'], ['pending', 'Pending'], ['parked', 'Parked']];
const AGES = [['', 'Any'], ['60000', '1 minute'], ['600000', '10 minutes'], ['3600000', '1 hour'], ['86400000', '1 day']];

/** @param {Decision} decision */
export const decidedBy = ({ decider, by, reason }) => [
  `by ${words(decider)} `, quoted(by), reason && ': ', quoted(reason)];

/**
 * @param {string} selector
 * @param {HTMLElement[]} fields
 */
function queryForm(selector, ...fields) {
  const form = /** @type {HTMLFormElement} */ (h(selector, {}, fields));
  form.onsubmit = event => {
    event.preventDefault();
    const entries = [...new FormData(form)].map(([name, value]) => [name, String(value).trim()]);
    location.hash = address('transactions', Object.fromEntries(entries));
  };
  return form;
}

/** @param {Record<string, string>} query */
function searchForms(query) {
  /** @type {(label: string, name: string, placeholder: string) => HTMLElement} */
  const text = (label, name, placeholder) => h('label', {}, label,
    h('input', { id: name, name, placeholder, value: query[name] ?? '', autocomplete: 'off', spellcheck: 'false' }));
  /** @type {(label: string, name: string, options: string[][]) => HTMLElement} */
  const choice = (label, name, options) => h('label', {}, label, h('select', { id: name, name },
    options.map(([value, title]) => h('option', { value, selected: value === query[name] }, title))));
  return h('div.searches', {},
    queryForm('form.find', text('Find, decided or not', 'find', 'Id, message id or business key'),
      h('button.primary', { id: 'search' }, 'Find')),
    queryForm('form.filter', text('Producer group', 'group', 'Any'), text('Topic', 'topic', 'Any'),
      choice('State', 'state', STATES), choice('Older than', 'older', AGES), h('button', { id: 'filter' }, 'Filter')));
}

/**
 * @param {Transaction[]} rows
 * @param {HTMLElement} ifEmpty
 */
const transactionTable = (rows, ifEmpty) => table(rows, [
  ['Id', row => transactionLink(row.id)],
  ['State', row => badge(row.state)],
  ['Group', row => row.group],
  ['Topics', row => row.topics.slice(0, 3).join(', ') + (row.topics.length > 3 ? ', …' : '')],
  ['Prepared', row => ago(row.prepared_at_ms)],
  ['Checks', row => count(row.checks), 'number'],
  ['Why', row => row.decision ? decidedBy(row.decision) : row.why, 'prose'],
], ifEmpty);

/**
 * The text may be an id or a key, so it is tried as both.
 * @param {Visit} visit
 */
async function search(visit) {
  const { signal, query: { find, from } } = visit;
  const [byId, byKey] = await Promise.all([
    from ? undefined
      : call('GetTransaction', { id: find }, signal).catch(tolerate('INVALID_ARGUMENT', 'TRANSACTION_NOT_FOUND')),
    list('FindTransactions', { key: find }, page => page.transactions, { signal, from }),
  ]);
  const rows = byKey.rows.filter(row => row.id !== byId?.transaction.id);
  if (byId) rows.unshift(byId.transaction);
  return [
    h('p.muted', {}, 'With the id or key ', h('code', {}, find), ', newest first.'),
    transactionTable(rows, empty('Nothing has this id or key',
      'It must match exactly. Decided transactions are kept as far back as retention reaches.')),
    pager(visit, byKey.next),
  ];
}

/** @param {Visit} visit */
async function undecided(visit) {
  const { signal, status, query: { group, topic, state, older, from } } = visit;
  const filter = { group, topic, older_than_ms: older, state: state && `TRANSACTION_STATE_${state.toUpperCase()}` };
  const { rows, next } = await list('ListTransactions', filter, page => page.transactions, { signal, from });
  return [
    h('p.muted', {}, `${count(rows.length)} of ${plural(status.undecided, 'undecided transaction')}, oldest first.`),
    transactionTable(rows, Number(status.undecided) === 0
      ? empty('Every transaction is decided') : empty('No undecided transaction matches', 'Names must match exactly.')),
    pager(visit, next),
  ];
}

/**
 * What stands above the list: at once, and also when the broker refuses what was typed.
 * @param {Record<string, string>} query
 */
export const transactionsTop = query => [
  heading('Transactions', 'An undecided transaction is invisible to consumers until it is committed.'),
  searchForms(query),
];

/** @param {Visit} visit */
export const transactions = visit => visit.query.find ? search(visit) : undecided(visit);
