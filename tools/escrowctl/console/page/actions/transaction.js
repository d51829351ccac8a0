// What an operator can do to one transaction or XA branch.

import { call } from '../client/api.js';
import { plural } from '../format.js';
import { h } from '../ui/dom.js';

/** @import { Action } from '../ui/dialog.js' */
/** @import { Content } from '../ui/dom.js' */
/** @import { Branch, Responses, Transaction } from '../protocol' */

export const SAFE_WAY = 'This is the safe way: a producer of the group looks in the database, and its answer decides.';

/** @param {boolean} commit */
export const fateOfMessages = commit => `will ${commit ? '' : 'never '}reach consumers, except those meant for a rollback`;

/**
 * @param {boolean} commit
 * @returns {[string, string]}
 */
export const guardWarning = commit => ['Forcing a decision bypasses the guard', `Nobody asks the producer’s database, so look there first. ${
  commit ? 'If the work was rolled back, consumers will hear of something that never happened.'
    : 'If the work was committed, or still commits, consumers will never hear of it.'}`];

/** @param {Responses['CheckNow']} due */
function whatFollows({ paused, checkers }) {
  if (paused) return 'It waits until check-backs are resumed.';
  return checkers > 0 ? 'The timeline will show the answer.' : 'It waits until a producer of its group connects.';
}

/**
 * @param {Transaction} transaction
 * @returns {[string, Content][]}
 */
const describe = ({ id, group, messages, topics }) => [
  ['Transaction', h('code', {}, id)],
  ['Producer group', group],
  ['Holds', `${plural(messages, 'message')}${topics.length > 0 ? ` for ${topics.join(', ')}` : ''}`],
];

/**
 * @param {Transaction} transaction
 * @returns {Action}
 */
export const checkNow = transaction => ({
  label: 'Check now',
  target: transaction.id,
  preferred: !transaction.checks_paused,
  question: transaction.checks_paused ? 'Ask its producers after the pause?' : 'Ask its producers now?',
  subject: describe(transaction),
  effect: transaction.checks_paused
    ? 'Check-backs are paused, so nobody is asked until they are resumed. escrowctl status says how.' : SAFE_WAY,
  run: async reason => `A check is due. ${whatFollows(await call('CheckNow', { id: transaction.id, reason }))}`,
});

/**
 * @param {Transaction} transaction
 * @param {boolean} commit
 * @returns {Action}
 */
export const force = (transaction, commit) => ({
  label: commit ? 'Commit' : 'Roll back',
  target: transaction.id,
  question: commit ? 'Commit this transaction?' : 'Roll this transaction back?',
  subject: describe(transaction),
  effect: `Its messages ${fateOfMessages(commit)}. The first decision is final.`,
  warning: guardWarning(commit),
  async run(reason) {
    const outcome = commit ? 'OUTCOME_COMMIT' : 'OUTCOME_ROLLBACK';
    const { repeated } = await call('ForceDecision', { id: transaction.id, outcome, reason });
    return `${transaction.id} ${repeated ? 'was already' : 'is'} ${commit ? 'committed' : 'rolled back'}.`;
  },
});

/**
 * @param {Transaction} transaction
 * @returns {Action}
 */
export const resend = transaction => ({
  label: 'Resend',
  target: transaction.id,
  question: 'Send its messages after all?',
  subject: describe(transaction),
  effect: 'The rollback stands. The messages go out once, as a plain send with new ids.',
  warning: ['Resending bypasses the guard', 'Do it only if the producer’s database shows that the work was committed.'],
  async run(reason) {
    const { sent, repeated } = await call('Resend', { id: transaction.id, reason });
    return `${repeated ? 'It had been resent' : 'Resent'} as ${sent.id}.`;
  },
});

/**
 * @param {Transaction} transaction
 * @returns {Action}
 */
export const dismiss = transaction => ({
  label: 'Dismiss',
  target: transaction.id,
  question: 'Dismiss this conflict?',
  subject: describe(transaction),
  effect: 'The decision stands, and nothing is sent. The conflict stays on record.',
  warning: ['The overview stops reporting it', 'Do it once the producer’s database and the consumers agree.'],
  run: reason => call('DismissConflict', { id: transaction.id, reason }).then(() => 'The conflict is dismissed.'),
});

/** @type {[string, string]} */
const HEURISTIC = ['This can break atomicity', 'Deciding a prepared branch by hand is a heuristic outcome: ' +
  'the other resources of its global transaction may go the opposite way. Let its manager recover if it can.'];

/**
 * The actions that a branch's state allows.
 * @param {Branch} branch
 * @returns {Action[]}
 */
export function branchActions({ name, group, state, transaction_id }) {
  /** @type {(label: string, action: string, done: string, effect: string, warning: [string, string]) => Action} */
  const make = (label, action, done, effect, warning) => ({
    label, effect, warning,
    target: `${name} ${transaction_id}`,
    question: `${label} this branch?`,
    subject: [['Branch', h('code', {}, name)], ['Transaction', h('code', {}, transaction_id)], ['Producer group', group]],
    run: reason => call('ForceBranch', { name, action, reason }).then(() => `The branch is ${done}.`),
  });
  if (/HEURISTIC|ROLLBACK_ONLY/.test(state)) {
    return [make('Forget', 'FORGET', 'forgotten', 'Its outcome stays as it is.',
      ['Its manager will not hear of the outcome', 'This is for a manager that will not come back.'])];
  }
  const rollBack = make('Roll back', 'ROLLBACK', 'rolled back', `Its messages ${fateOfMessages(false)}.`, HEURISTIC);
  if (state !== 'BRANCH_STATE_PREPARED') return [rollBack];
  return [make('Commit', 'COMMIT', 'committed', `Its messages ${fateOfMessages(true)}.`, HEURISTIC), rollBack];
}
