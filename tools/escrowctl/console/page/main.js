// Signs in, shows the view that the address names, and keeps it fresh.

import { Failure, call, session, signIn, tolerate } from './client/api.js';
import { REFRESH_MS, pause, watchConnection } from './client/connection.js';
import { sampleStatus } from './client/status.js';
import { duration } from './format.js';
import { byId, h, patch } from './ui/dom.js';
import { Moved } from './ui/paging.js';
import { enterPlace, keepFocus, restorePlace } from './ui/place.js';
import { guardPointer } from './ui/pointer.js';
import { empty, notice } from './ui/widgets.js';
import { letters, lettersTop } from './views/letters.js';
import { audit, branches, conflicts } from './views/lists.js';
import { messages, messagesTop } from './views/messages.js';
import { overview } from './views/overview.js';
import { search } from './views/search.js';
import { topics } from './views/topics.js';
import { transaction } from './views/transaction.js';
import { transactionsTop, undecided } from './views/transactions.js';

/** @import { Piece } from './ui/dom.js' */
/** @import { Status } from './protocol' */
/** @import { Query, ViewContext } from './ui/widgets.js' */

/**
 * @typedef {object} View
 * @property {(context: ViewContext) => Promise<Piece[]>} gather
 * @property {(query: Query) => Piece[]} [top] Is shown at once, and also if the broker refuses what was typed.
 * @property {string} [section] In the navigation, if that is not its own name.
 */

// A view that is slow to gather, as with millions pending, rests this many times as long.
const REST_FACTOR = 5;
const LONGEST_REST_MS = 30_000;

/** @type {Record<string, View>} */
const VIEWS = {
  overview: { gather: overview },
  transactions: { top: transactionsTop, gather: context => context.query.find ? search(context) : undecided(context) },
  transaction: { gather: transaction, section: 'transactions' },
  conflicts: { gather: conflicts },
  branches: { gather: branches },
  topics: { gather: topics },
  messages: { top: messagesTop, gather: messages, section: 'topics' },
  letters: { top: lettersTop, gather: letters },
  audit: { gather: audit },
};

/**
 * Failures that are no fault of the view: what to call each, and what to do about it.
 * @type {Record<string, [title: string, advice: string]>}
 */
const OUTAGES = {
  BROKER_DOWN: ['The broker is not answering', 'The console keeps trying.'],
  RETRY_LATER: ['The broker cannot serve right now', 'The console keeps trying.'],
  CONSOLE_DOWN: ['The console has stopped', 'Run it again, and open the link that it prints.'],
  CONSOLE_HANGS: ['The console is not answering', 'Look at its terminal, and at the tunnel if there is one. The page keeps trying.'],
  SIGNED_OUT: ['Open a new link', 'Each link works once. Press Enter where escrowctl console runs, and open the link that it prints.'],
  DENIED: ['Permission denied', 'Run escrowctl console with an access key that has this right.'],
};

let currentView = new AbortController();
/** When the view on the page was gathered; 0 if there is none yet. */
let shownAt = 0;
/** @type {{ofConnection?: Failure, ofView?: Failure}} */
const outages = {};

