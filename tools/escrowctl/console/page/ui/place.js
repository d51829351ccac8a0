// Keeps the operator's place: after Back, and when the item with the focus has gone.

import { byId } from './dom.js';

/** @typedef {{top: number, link?: string, rank: number}} Place */

const ITEM = 'article, tbody tr';

/**
 * By entry of the browser's history. The browser cannot restore them, since a view arrives later.
 * @type {Map<string, Place>}
 */
const places = new Map();
let entry = '';
/** @type {Place | undefined} */
let awaited;
/**
 * What has had the focus, and then what may take it over. None of those acts on a key press.
 * @type {Element[]}
 */
let heirs = [];

/** @param {string} [href] */
const linksTo = href => [...byId('view').querySelectorAll('a')].filter(link => link.href === href);

/** Notes the place in the view that is being left. */
export function enterPlace() {
  const focused = document.activeElement;
  const link = focused instanceof HTMLAnchorElement ? focused : undefined;
  places.set(entry, awaited ?? { top: scrollY, link: link?.href, rank: link ? linksTo(link.href).indexOf(link) : -1 });
  entry = history.state?.entry ?? crypto.randomUUID();
  history.replaceState({ entry }, '');
  awaited = places.get(entry);
  heirs = [];
  scrollTo(0, 0);
}

/** Once the view is there. */
export function restorePlace() {
  if (!awaited) return;
  linksTo(awaited.link)[awaited.rank]?.focus({ preventScroll: true });
  scrollTo(0, awaited.top);
  awaited = undefined;
}

/** If the focus has gone with its button, gives it to that item, a neighbour, or the view. */
export function keepFocus() {
  if (document.activeElement !== document.body || heirs.length === 0 || heirs[0].isConnected) return;
  const heir = heirs.find(element => element.isConnected);
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/** @param {FocusEvent} event */
function noteHeirs({ target }) {
  if (!(target instanceof Element)) return;
  const item = target.closest(ITEM);
  const items = item ? [...item.parentElement?.children ?? []].filter(each => each.matches(ITEM)) : [];
  const rank = item ? items.indexOf(item) : 0;
  heirs = [target, ...items.slice(rank), ...items.slice(0, rank).reverse(), byId('view')];
}

history.scrollRestoration = 'manual';
byId('view').addEventListener('focusin', noteHeirs);
