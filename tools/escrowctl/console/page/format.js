// Numbers, times and the protocol's names, for people.

/** @param {number | string} value */
export const count = value => Number(value).toLocaleString('en');

/**
 * @param {number | string} value
 * @param {string} noun
 * @param {string} [nouns]
 */
export const plural = (value, noun, nouns = `${noun}s`) =>
  `${count(value)} ${Number(value) === 1 ? noun : nouns}`;

/** @param {number} value */
export const brief = value => value.toLocaleString('en', { notation: 'compact' });

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.floor(Math.max(ms, 0) / 1000);
  const [minutes, hours, days] = [60, 3600, 86400].map(unit => Math.floor(seconds / unit));
  if (days > 0) return `${days}d ${hours % 24}h`;
  if (hours > 0) return `${hours}h ${minutes % 60}m`;
  return minutes > 0 ? `${minutes}m ${seconds % 60}s` : `${seconds}s`;
}

/** @param {number | string} bytes */
export function size(bytes) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  const rank = Math.min(Math.floor(Math.log2(Number(bytes) || 1) / 10), units.length - 1);
  return `${Number((Number(bytes) / 1024 ** rank).toFixed(1))} ${units[rank]}`;
}

/**
 * A sender may give a time that no calendar reaches.
 * @param {number | string} unixMs
 */
export function time(unixMs) {
  const date = new Date(Number(unixMs));
  return Number.isNaN(date.valueOf()) ? `Unix time ${unixMs} ms` : date.toISOString().replace('T', ' ').replace(/\.\d+Z/, ' UTC');
}

/**
 * Takes what `time` gives, RFC 3339, a part of either, or an age such as "15m". Gives NaN for anything else.
 * @param {string} text
 * @param {number} nowMs
 */
export function parseTime(text, nowMs) {
  const [, amount, unit] = text.match(/^(\d{1,6}) ?([smhd])(?: ago)?$/) ?? [];
  if (unit) return nowMs - 1000 * Number(amount) * ({ s: 1, m: 60, h: 3600, d: 86400 }[unit] ?? NaN);
  const [, day, clock = '00:00', zone = 'Z'] =
    text.match(/^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?))? ?(?:UTC|Z|([+-]\d\d:\d\d))?$/i) ?? [];
  // The browser would take 31 February for a day in March.
  return day && new Date(day).toJSON()?.startsWith(day) ? Date.parse(`${day}T${clock}${zone}`) : NaN;
}

/** @param {{transaction_id: string, part: number}} stored */
export const idOf = ({ transaction_id, part }) => part === 0 ? transaction_id : `${transaction_id}.${part}`;

/**
 * Without its part, the id of a first message would stand for the whole transaction in a search.
 * @param {string} id
 */
export const withPart = id => id.includes('.') ? id : `${id}.0`;

/**
 * "TRANSACTION_STATE_ROLLED_BACK" gives "rolled back".
 * @param {string} name
 */
export const words = name =>
  name.replace(/^(\w+_STATE|DECIDER|OUTCOME)_/, '').replaceAll('_', ' ').toLowerCase();

/**
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => number | string} valueOf
 */
export const sum = (rows, valueOf) => rows.reduce((total, row) => total + Number(valueOf(row)), 0);

/**
 * Why a transaction waits, by the names of `escrowctl txn list --wait-reason`.
 * @type {Record<string, string>}
 */
export const WAIT_REASONS = {
  producer: 'waiting for the producer',
  no_checker: 'with nobody to ask',
  check_queued: 'queued for a check',
  asking: 'being checked',
  unknown: 'answered “unknown”',
  parked: 'parked',
  damaged: 'damaged on disk',
  paused: 'with checks paused',
  open: 'still open',
  manager: 'in doubt under XA',
  unconfirmed_rollback: 'with an unconfirmed rollback',
};
