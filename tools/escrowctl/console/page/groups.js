// What a consumer group's progress means.

import { list } from './api.js';

/** @import { Group } from './protocol' */

/** With a group's name after it, the topic of its dead letters. */
export const DEAD_LETTERS = '%DLQ%';

/** @param {Group} progress */
export const isDeadLetters = ({ group, topic, lag }) => topic === DEAD_LETTERS + group && Number(lag) > 0;

/**
 * Each group's place at the last look, and whether that had moved: a consumer that is between two
 * pulls shows in no other way.
 * @type {Map<string, {offset: string, moved: boolean}>}
 */
let places = new Map();

/** @param {Group} progress */
const placeKey = ({ group, topic }) => `${group} ${topic}`;

/**
 * Whether messages wait and nobody is at work on them.
 * @param {Group} progress
 */
export function isUnread(progress) {
  const working = Number(progress.leased) > 0 || progress.waiting_pulls > 0 || places.get(placeKey(progress))?.moved;
  return Number(progress.lag) > 0 && (progress.settings.paused || !working);
}

/**
 * The longest lag comes first.
 * @param {AbortSignal} signal
 */
export async function allGroups(signal) {
  const { rows } = await list('ListGroups', {}, page => page.groups, { signal, limit: Infinity });
  places = new Map(rows.map(row => {
    const before = places.get(placeKey(row))?.offset ?? row.next_offset;
    return [placeKey(row), { offset: row.next_offset, moved: before !== row.next_offset }];
  }));
  return rows.sort((a, b) => Number(b.lag) - Number(a.lag));
}
