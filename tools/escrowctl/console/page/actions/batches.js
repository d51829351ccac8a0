// Working through a list that has been counted, a batch at a time.

import { Failure } from '../client/api.js';
import { count } from '../format.js';
import { h } from '../ui/dom.js';

/** @import { Content } from '../ui/dom.js' */
/** @import { Watcher } from '../ui/dialog.js' */

/** How many items a dialog names. */
export const NAMED = 20;

// A request may have 64 KiB.
const BATCH = 100;

/**
 * The filter that was counted, which is not the one in the form if that has been edited since.
 * @param {[name: string, value: string | undefined][]} conditions Those without a value are left out.
 * @param {string} everything What it matches without any.
 * @returns {[string, Content]}
 */
export function filterFact(conditions, everything) {
  const chips = conditions.flatMap(([name, value]) => value ? [h('code.chip', {}, `${name}: ${value}`)] : []);
  return ['Filter', chips.length > 0 ? chips : h('b', {}, `None: ${everything}`)];
}

/**
 * Gives the work as a function. After a failure, calling it again goes on with the same items.
 * @template Item
 * @param {Item[]} items
 * @param {(batch: Item[], reason: string) => Promise<void>} settle Must be safe to repeat.
 * @param {() => string} summary Of what has been done so far.
 * @returns {(reason: string, watcher: Watcher) => Promise<string>}
 */
export function inBatches(items, settle, summary) {
  let done = 0;
  return async (reason, { signal, report }) => {
    while (done < items.length && !signal.aborted) {
      const batch = items.slice(done, done + BATCH);
      await settle(batch, reason).catch(thrown => {
        const { code, message } = Failure.from(thrown);
        if (code === 'DENIED') throw thrown;
        throw new Failure(code, `${message.replace(/\.$/, '')}. ${summary()} The outcome is unknown for ${count(batch.length)}` +
          `, and ${count(items.length - done - batch.length)} have not been tried. It is safe to confirm again, which goes on with the same list.`);
      });
      done += batch.length;
      report(`${count(done)} of ${count(items.length)}…`);
    }
    return done < items.length ? `${summary()} Stopped before the other ${count(items.length - done)}.` : summary();
  };
}

/** @param {string[]} problems Each a sentence. */
export const firstOf = problems => problems.length > 3
  ? [...problems.slice(0, 3), `There are ${count(problems.length - 3)} more like these.`] : problems;
