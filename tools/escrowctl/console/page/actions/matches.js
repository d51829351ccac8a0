// Checking, committing or rolling back all the transactions that a filter matches.

import { Failure, LARGEST_PAGE, call, pages } from '../client/api.js';
import { WAIT_REASONS, count, duration, plural, words } from '../format.js';
import { h } from '../ui/dom.js';
import { NAMED, filterFact, firstOf, inBatches } from './batches.js';
import { SAFE_WAY, fateOfMessages, guardWarning } from './transaction.js';

/** @import { Action, Question, Watcher } from '../ui/dialog.js' */
/** @import { Reply } from '../protocol' */
/** @typedef {{label: string, done: string, outcome?: string}} Verb Without an outcome, a check. */
/** @typedef {{group?: string, topic?: string, state?: string, wait_reason?: string, older_than_ms?: string}} Filter */

/** @type {Verb[]} */
const VERBS = [
  { label: 'Check', done: 'due for a check' },
  { label: 'Commit', done: 'committed', outcome: 'OUTCOME_COMMIT' },
  { label: 'Roll back', done: 'rolled back', outcome: 'OUTCOME_ROLLBACK' },
];

/** @param {string} reason */
const waitingFor = reason => WAIT_REASONS[reason.replace('WAIT_REASON_', '').toLowerCase()];

/** @param {Filter} filter */
const describe = ({ group, topic, state, wait_reason, older_than_ms }) => filterFact([
  ['producer group', group],
  ['topic', topic],
  ['state', state && words(state)],
  ['wait reason', wait_reason && waitingFor(wait_reason)],
  ['older than', older_than_ms && duration(Number(older_than_ms))],
], 'every undecided transaction');

/**
 * Leaves out those that begin meanwhile, so that it ends on a busy broker.
 * @param {Filter} filter
 * @param {Verb} verb
 * @param {Watcher} watcher
 */
async function choose(filter, verb, { signal, report }) {
  const chosen = { ids: /** @type {string[]} */ ([]), kinds: /** @type {Map<string, number>} */ (new Map()), leftAlone: 0, paused: 0 };
  let began = Infinity;
  for await (const page of pages('ListTransactions', { ...filter, page_size: LARGEST_PAGE }, signal)) {
    for (const { id, group, branch, wait_reason, prepared_at_ms, checks_paused } of page.transactions) {
      if (Number(prepared_at_ms) > began) return chosen;
      if (branch || (wait_reason === 'WAIT_REASON_OPEN' && verb.outcome !== 'OUTCOME_ROLLBACK')) {
        ++chosen.leftAlone;
        continue;
      }
      chosen.ids.push(id);
      if (checks_paused) ++chosen.paused;
      const kind = `of ${group}, ${waitingFor(wait_reason)}`;
      chosen.kinds.set(kind, (chosen.kinds.get(kind) ?? 0) + 1);
    }
    began = Math.min(began, Number(page.listed_at_ms));
    report(`Counting… ${count(chosen.ids.length)}`);
  }
  return chosen;
}

/**
 * @param {string[]} ids
 * @param {Verb} verb
 */
function settle(ids, { done, outcome }) {
  const tally = { done: 0, already: 0, paused: 0, unasked: 0, refusals: /** @type {string[]} */ ([]) };
  const note = (/** @type {Reply} */ { error, force_decision, check_now }) => {
    if (force_decision?.repeated || (!outcome && error?.code === 'CONFLICT')) ++tally.already;
    else if (error) tally.refusals.push(`Refused: ${error.message}.`);
    else ++tally.done;
    if (check_now?.paused) ++tally.paused;
    else if (check_now?.checkers === 0) ++tally.unasked;
  };
  const summary = () => [
    `${plural(tally.done, 'transaction')} ${done}.`,
    tally.already > 0 && `Decided already: ${count(tally.already)}.`,
    tally.paused > 0 && `Waiting until check-backs are resumed: ${count(tally.paused)}.`,
    tally.unasked > 0 && `Waiting until a producer connects: ${count(tally.unasked)}.`,
    ...firstOf(tally.refusals),
  ].filter(Boolean).join(' ');
  const run = inBatches(ids, async (batch, reason) => {
    const commands = batch.map(id => outcome ? { force_decision: { id, outcome, reason } } : { check_now: { id, reason } });
    const { replies } = await call('Settle', { commands });
    const busy = replies.find(reply => reply.error?.code === 'RETRY_LATER')?.error;
    if (busy) throw new Failure(busy.code, busy.message);
    replies.forEach(note);
  }, summary);
  return async (/** @type {string} */ reason, /** @type {Watcher} */ watcher) => {
    const said = await run(reason, watcher);
    // This stays in the dialog until it has been read.
    if (tally.refusals.length > 0) throw new Failure('REFUSED', said);
    return said;
  };
}

/**
 * @param {Filter} filter
 * @param {Verb} verb
 * @param {Watcher} watcher
 * @returns {Promise<Question>}
 */
async function ask(filter, verb, watcher) {
  const { ids, kinds, leftAlone, paused } = await choose(filter, verb, watcher);
  if (ids.length === 0) {
    throw new Failure('NONE', leftAlone > 0 ? 'Only XA branches and open transactions match. Settle those one at a time.' : 'Nothing matches any more.');
  }
  const commit = verb.outcome === 'OUTCOME_COMMIT';
  const checking = paused > 0 ? `Check-backs are paused for ${count(paused)} of them, which wait until they are resumed.` : SAFE_WAY;
  return {
    label: `${verb.label} ${count(ids.length)}`,
    question: `${verb.label} ${plural(ids.length, 'transaction')}?`,
    subject: [
      describe(filter),
      ['Transactions', h('ul.named', {}, [...kinds].slice(0, NAMED).map(([kind, total]) => h('li', {}, `${count(total)} ${kind}`)),
        kinds.size > NAMED && h('li.muted', {}, `And ${plural(kinds.size - NAMED, 'more kind')}.`))],
      ['Left alone, as open or XA', leftAlone > 0 && count(leftAlone)],
    ],
    effect: `${verb.outcome ? `Their messages ${fateOfMessages(commit)}. The first decision is final.` : checking
    } Any that come to match from now on are left alone.`,
    warning: verb.outcome ? guardWarning(commit) : undefined,
    run: settle(ids, verb),
  };
}

/**
 * @param {Filter} filter As `ListTransactions` takes it.
 * @returns {Action[]}
 */
export const settleMatches = filter => VERBS.map(verb => ({
  label: `${verb.label} all`,
  target: JSON.stringify(filter),
  preferred: !verb.outcome,
  count: watcher => ask(filter, verb, watcher),
}));
