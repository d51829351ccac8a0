// Calls to escrowctl, which passes them on to the broker.

/** @import { ListCall, Responses } from './protocol' */

const TOKEN = 'escrow-token';

export class Failure extends Error {
  /**
   * @param {string} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message.charAt(0).toUpperCase() + message.slice(1));
    this.code = code;
  }

  /** @param {unknown} thrown */
  static from(thrown) {
    return thrown instanceof Failure ? thrown : new Failure('FAILED', String(thrown));
  }
}

/**
 * For `catch`: turns failures with these codes into no result.
 * @param {string[]} codes
 */
export const tolerate = (...codes) => (/** @type {unknown} */ thrown) => {
  if (!codes.includes(Failure.from(thrown).code)) throw thrown;
  return undefined;
};

/**
 * @param {string} path
 * @param {string | null} secret
 * @param {object} request
 * @param {AbortSignal} [signal]
 */
async function post(path, secret, request, signal) {
  const response = await fetch(path, {
    method: 'POST',
    headers: { Authorization: `Bearer ${secret}`, 'Content-Type': 'application/json' },
    body: JSON.stringify(request),
    referrerPolicy: 'same-origin',  // Under the page's "no-referrer", a browser may withhold Origin.
    signal,
  }).catch(() => {
    throw new Failure('CONSOLE_DOWN', 'The page cannot reach escrowctl console.');
  });
  if (response.headers.get('Content-Type') !== 'application/json') {
    throw new Failure('FAILED', await response.text());
  }
  const reply = await response.json();
  if (!response.ok) throw new Failure(reply.code, reply.message);
  return reply;
}

/** @param {string} ticket */
export async function signIn(ticket) {
  localStorage.setItem(TOKEN, (await post('/session', ticket, {})).token);
}

/**
 * @template {keyof Responses} Name
 * @param {Name} name
 * @param {object} [request]
 * @param {AbortSignal} [signal]
 * @returns {Promise<Responses[Name]>}
 */
export function call(name, request = {}, signal = undefined) {
  return post(`/api/${name}`, localStorage.getItem(TOKEN), request, signal);
}

/**
 * Reads up to `limit` rows of a list. A filtered page may be short, so that can take many calls.
 * @template {ListCall} Name
 * @template Row
 * @param {Name} name
 * @param {object} request
 * @param {(page: Responses[Name]) => Row[]} rowsOf
 * @param {{signal: AbortSignal, from?: string, limit?: number}} options
 */
export async function list(name, request, rowsOf, { signal, from = '', limit = 50 }) {
  /** @type {Row[]} */
  const rows = [];
  let next = from;
  do {
    const page_size = Math.min(limit - rows.length, 1000);
    const page = await call(name, { ...request, page_size, page_token: next }, signal);
    rows.push(...rowsOf(page));
    next = page.next_page_token;
  } while (next && rows.length < limit);
  return { rows, next };
}

/** Whom the console talks to, and as who. It is filled in at the first contact. */
export const session = { broker: '', operator_name: '', read_only: true };
