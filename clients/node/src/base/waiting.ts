import { ignore } from './errors';

export interface Deferred<T> {
  promise: Promise<T>;
  resolve: (value: T) => void;
  reject: (error: unknown) => void;
}

export function deferred<T = void>(): Deferred<T> {
  const made = {} as Deferred<T>;
  made.promise = new Promise<T>((resolve, reject) => Object.assign(made, { resolve, reject }));
  return made;
}

/** Settles as `promise` does, or as `late` does once `ms` have passed. Leaves no timer behind. */
export async function within<T, Late>(ms: number, promise: Promise<T>, late: () => Late): Promise<T | Late> {
  const timeUp = deferred();
  const timer = setTimeout(timeUp.resolve, ms);
  try {
    return await Promise.race([promise, timeUp.promise.then(late)]);
  } finally {
    clearTimeout(timer);
  }
}

const listenersOf = new WeakMap<AbortSignal, Set<() => void>>();

/** Gives the function that stops listening. All calls share one listener, since Node warns about more than ten. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (!signal) return ignore;
  const listeners = listenersOf.get(signal) ?? new Set();
  if (!listenersOf.has(signal)) {
    listenersOf.set(signal, listeners);
    signal.addEventListener('abort', () => listeners.forEach((each) => each()), { once: true });
  }
  listeners.add(listener);
  return () => listeners.delete(listener);
}

/** Waits for `ms`, or until the signal fires. */
export async function rest(ms: number, signal: AbortSignal): Promise<void> {
  if (signal.aborted) return;
  const woken = deferred();
  const stopListening = onAbort(signal, woken.resolve);
  await within(ms, woken.promise, ignore);
  stopListening();
}

/** The promises that a `close` has to wait for. */
export class Tasks {
  readonly #running = new Set<Promise<unknown>>();

  add<T>(task: Promise<T>): Promise<T> {
    const forget = () => this.#running.delete(task);
    this.#running.add(task);
    task.then(forget, forget);
    return task;
  }

  /** Waits also for those that are added meanwhile. */
  async finished(): Promise<void> {
    while (this.#running.size > 0) await Promise.allSettled(this.#running);
  }
}
