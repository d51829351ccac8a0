// The undecided transactions, a page at a time.

import { settleMatches } from '../actions/matches.js';
import { pages } from '../client/api.js';
import { WAIT_REASONS, count, plural } from '../format.js';
import { buttons } from '../ui/dialog.js';
import { h } from '../ui/dom.js';
import { fieldsOf, queryForm } from '../ui/forms.js';
import { pageOf } from '../ui/paging.js';
import { ago, badge, empty, heading, quoted, table, transactionLink } from '../ui/widgets.js';

/** @import { Query, ViewContext } from '../ui/widgets.js' */

const STATES = [['', 'Any'], ['pending', 'Pending'], ['parked', 'Parked']];
const AGES = [['', 'Any'], ['60000', '1 minute'], ['600000', '10 minutes'], ['3600000', '1 hour'], ['86400000', '1 day']];

/** @param {Query} query */
export function transactionsTop(query) {
  const { text, choice } = fieldsOf(query);
  return [
    heading('Transactions', 'An undecided transaction is invisible to consumers until it is committed.'),
    h('div.searches', {},
      queryForm('form.find', 'transactions', {}, text('Find a message, decided or not', 'find', 'Business key or id'),
        h('button.primary', { id: 'search' }, 'Find')),
      queryForm('form.filter', 'transactions', {}, text('Producer group', 'group', 'Any'), text('Topic', 'topic', 'Any'),
        choice('State', 'state', STATES), choice('Wait reason', 'reason', [['', 'Any'], ...Object.entries(WAIT_REASONS)]),
        choice('Older than', 'older', AGES), h('button', { id: 'filter' }, 'Filter'))),
  ];
}

/**
 * @param {object} filter
 * @param {AbortSignal} signal
 */
async function countMatches(filter, signal) {
  let matches = 0;
  for await (const page of pages('ListTransactions', { ...filter, count_only: true }, signal)) matches += Number(page.matches);
  return matches;
}

/** @param {ViewContext} context */
export async function undecided(context) {
  const { signal, status, query: { group, topic, state, reason, older } } = context;
  const filter = {
    group, topic, older_than_ms: older,
    state: state && `TRANSACTION_STATE_${state.toUpperCase()}`,
    wait_reason: reason && `WAIT_REASON_${reason.toUpperCase()}`,
  };
  const isFiltered = Object.values(filter).some(Boolean);
  const [{ rows, pager }, matches] = await Promise.all([
    pageOf(context, 'ListTransactions', filter, page => page.transactions), countMatches(filter, signal)]);
  if (rows.length === 0) {
    if (isFiltered) return [empty('No undecided transaction matches', 'Names must match exactly.')];
    return [empty(status.partial_view ? 'This key sees no undecided transaction' : 'Every transaction is decided')];
  }
  return [
    h('div.split', {},
      h('p', {}, h('b', {}, isFiltered ? plural(matches, 'transaction matches', 'transactions match') : plural(matches, 'undecided transaction')),
        h('span.muted', {}, rows.length < matches ? `, oldest first. This page has ${count(rows.length)}.` : ', oldest first.')),
      buttons(settleMatches(filter))),
    table(rows, [
      ['Id', row => transactionLink(row.id)],
      ['State', row => badge(row.state)],
      ['Group', row => row.group],
      ['Topics', row => row.topics.slice(0, 3).join(', ') + (row.topics.length > 3 ? ', …' : '')],
      ['Prepared', row => ago(row.prepared_at_ms)],
      ['Checks', row => count(row.checks), 'number'],
      ['Why', row => quoted(row.why), 'prose'],
    ]),
    pager,
  ];
}
