// The broker's status, and its recent past as far as this page has seen it.

import { duration, sum } from '../format.js';
import { call } from './api.js';

/** @import { Status } from '../protocol' */
/** @typedef {{at: number, values: Record<string, number>}} Sample */

export const KEPT_MS = 15 * 60_000;

/** @type {Sample[]} */
export const samples = [];

/** @type {Status | undefined} */
let last;
/** @type {Promise<Status> | undefined} */
let awaited;
let clockAheadMs = 0;

/** By the broker's clock, which made the times that are shown. */
export const now = () => Date.now() + clockAheadMs;

/** @param {string} unixMs */
export const age = unixMs => duration(now() - Number(unixMs));

/** @param {Status} status */
export const oldestAgeMs = ({ now_ms, oldest_undecided_at_ms: oldest }) =>
  Number(oldest) && Math.max(Number(now_ms) - Number(oldest), 0);

/** @param {Status} status */
const totals = ({ counters }) => ({
  committed: sum(counters.decisions, by => by.committed),
  rolledBack: sum(counters.decisions, by => by.rolled_back),
  checks: Number(counters.checks),
  unknowns: Number(counters.unknowns),
  delivered: Number(counters.delivered),
  acked: Number(counters.acked),
});

/**
 * @param {Status} before
 * @param {Status} after
 * @returns {Record<string, number>}
 */
function rates(before, after) {
  // A restart begins the counters anew.
  if (before.counters.since_at_ms !== after.counters.since_at_ms) return {};
  const seconds = (Number(after.now_ms) - Number(before.now_ms)) / 1000;
  const earlier = Object.values(totals(before));
  return Object.fromEntries(Object.entries(totals(after)).map(
    ([name, total], rank) => [name, (total - earlier[rank]) / seconds]));
}

/** Gets the status, and makes it a sample unless the last one is under a second old. */
async function takeSample() {
  const status = await call('GetStatus').catch(failure => {
    last = undefined;  // Which leaves a gap in the charts.
    throw failure;
  });
  const at = Number(status.now_ms);
  clockAheadMs = at - Date.now();
  if (last && Math.abs(at - Number(last.now_ms)) < 1000) return status;
  if (!last) samples.push({ at, values: {} });
  const onward = last && at > Number(last.now_ms) ? rates(last, status) : {};
  samples.push({ at, values: { oldest: oldestAgeMs(status), ...onward } });
  while (samples[0].at < at - KEPT_MS) samples.shift();
  last = status;
  return status;
}

/** Callers share the call that is under way. */
export const sampleStatus = () => awaited ??= takeSample().finally(() => { awaited = undefined; });
