// What a consumer group's progress means.

import { LARGEST_PAGE, pages } from './api.js';

/** @import { Group } from '../protocol' */

/** With a group's name after it, the topic of its dead letters. */
export const DEAD_LETTERS = '%DLQ%';

/** @param {Group} progress */
export const isDeadLetters = ({ group, topic, lag }) => topic === DEAD_LETTERS + group && Number(lag) > 0;

/**
 * Each group's place at the last look. A consumer that is between two pulls shows only in that it moves.
 * @type {Map<string, string>}
 */
let places = new Map();

/** @param {Group} progress */
const placeKey = ({ group, topic }) => `${group} ${topic}`;

/**
 * The longest lag comes first.
 * @param {AbortSignal} signal
 * @param {string} [group] Only this one, which must exist.
 */
export async function allGroups(signal, group) {
  /** @type {Group[]} */
  const rows = [];
  for await (const page of pages('ListGroups', { group, page_size: LARGEST_PAGE }, signal)) rows.push(...page.groups);
  for (const row of rows) {
    const hasMoved = (places.get(placeKey(row)) ?? row.next_offset) !== row.next_offset;
    if (hasMoved && row.activity.name === 'idle') row.activity = { name: 'consuming', label: 'consuming' };
  }
  places = new Map(rows.map(row => [placeKey(row), row.next_offset]));
  return rows.sort((a, b) => Number(b.lag) - Number(a.lag));
}
