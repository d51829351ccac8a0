// Forms whose fields become the address.

import { h } from './dom.js';
import { address } from './widgets.js';

/** @import { Query } from './widgets.js' */

/**
 * @param {string} selector
 * @param {string} view
 * @param {Query} fixed The parts of the address that no field changes.
 * @param {HTMLElement[]} fields
 */
export function queryForm(selector, view, fixed, ...fields) {
  const form = /** @type {HTMLFormElement} */ (h(selector, {}, fields));
  form.onsubmit = event => {
    event.preventDefault();
    const entries = [...new FormData(form)].map(([name, value]) => [name, String(value).trim()]);
    location.hash = address(view, { ...fixed, ...Object.fromEntries(entries) });
  };
  return form;
}

/**
 * Makes fields that start as the address has them.
 * @param {Query} query
 */
export const fieldsOf = query => ({
  /** @type {(label: string, name: string, placeholder: string) => HTMLElement} */
  text: (label, name, placeholder) => h('label', {}, label,
    h('input', { id: name, name, placeholder, value: query[name] ?? '', autocomplete: 'off', spellcheck: 'false' })),
  /** @type {(label: string, name: string, options: string[][]) => HTMLElement} */
  choice: (label, name, options) => h('label', {}, label, h('select', { id: name, name },
    options.map(([value, title]) => h('option', { value, selected: value === query[name] }, title)))),
});
