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

/** @param {string} unixMs */
export const time = unixMs =>
  `${new Date(Number(unixMs)).toISOString().slice(0, 19).replace('T', ' ')} UTC`;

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
