// The views that are one table: conflicts, XA branches and the audit trail.

import { branchActions, buttons, resend } from './actions.js';
import { list } from './api.js';
import { h } from './dom.js';
import { count, time, words } from './format.js';
import { decidedBy } from './transactions.js';
import { ago, badge, empty, heading, pager, quoted, table, transactionLink } from './widgets.js';

/** @import { AuditEntry, Branch, Conflict } from './protocol' */
/** @import { Visit } from './widgets.js' */

/** @param {Conflict} conflict */
function remedy({ transaction, resent_as }) {
  if (resent_as) return ['resent as ', transactionLink(resent_as)];
  if (transaction.state === 'TRANSACTION_STATE_COMMITTED') return 'Consumers have it: compensate downstream.';
  return transaction.messages > 0 && buttons([resend(transaction)]);
}

/** @param {Visit} visit */
export async function conflicts(visit) {
  const { signal, query: { from } } = visit;
  const { rows, next } = await list('ListConflicts', {}, page => page.conflicts, { signal, from });
  return [
    heading('Conflicts', 'The first decision stands. Here somebody then asked for the opposite, so compare with the producer’s database.'),
    table(rows, [
      ['Transaction', row => transactionLink(row.attempt.transaction_id)],
      ['Group', row => row.transaction.group],
      ['Stands', ({ transaction: { state, decision } }) =>
        decision ? [badge(state), ' ', decidedBy(decision)] : 'no longer retained', 'prose'],
      ['Refused', ({ attempt, transaction: { decision } }) => [
        decision && h('b', {}, decision.outcome === 'OUTCOME_COMMIT' ? 'rollback ' : 'commit '),
        `by ${words(attempt.decider)} `, quoted(attempt.by)], 'prose'],
      ['When', row => ago(row.attempt.at_ms)],
      ['Remedy', remedy],
    ], empty('No conflicts', 'Nobody has asked for the opposite of a decision.')),
    pager(visit, next),
  ];
}

/**
 * Many managers make the global id of text, and show it so in their own logs.
 * @param {Branch} branch
 */
const globalIdText = ({ xid }) => atob(xid.global_id).match(/^[ -~]+$/)?.[0];

/** @param {Visit} visit */
export async function branches(visit) {
  const { signal, query: { from } } = visit;
  const { rows, next } = await list('ListBranches', {}, page => page.branches, { signal, from });
  return [
    heading('XA branches', 'A prepared branch waits for its transaction manager, without limit.'),
    table(rows, [
      ['Branch', row => [transactionLink(row.transaction_id), h('p', {}, globalIdText(row)),
        h('p.muted', {}, h('code', {}, row.name))]],
      ['State', row => [badge(row.state), row.contested && [' ', h('span.badge.bad', {}, 'contested')]]],
      ['Group', row => row.group],
      ['Started', row => ago(row.started_at_ms)],
      ['Why', row => row.why, 'prose'],
      ['Actions', row => buttons(branchActions(row))],
    ], empty('No XA branches', 'A branch is listed until its manager has finished with it.')),
    pager(visit, next),
  ];
}

/** @param {AuditEntry} entry */
const targets = entry => [
  entry.targets.map(target => h('div', {}, entry.action.startsWith('txn ') ? transactionLink(target) : h('code', {}, target))),
  Number(entry.count) > Math.max(entry.targets.length, 1) && h('span.muted', {}, `${count(entry.count)} in all`),
];

/** @param {Visit} visit */
export async function audit(visit) {
  const { signal, query: { from } } = visit;
  const { rows, next } = await list('ListAudit', {}, page => page.entries, { signal, from });
  return [
    heading('Audit trail', 'What operators have changed, here or elsewhere, newest first.'),
    table(rows, [
      ['When', row => h('time', {}, time(row.at_ms))],
      ['Who', row => [quoted(row.by), row.access_key && h('p.muted', {}, `key ${row.access_key}`)]],
      ['Action', row => [h('b', {}, row.action), row.detail && h('p.muted', {}, row.detail)]],
      ['On', targets],
      ['Reason', row => row.reason, 'prose'],
    ], empty('No operator has changed anything')),
    pager(visit, next),
  ];
}
