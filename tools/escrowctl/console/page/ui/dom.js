// The only way in which text gets onto the page: as text nodes, with nothing in it hidden.

import { visible } from './unseen.js';

/** @typedef {Node | string | false | undefined} Piece */
/** @typedef {Piece | (Piece | Piece[])[]} Content */
/** @typedef {Record<string, string | boolean | (() => void)>} Attributes */

const KEEPS_LINES = ['pre', 'bdi', 'samp'];

/**
 * Makes an element, as in h('p.note', {}, 'text'). A function among the attributes handles clicks.
 * @param {string} selector
 * @param {Attributes} attributes
 * @param {Content[]} content
 */
export function h(selector, attributes = {}, ...content) {
  const [tag, ...classes] = selector.split('.');
  const element = document.createElement(tag);
  if (classes.length > 0) element.className = classes.join(' ');
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.onclick = value;
    else if (value !== false) element.setAttribute(name, value === true ? '' : value);
  }
  for (const piece of content.flat(2)) {
    if (typeof piece === 'string') element.append(...visible(piece, KEEPS_LINES.includes(tag)));
    else if (piece) element.append(piece);
  }
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {Node[]} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** @param {string} id */
export const byId = id => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * What a node stands for: its `data-key`, or where it leads.
 * @param {Node} node
 */
const keyOf = node => node instanceof Element
  ? `${node.nodeName} ${node.getAttribute('data-key') ?? node.getAttribute('href') ?? ''}` : node.nodeName;

/**
 * Gives `parent` these children, and keeps the nodes that it can, so that a refresh takes away
 * neither the focus nor a selection. A node never comes to stand for something else: if its item is
 * gone, so are the node and its focus. A form is left as the operator has it.
 * @param {Node} parent
 * @param {Node[]} wanted
 */
export function patch(parent, wanted) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const old of parent.childNodes) spare.set(keyOf(old), [...spare.get(keyOf(old)) ?? [], old]);
  const children = wanted.map(fresh => {
    const old = spare.get(keyOf(fresh))?.shift();
    if (old instanceof Element && fresh instanceof Element) patchElement(old, fresh);
    else if (old && old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return old ?? fresh;
  });
  for (const gone of [...spare.values()].flat()) gone.remove();
  let next = parent.firstChild;
  for (const child of children) {
    // A node that is moved loses the focus, so the others move around that one.
    if (child === next || child.contains(document.activeElement)) next = child.nextSibling;
    else parent.insertBefore(child, next);
  }
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function patchElement(old, fresh) {
  if (old instanceof HTMLFormElement) return;
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (old instanceof HTMLElement && fresh instanceof HTMLElement) old.onclick = fresh.onclick;
  patch(old, [...fresh.childNodes]);
}
