// Redriving and discarding dead letters.

import { Failure, call } from '../client/api.js';
import { skimLetters } from '../client/letters.js';
import { count, idOf, plural } from '../format.js';
import { excerpt } from '../ui/body.js';
import { h } from '../ui/dom.js';
import { quoted } from '../ui/widgets.js';
import { NAMED, filterFact, firstOf, inBatches } from './batches.js';

/** @import { LetterFilter } from '../client/letters.js' */
/** @import { Action, Question } from '../ui/dialog.js' */
/** @import { Damaged, Delivery } from '../protocol' */

/** @param {boolean} discard */
const verbOf = discard => discard ? 'Discard' : 'Redrive';

/** @param {Delivery | Damaged} letter */
function nameLetter(letter) {
  if (!('stored' in letter)) return h('li', {}, `Letter ${letter.offset}, which cannot be read from disk`);
  const { stored, dead_letter_of: origin } = letter;
  return h('li', {},
    `Letter ${letter.offset}: message `, h('code', {}, idOf(stored)),
    origin && `, offset ${origin.offset} of ${origin.topic}`,
    h('p.muted', {}, quoted(excerpt(stored.message.body))));
}

/**
 * @param {string} group
 * @param {string[]} offsets
 * @param {boolean} discard
 */
function settle(group, offsets, discard) {
  let settled = 0;
  /** @type {Map<string, string>} */
  const left = new Map();
  const summary = () => [`${plural(settled, 'dead letter')} ${discard ? 'discarded' : 'redriven'}.`,
    ...firstOf([...left].map(([offset, cause]) => `Letter ${offset} stays dead: ${cause}.`))].join(' ');
  return inBatches(offsets, async (batch, reason) => {
    // One call takes only so many bytes, and puts the rest off.
    while (batch.length > 0) {
      const { count: taken, refusals } = await call('Redrive', { group, offsets: batch, discard, reason });
      settled += taken;
      const putOff = refusals.filter(({ error }) => error.code === 'RETRY_LATER');
      if (putOff.length === batch.length) throw new Failure('RETRY_LATER', putOff[0].error.message);
      for (const { offset, error } of refusals) if (error.code !== 'RETRY_LATER') left.set(offset, error.message);
      batch = putOff.map(refusal => refusal.offset);
    }
  }, summary);
}

/**
 * @param {string} group
 * @param {string[]} offsets
 * @param {(Delivery | Damaged)[]} named The first of them.
 * @param {boolean} discard
 * @returns {Question}
 */
const ask = (group, offsets, named, discard) => ({
  label: verbOf(discard),
  question: `${verbOf(discard)} ${plural(offsets.length, 'dead letter')}?`,
  subject: [
    ['Consumer group', group],
    [offsets.length > 1 ? 'Messages' : 'Message', h('ul.named', {}, named.map(nameLetter),
      offsets.length > named.length && h('li.muted', {}, `And ${count(offsets.length - named.length)} more.`))],
  ],
  effect: discard ? 'The group gives up for good.' : 'Each returns to this group alone, with all its attempts anew.',
  warning: discard ? ['This cannot be undone', 'A discarded message never returns to its group.'] : undefined,
  run: settle(group, offsets, discard),
});

/**
 * @param {string} group
 * @param {Delivery | Damaged} letter
 * @param {boolean} discard
 * @returns {Action}
 */
export const settleLetter = (group, letter, discard) => ({
  ...ask(group, [letter.offset], [letter], discard),
  target: `${group} ${letter.offset}`,
});

/**
 * Of a letter that cannot be read, nobody knows the key. It goes only when all are discarded.
 * @param {LetterFilter} filter
 * @param {boolean} discard
 * @returns {Action}
 */
export const settleAllLetters = (filter, discard) => ({
  label: `${verbOf(discard)} all`,
  target: JSON.stringify(filter),
  async count({ signal, report }) {
    const takesDamaged = discard && !filter.key && !filter.topic;
    /** @type {string[]} */
    const offsets = [];
    /** @type {(Delivery | Damaged)[]} */
    const named = [];
    let unreadable = 0;
    for await (const { letters, damaged } of skimLetters(filter, signal)) {
      const chosen = [...letters, ...takesDamaged ? damaged : []];
      offsets.push(...chosen.map(letter => letter.offset));
      named.push(...chosen.slice(0, NAMED - named.length));
      unreadable += takesDamaged ? 0 : damaged.length;
      report(`Counting… ${count(offsets.length)}`);
    }
    if (offsets.length === 0) throw new Failure('NONE', 'No dead letter that can be read matches any more.');
    const asked = ask(filter.group, offsets, named, discard);
    return {
      ...asked,
      label: `${asked.label} ${count(offsets.length)}`,
      subject: [
        filterFact([['key or id', filter.key], ['topic', filter.topic]], 'every dead letter of the group'),
        ...asked.subject,
        ['Left alone, as unreadable', unreadable > 0 && count(unreadable)],
      ],
      effect: `${asked.effect} Any that die from now on are left alone.`,
    };
  },
});
