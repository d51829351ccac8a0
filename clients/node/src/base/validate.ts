// Checks of arguments. Each gives back what it has checked.
import { inspect } from 'node:util';
import { invalid } from './errors';

export const KIB = 1024;
export const MIB = 1024 * KIB;
export const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;

export const TEMPORARY_PREFIX = '%TMP%';

export const quote = (value: unknown) => inspect(value, { maxStringLength: 130, depth: 0, breakLength: Infinity });

export function checkName(what: string, name: unknown): string {
  if (typeof name === 'string' && /^[\w.%|-]{1,127}$/.test(name)) return name;
  throw invalid(`${quote(name)} is an illegal ${what} name; use 1 to 127 letters, digits, '_', '-', '.', '%' and '|'`);
}

/** A lone surrogate has no UTF-8, and the broker could not parse the frame that held it. */
export function checkText(what: string, text: unknown, maxBytes = Infinity): string {
  if (typeof text !== 'string') throw invalid(`${what} must be a string, not ${quote(text)}`);
  if (!text.isWellFormed()) throw invalid(`${what} has a lone surrogate, so it is not valid Unicode`);
  if (text.length * 3 > maxBytes && Buffer.byteLength(text) > maxBytes) {
    throw invalid(`${what} has ${Buffer.byteLength(text)} bytes; use at most ${maxBytes}`);
  }
  return text;
}

export function checkInteger(what: string, value: number, least: number, most = Number.MAX_SAFE_INTEGER): number {
  if (Number.isInteger(value) && value >= least && value <= most) return value;
  throw invalid(`${what} is ${quote(value)}; it must be a whole number from ${least} to ${most}`);
}

export function checkDate(what: string, date: unknown): number {
  if (date instanceof Date && !Number.isNaN(date.getTime())) return date.getTime();
  throw invalid(`${what} must be a valid Date, not ${quote(date)}`);
}

export function checkChoice<T extends string>(what: string, value: T, choices: readonly T[]): T {
  if (choices.includes(value)) return value;
  throw invalid(`${what} is ${quote(value)}; it must be one of ${choices.map(quote).join(', ')}`);
}
