// The views that are one table: conflicts, XA branches and the audit trail.

import { branchActions, dismiss, resend } from '../actions/transaction.js';
import { now } from '../client/status.js';
import { count, time, words } from '../format.js';
import { buttons } from '../ui/dialog.js';
import { h } from '../ui/dom.js';
import { pageOf } from '../ui/paging.js';
import { address, ago, badge, decidedBy, empty, heading, quoted, table, transactionLink } from '../ui/widgets.js';

/** @import { AuditEntry, Branch, Conflict } from '../protocol' */
/** @import { ViewContext } from '../ui/widgets.js' */

const DAY_MS = 86_400_000;

/**
 * Tells a list that a finding has narrowed from the whole one.
 * @param {string} view
 * @param {string} which
 */
const narrowed = (view, which) => h('p', {}, `Only ${which}. `, h('a', { href: address(view) }, 'Show all'));

/** @param {Conflict} conflict */
function remedy({ attempt, transaction, resent_as, dismissal }) {
  if (resent_as) return ['resent as ', transactionLink(resent_as)];
  if (dismissal) return ['dismissed by ', quoted(dismissal.by), dismissal.detail && ': ', quoted(dismissal.detail)];
  if (attempt.kind === 'REFUSED') return [h('p', {}, 'None is needed: an operator came too late.'), buttons([dismiss(transaction)])];
  if (transaction.state === 'TRANSACTION_STATE_COMMITTED') {
    return [h('p', {}, 'Consumers have it. If the work did not happen, compensate downstream.'), buttons([dismiss(transaction)])];
  }
  return buttons([...transaction.messages > 0 ? [resend(transaction)] : [], dismiss(transaction)]);
}

/** As the overview counts them: each transaction once. */
function openConflicts() {
  const seen = new Set();
  return (/** @type {Conflict} */ { attempt, resent_as, dismissal }) => !resent_as && !dismissal &&
    now() - Number(attempt.at_ms) < DAY_MS && !seen.has(attempt.transaction_id) && seen.add(attempt.transaction_id);
}

/** @param {ViewContext} context */
export async function conflicts(context) {
  const isShown = context.query.open ? openConflicts() : () => true;
  const { rows, pager } = await pageOf(context, 'ListConflicts', {}, page => page.conflicts.filter(isShown));
  return [
    heading('Conflicts', 'The first decision stands. Here a producer or its manager then asked for the opposite, so compare with its database.'),
    context.query.open && narrowed('conflicts', 'those of the last 24 hours that are neither resent nor dismissed'),
    table(rows, [
      ['Transaction', row => transactionLink(row.attempt.transaction_id)],
      ['Group', row => row.transaction.group],
      ['Stands', ({ transaction: { state, decision } }) =>
        decision ? [badge(state), ' ', decidedBy(decision)] : 'no longer retained', 'prose'],
      ['Refused', ({ attempt, transaction: { decision } }) => [
        decision && h('b', {}, decision.outcome === 'OUTCOME_COMMIT' ? 'rollback ' : 'commit '),
        `by ${words(attempt.decider)} `, quoted(attempt.by)], 'prose'],
      ['When', row => ago(row.attempt.at_ms)],
      ['Remedy', remedy, 'prose'],
    ], empty(context.query.open ? 'No conflict is open' : 'No conflicts')),
    pager,
  ];
}

/**
 * Many managers make the global id of text, and show it so in their own logs.
 * @param {Branch} branch
 */
const globalIdText = ({ xid }) => atob(xid.global_id).match(/^[ -~]+$/)?.[0];

/**
 * As the overview's findings tell them apart.
 * @param {Branch} branch
 */
function kindOf({ state, contested }) {
  if (state.includes('HEURISTIC')) return contested ? 'contested' : 'heuristic';
  return words(state);
}

/** @param {ViewContext} context */
export async function branches(context) {
  const { group, kind } = context.query;
  const { rows, pager } = await pageOf(context, 'ListBranches', {},
    page => page.branches.filter(branch => !kind || (branch.group === group && kindOf(branch) === kind)));
  return [
    heading('XA branches', 'A prepared branch waits for its transaction manager, without limit.'),
    kind && narrowed('branches', `the ${kind} ones of ${group}`),
    table(rows, [
      ['Branch', row => [transactionLink(row.transaction_id), h('p', {}, globalIdText(row)),
        h('p.muted', {}, h('code', {}, row.name))]],
      ['State', row => [badge(row.state), row.contested && [' ', h('span.badge.bad', {}, 'contested')]]],
      ['Group', row => row.group],
      ['Started', row => ago(row.started_at_ms)],
      ['Why', row => row.why, 'prose'],
      ['Actions', row => buttons(branchActions(row))],
    ], empty(kind ? 'No such branch is left' : 'No XA branches', 'A branch is listed until its manager has finished with it.')),
    pager,
  ];
}

/** @param {AuditEntry} entry */
const targets = entry => [
  entry.targets.map(target => h('div', {}, entry.action.startsWith('txn ') ? transactionLink(target) : h('code', {}, target))),
  Number(entry.count) > Math.max(entry.targets.length, 1) && h('span.muted', {}, `${count(entry.count)} in all`),
];

/** @param {ViewContext} context */
export async function audit(context) {
  const { rows, pager } = await pageOf(context, 'ListAudit', {}, page => page.entries);
  return [
    heading('Audit trail', 'What operators have changed, here or elsewhere, newest first.'),
    table(rows, [
      ['When', row => h('time', {}, time(row.at_ms))],
      ['Who', row => [quoted(row.by), row.access_key && h('p.muted', {}, `key ${row.access_key}`)]],
      ['Action', row => [h('b', {}, row.action), row.detail && h('p.muted', {}, row.detail)]],
      ['On', targets],
      ['Reason', row => row.reason, 'prose'],
    ], empty('No operator has changed anything')),
    pager,
  ];
}