function route() {
  const [, given = '', query = ''] = location.hash.match(/^#\/(\w+)\??(.*)/) ?? [];
  const name = Object.hasOwn(VIEWS, given) ? given : 'overview';
  return { name, view: VIEWS[name], query: Object.fromEntries(new URLSearchParams(query)) };
}

/** @param {Piece[]} pieces */
function show(pieces) {
  const { view, query } = route();
  patch(byId('view'), [...h('div', {}, view.top?.(query), pieces).childNodes]);
}

function showConnection() {
  const outage = outages.ofConnection ?? outages.ofView;
  const stale = outage && shownAt > 0;
  byId('view').classList.toggle('stale', Boolean(stale));
  patch(byId('connection'), [h(outage ? 'span.bad' : 'span.good', {}, session.broker || 'not connected',
    session.broker && session.read_only && ' · read-only')]);
  const [title, advice] = outage ? OUTAGES[outage.code] : [];
  patch(byId('outage'), outage ? [notice('bad', title, h('p', {}, `${outage.message.replace(/\.$/, '')}. ${advice}`),
    // Hidden from screen readers, which would announce the whole alert at every change.
    stale && h('p', { 'aria-hidden': 'true' }, `What the page shows is ${duration(Date.now() - shownAt)} old.`))] : []);
}

/** @param {Status} status */
function showRights({ partial_view, partial_search }) {
  const warning = partial_view
    ? 'This access key may see only some topics and groups. Lists, findings and searches leave the others out.'
    : partial_search && 'This access key may not inspect every message. Searches leave the others out.';
  patch(byId('partial'), warning ? [notice('warn', 'A partial view', ' ', warning)] : []);
}

/**
 * @param {Piece[]} pieces
 * @param {Status} [status]
 */
function redraw(pieces, status) {
  const draw = () => {
    if (status) showRights(status);
    show(pieces);
  };
  if (shownAt === 0) draw();
  else guardPointer(draw);
  restorePlace();
  keepFocus();
}

/**
 * Gives whether it got through to the broker.
 * @param {AbortSignal} signal
 * @returns {Promise<boolean>}
 */
async function refresh(signal) {
  try {
    if (!session.broker) Object.assign(session, await call('GetConsole'));
    // While the broker hangs, this holds back the calls that would only pile up.
    const status = await sampleStatus();
    const { name, view, query } = route();
    const pieces = await view.gather({ name, query, signal, status });
    if (signal.aborted) return false;
    redraw(pieces, status);
    shownAt = Date.now();
    outages.ofView = undefined;
  } catch (thrown) {
    if (signal.aborted) return false;
    if (thrown instanceof Moved) {
      history.replaceState(history.state, '', thrown.address);
      return refresh(signal);
    }
    const failure = Failure.from(thrown);
    outages.ofView = failure.code in OUTAGES ? failure : undefined;
    if (!outages.ofView) redraw([empty(failure.code.endsWith('NOT_FOUND') ? 'Not found' : 'This cannot be shown', failure.message)]);
    else if (shownAt === 0) show([]);
  }
  showConnection();
  return !outages.ofView;
}

/** Refreshes the view until it is called again. */
async function keepFresh() {
  currentView.abort();
  const { signal } = currentView = new AbortController();
  while (!signal.aborted) {
    const began = performance.now();
    const gathered = (shownAt === 0 || !document.hidden) && await refresh(signal);
    const rest = gathered ? Math.min(REST_FACTOR * (performance.now() - began), LONGEST_REST_MS) : 0;
    await pause(Math.max(rest, REFRESH_MS));
  }
}

/** @param {Failure} [failure] */
function noteConnection(failure) {
  const hasEnded = outages.ofConnection && !failure;
  outages.ofConnection = failure && failure.code in OUTAGES ? failure : undefined;
  // The page stays grey until it has something newer to show.
  if (hasEnded) keepFresh();
  else if (failure) showConnection();
}

async function navigate() {
  currentView.abort();
  const ticket = location.hash.match(/^#ticket=(\w+)$/)?.[1];
  if (ticket) {
    history.replaceState(null, '', '#/overview');
    // A browser that is in already may well open a spent link again.
    await signIn(ticket).catch(tolerate('SIGNED_OUT', 'CONSOLE_DOWN'));
    session.broker = '';
  }
  const { name, view: { section = name } } = route();
  for (const link of document.querySelectorAll('nav a')) {
    link.ariaCurrent = link.getAttribute('href') === `#/${section}` ? 'page' : null;
    if (link.ariaCurrent) document.title = `${link.textContent} · Escrow`;
  }
  document.querySelector('dialog')?.close();
  const view = byId('view');
  const focused = view.contains(document.activeElement) ? document.activeElement?.id : undefined;
  enterPlace();
  view.replaceChildren();
  view.classList.remove('stale');
  shownAt = 0;
  show([h('p.muted.loading', {}, 'Loading…')]);
  if (focused !== undefined) (document.getElementById(focused) ?? view).focus({ preventScroll: true });
  keepFresh();
}

/** @param {KeyboardEvent} event */
async function searchOnSlash(event) {
  if (event.key !== '/' || event.ctrlKey || event.metaKey || document.querySelector('input:focus, dialog')) return;
  event.preventDefault();
  if (route().name !== 'transactions') {
    history.pushState(null, '', '#/transactions');
    await navigate();
  }
  byId('find').focus();
}

addEventListener('hashchange', navigate);
addEventListener('acted', keepFresh);
addEventListener('keydown', searchOnSlash);
document.addEventListener('visibilitychange', keepFresh);
await navigate();
watchConnection(noteConnection);
