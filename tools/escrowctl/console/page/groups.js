// What a consumer group's progress means.

import { list } from './api.js';

/** @import { Group } from './protocol' */

/** With a group's name after it, the topic of its dead letters. */
export const DEAD_LETTERS = '%DLQ%';

/** @param {Group} progress */
export const isDeadLetters = ({ group, topic, lag }) => topic === DEAD_LETTERS + group && Number(lag) > 0;

/**
 * Whether messages are ready and nobody is at work on them.
 * @param {Group} progress
 */
export const isUnread = ({ lag, leased, waiting_pulls, settings }) =>
  Number(lag) > 0 && (settings.paused || (Number(leased) === 0 && waiting_pulls === 0));

/**
 * The longest lag comes first.
 * @param {AbortSignal} signal
 */
export async function allGroups(signal) {
  const { rows } = await list('ListGroups', {}, page => page.groups, { signal, limit: Infinity });
  return rows.sort((a, b) => Number(b.lag) - Number(a.lag));
}
