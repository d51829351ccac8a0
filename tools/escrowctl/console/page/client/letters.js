// Reading a group's dead letters, all or those that a filter matches.

import { call } from './api.js';
import { DEAD_LETTERS } from './groups.js';

/** @import { Damaged, Delivery } from '../protocol' */
/** @typedef {{group: string, key?: string, topic?: string}} LetterFilter */

const LETTERS_PER_PAGE = 20;
const SKIMMED_AT_ONCE = 1024;
// In Base64. A page of large letters ends here.
const SHOWN_BODIES = 2 << 20;

/** @param {LetterFilter} filter */
const requestFor = ({ group }) => ({ topic: DEAD_LETTERS + group, owed_to: group });

/**
 * @param {LetterFilter} filter
 * @param {Delivery} letter
 */
function matches({ key, topic }, { stored, dead_letter_of }) {
  const { keys, origin } = stored.message;
  return (!topic || dead_letter_of?.topic === topic) &&
    (!key || [...keys, origin?.message_id, stored.transaction_id, `${stored.transaction_id}.${stored.part}`].includes(key));
}

/**
 * The matching letters that are dead now, with only the starts of their bodies. Those that die
 * meanwhile are left out, or it would never end.
 * @param {LetterFilter} filter
 * @param {AbortSignal} signal
 */
export async function* skimLetters(filter, signal) {
  for (let offset = 0, end = Infinity; offset < end;) {
    const page = await call('Skim', { ...requestFor(filter), max_messages: SKIMMED_AT_ONCE, start: { offset } }, signal);
    end = Math.min(end, Number(page.end_offset));
    offset = Number(page.next_offset);
    const isOld = (/** @type {Delivery | Damaged} */ letter) => Number(letter.offset) < end;
    yield { letters: page.deliveries.filter(letter => isOld(letter) && matches(filter, letter)), damaged: page.damaged.filter(isOld) };
  }
}

/**
 * The first letters from `offset` on. There are none only if none follows.
 * @param {'Read' | 'Skim'} how
 * @param {object} request
 * @param {string} offset
 * @param {AbortSignal} signal
 */
async function firstLetters(how, request, offset, signal) {
  for (;;) {
    const page = await call(how, { ...request, start: { offset } }, signal);
    const found = page.deliveries.length + page.damaged.length;
    if (found > 0 || page.next_offset === page.end_offset) return { ...page, found };
    offset = page.next_offset;
  }
}

/**
 * @param {LetterFilter} filter
 * @param {string} from
 * @param {AbortSignal} signal
 */
export async function pageOfLetters(filter, from, signal) {
  const request = { ...requestFor(filter), max_messages: LETTERS_PER_PAGE, with_deaths: true };
  const { deliveries, damaged, next_offset, end_offset } = await firstLetters('Read', request, from || '0', signal);
  const hasMore = next_offset !== end_offset &&
    (await firstLetters('Skim', { ...requestFor(filter), max_messages: 1 }, next_offset, signal)).found > 0;
  return { deliveries, damaged, next: hasMore ? next_offset : '' };
}

/**
 * The same for a key or a topic, which takes a look at every letter.
 * @param {LetterFilter} filter
 * @param {string} from
 * @param {AbortSignal} signal
 */
export async function pageOfMatches(filter, from, signal) {
  /** @type {string[]} */
  const offsets = [];
  for await (const { letters } of skimLetters(filter, signal)) offsets.push(...letters.map(letter => letter.offset));
  /** @type {Delivery[]} */
  const deliveries = [];
  let size = 0;
  for (const offset of offsets.filter(each => Number(each) >= Number(from))) {
    if (deliveries.length === LETTERS_PER_PAGE || size > SHOWN_BODIES) return { deliveries, next: offset, total: offsets.length };
    const page = await call('Read', { ...requestFor(filter), max_messages: 1, with_deaths: true, start: { offset } }, signal);
    // It may have been settled since.
    if (page.deliveries[0]?.offset !== offset) continue;
    deliveries.push(page.deliveries[0]);
    size += page.deliveries[0].stored.message.body.length;
  }
  return { deliveries, next: '', total: offsets.length };
}
