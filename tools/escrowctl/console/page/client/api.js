// Calls to escrowctl, which passes them on to the broker.

/** @import { ListCall, Responses } from '../protocol' */

const TOKEN = 'escrow-token';
export const ROWS_PER_PAGE = 50;
export const LARGEST_PAGE = 1000;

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
  const lost = () => {
    throw new Failure('CONSOLE_DOWN', 'The page cannot reach escrowctl console.');
  };
  const response = await fetch(path, {
    method: 'POST',
    headers: { Authorization: `Bearer ${secret}`, 'Content-Type': 'application/json' },
    body: JSON.stringify(request),
    referrerPolicy: 'same-origin',  // Under the page's "no-referrer", a browser may withhold Origin.
    signal,
  }).catch(lost);
  const text = await response.text().catch(lost);
  if (response.headers.get('Content-Type') !== 'application/json') throw new Failure('FAILED', text);
  const reply = JSON.parse(text);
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
 * Every page of a list.
 * @template {ListCall} Name
 * @param {Name} name
 * @param {object} request
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Responses[Name]>}
 */
export async function* pages(name, request, signal) {
  let page_token = '';
  do {
    const page = await call(name, { ...request, page_token }, signal);
    yield page;
    page_token = page.next_page_token;
  } while (page_token);
}

/**
 * Reads up to 50 rows of a list. A filtered page may be short or empty, so that can take many calls.
 * `next` is empty unless there is another row.
 * @template {ListCall} Name
 * @template Row
 * @param {Name} name
 * @param {object} request
 * @param {(page: Responses[Name]) => Row[]} rowsOf
 * @param {{signal: AbortSignal, from: string}} options
 */
export async function list(name, request, rowsOf, { signal, from }) {
  /** @type {(page_token: string, page_size: number) => Promise<[Row[], string]>} */
  const read = async (page_token, page_size) => {
    const page = await call(name, { ...request, page_size, page_token }, signal);
    return [rowsOf(page), page.next_page_token];
  };
  let [rows, next] = await read(from, ROWS_PER_PAGE);
  while (next) {
    const isFull = rows.length === ROWS_PER_PAGE;
    const [more, after] = await read(next, isFull ? ROWS_PER_PAGE : ROWS_PER_PAGE - rows.length);
    if (isFull && more.length > 0) break;
    [rows, next] = [[...rows, ...more], after];
  }
  return { rows, next };
}

/** Whom the console talks to, and as who. It is filled in at the first contact. */
export const session = { broker: '', operator_name: '', read_only: true };
