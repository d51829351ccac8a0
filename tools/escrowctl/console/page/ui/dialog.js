// How the page asks before it changes anything, and records a reason.

import { Failure, session } from '../client/api.js';
import { h } from './dom.js';
import { keepFocus } from './place.js';
import { facts, notice, toast } from './widgets.js';

/** @import { Content } from './dom.js' */

/**
 * For work that takes a while. The signal tells that the dialog has been closed.
 * @typedef {{signal: AbortSignal, report: (progress: string) => void}} Watcher
 */

/**
 * @typedef {object} Question
 * @property {string} label Of the button that agrees.
 * @property {string} question
 * @property {[string, Content][]} subject
 * @property {string} effect
 * @property {[title: string, text: string]} [warning] With one, a reason is required.
 * @property {(reason: string, watcher: Watcher) => Promise<string>} run Gives what to tell the operator.
 */

/**
 * @typedef {object} Trigger
 * @property {string} label
 * @property {string} target Tells what it acts on from everything else in the view.
 * @property {boolean} [preferred]
 */

/**
 * An action on many first counts them, and then asks about exactly those.
 * @typedef {Trigger & (Question | {count: (watcher: Watcher) => Promise<Question>})} Action
 */

const LONGEST_REASON = 256;

/**
 * It is yet to be filled and shown.
 * @param {string} selector
 */
export function openDialog(selector) {
  const dialog = /** @type {HTMLDialogElement} */ (h(selector, { 'aria-labelledby': 'question' }));
  dialog.addEventListener('close', () => {
    dialog.remove();
    keepFocus();
  });
  document.body.append(dialog);
  return dialog;
}

/** @param {unknown} thrown */
function refusalOf(thrown) {
  const { code, message } = Failure.from(thrown);
  return notice('bad', code === 'DENIED' ? 'Permission denied' : '', h('p', {}, message));
}

/**
 * @param {Question} asked
 * @param {string} reason
 */
function checkReason(asked, reason) {
  if (asked.warning && !reason) throw new Failure('REASON', 'Give a reason, for whoever looks at this later.');
  if (new TextEncoder().encode(reason).length > LONGEST_REASON) {
    throw new Failure('REASON', `Shorten the reason to ${LONGEST_REASON} bytes.`);
  }
  return reason;
}

/**
 * @param {HTMLDialogElement} dialog
 * @param {Question} asked
 * @param {AbortSignal} signal
 */
function questionForm(dialog, asked, signal) {
  const reason = /** @type {HTMLInputElement} */ (h('input', { autofocus: true, autocomplete: 'off' }));
  const outcome = h('div', { role: 'alert' });
  const form = h('form', {},
    h('h2', { id: 'question' }, asked.question),
    facts(asked.subject),
    h('p', {}, asked.effect),
    asked.warning && notice('warn', asked.warning[0], h('p', {}, asked.warning[1])),
    h('label', {}, asked.warning ? 'Reason' : 'Reason (optional)', reason),
    h('p.muted', {}, `It goes into the audit trail under ${session.operator_name}.`),
    outcome,
    h('div.buttons', {},
      h('button', { type: 'button', onclick: () => dialog.close() }, 'Cancel'),
      h(asked.warning ? 'button.danger' : 'button.primary', {}, asked.label)));
  const report = (/** @type {string} */ progress) => outcome.replaceChildren(h('p', {}, progress));
  form.onsubmit = async event => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = 'true';
    try {
      toast(await asked.run(checkReason(asked, reason.value.trim()), { signal, report }));
      dialog.close();
    } catch (thrown) {
      outcome.replaceChildren(refusalOf(thrown));
      if (!dialog.open) toast(Failure.from(thrown).message);
    }
    form.ariaBusy = null;
    dispatchEvent(new Event('acted'));
  };
  return form;
}

/** @param {Action} action */
async function confirm(action) {
  const dialog = openDialog('dialog');
  const closed = new AbortController();
  const { signal } = closed;
  dialog.addEventListener('close', () => closed.abort());
  if (!('count' in action)) {
    dialog.append(questionForm(dialog, action, signal));
    dialog.showModal();
    return;
  }
  const progress = h('div', { role: 'status' }, 'Counting…');
  dialog.append(h('section', {}, h('h2', { id: 'question' }, action.label), progress,
    h('div.buttons', {}, h('button', { onclick: () => dialog.close() }, 'Cancel'))));
  dialog.showModal();
  try {
    const asked = await action.count({ signal, report: text => progress.replaceChildren(text) });
    dialog.replaceChildren(questionForm(dialog, asked, signal));
    dialog.querySelector('input')?.focus();
  } catch (thrown) {
    progress.replaceChildren(refusalOf(thrown));
  }
}

/** @param {Action[]} actions */
export const buttons = actions => h('div.buttons', {}, !session.read_only && actions.map(action =>
  h(action.preferred ? 'button.primary' : 'button',
    { type: 'button', 'data-key': `${action.label} ${action.target}`, onclick: () => confirm(action) }, action.label)));
