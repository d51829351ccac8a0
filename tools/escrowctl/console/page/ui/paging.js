// Going through a list a page at a time, in both directions.

import { ROWS_PER_PAGE, list } from '../client/api.js';
import { h } from './dom.js';
import { address } from './widgets.js';

/** @import { ListCall, Responses } from '../protocol' */
/** @import { ViewContext } from './widgets.js' */

/** Thrown by a view whose address should be another. */
export class Moved extends Error {
  /** @param {string} to */
  constructor(to) {
    super(`moved to ${to}`);
    this.address = to;
  }
}

/** @param {[text: string, href: string | false][]} links Those without an address are left out. */
export const pageLinks = links => h('div.pager', {}, links.map(([text, href]) => href && h('a.button', { href }, text)));

/** The broker's lists lead only forward, so the address holds where each page so far began. */
export class Trail {
  /**
   * @param {ViewContext} context
   * @param {string} [key] The part of the address that holds it.
   */
  constructor(context, key = 'from') {
    this.context = context;
    this.key = key;
    this.starts = context.query[key]?.split(',') ?? [];
    this.from = decodeURIComponent(this.starts.at(-1) ?? '');
  }

  /** @param {string[]} starts */
  #addressOf(starts) {
    return address(this.context.name, { ...this.context.query, [this.key]: starts.join(',') });
  }

  /**
   * A later page that has been emptied would pass for an empty list.
   * @param {number} rows
   */
  stepBackIfEmpty(rows) {
    if (rows === 0 && this.starts.length > 0) throw new Moved(this.#addressOf(this.starts.slice(0, -1)));
  }

  /** @param {string} next Where the next page starts, if there is one. */
  pager(next) {
    const { starts } = this;
    return pageLinks([
      ['First page', starts.length > 1 && this.#addressOf([])],
      ['Previous page', starts.length > 0 && this.#addressOf(starts.slice(0, -1))],
      ['Next page', next !== '' && this.#addressOf([...starts, encodeURIComponent(next)])],
    ]);
  }
}

/**
 * The rows of the page that the address names.
 * @template {ListCall} Name
 * @template Row
 * @param {ViewContext} context
 * @param {Name} name
 * @param {object} request
 * @param {(page: Responses[Name]) => Row[]} rowsOf
 */
export async function pageOf(context, name, request, rowsOf) {
  const trail = new Trail(context);
  const { rows, next } = await list(name, request, rowsOf, { signal: context.signal, from: trail.from });
  trail.stepBackIfEmpty(rows.length);
  return { rows, pager: trail.pager(next) };
}

/**
 * The same for rows that are all at hand.
 * @template Row
 * @param {ViewContext} context
 * @param {Row[]} all
 */
export function sliceOf(context, all) {
  const trail = new Trail(context, 'rank');
  const first = Number(trail.from) || 0;
  const end = first + ROWS_PER_PAGE;
  const rows = all.slice(first, end);
  trail.stepBackIfEmpty(rows.length);
  return { rows, pager: trail.pager(end < all.length ? String(end) : '') };
}

export const MESSAGES_PER_PAGE = 20;

/**
 * Reads the numbered messages that end just before `end`. Large ones fill a reply sooner, so then
 * it asks for fewer.
 * @template {{next: number}} Page
 * @param {number} end
 * @param {(first: number, count: number) => Promise<Page>} read
 */
export async function readBefore(end, read) {
  for (let count = Math.min(MESSAGES_PER_PAGE, end); ; count = Math.ceil(count / 2)) {
    const page = await read(end - count, Math.max(count, 1));
    if (page.next >= end || count <= 1) return page;
  }
}
