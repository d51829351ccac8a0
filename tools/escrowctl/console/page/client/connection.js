// Notices that the broker or the console is down or hangs, however long a view takes.

import { Failure, call } from './api.js';
import { sampleStatus } from './status.js';

export const REFRESH_MS = 2000;
const PATIENCE_MS = 3000;

/** @param {number} ms */
export const pause = ms => new Promise(resolve => { setTimeout(resolve, ms); });

/** @param {Promise<unknown>} answer */
const isLate = answer => Promise.race([answer.then(() => false), pause(PATIENCE_MS).then(() => true)]);

/**
 * Says whose fault it is that the status is late, unless that comes meanwhile.
 * @param {Promise<unknown>} status
 */
async function diagnose(status) {
  const probe = new AbortController();
  // The console answers this one by itself.
  const blamesBroker = call('GetConsole', {}, probe.signal).then(() => 'BROKER_DOWN', () => 'CONSOLE_HANGS');
  const code = await Promise.race([status.then(() => undefined), blamesBroker, pause(PATIENCE_MS).then(() => 'CONSOLE_HANGS')]);
  probe.abort();
  return code && new Failure(code, 'It has left a request unanswered for several seconds.');
}

/**
 * Samples the status for ever, which also keeps the charts going.
 * @param {(failure?: Failure) => void} report
 */
export async function watchConnection(report) {
  for (;; await pause(REFRESH_MS)) {
    const status = sampleStatus().then(() => undefined, Failure.from);
    while (await isLate(status)) {
      const failure = await diagnose(status);
      if (failure) report(failure);
    }
    report(await status);
  }
}
