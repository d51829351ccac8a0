import { type ErrorListener, invalid } from '../base/errors';
import { DAY_MS, checkInteger, quote } from '../base/validate';

/** All files are PEM, and are read anew for each connection. */
export interface TlsOptions {
  /** The authorities to trust. Default: Node's. */
  caFile?: string;
  /** For a broker that asks for a client certificate. Both or neither. */
  certFile?: string;
  keyFile?: string;
  /** The name to expect in the broker's certificate. Default: the host of its address. */
  serverName?: string;
}

export interface ConnectionOptions {
  /** `HOST:PORT` of one broker or of each node of a cluster, in an array or with commas between them. */
  brokers: string | readonly string[];
  tls?: boolean | TlsOptions;
  /** For a broker with access keys: the key, and its secret or a file that holds it. */
  accessKey?: string;
  secret?: string;
  secretFile?: string;
  /** How long one address has to accept a connection and answer on it. Default: 5,000. */
  connectTimeoutMs?: number;
  /** How long a call may take, reconnects and retries included. Default: 30,000. */
  requestTimeoutMs?: number;
  onError?: ErrorListener;
}

export interface CallOptions {
  /** Ends the call with an `AbortError`, whose `outcome` says whether it may have taken effect. */
  signal?: AbortSignal;
}

export interface CloseOptions {
  /** How long the broker has to answer what is outstanding. Default: 10,000. */
  timeoutMs?: number;
}

/** @internal */
export const closeTimeoutOf = ({ timeoutMs = 10_000 }: CloseOptions) => checkInteger('timeoutMs', timeoutMs, 0, DAY_MS);

/** @internal */
export function addressesOf({ brokers }: ConnectionOptions): string[] {
  const addresses = typeof brokers === 'string' ? brokers.split(',').map((each) => each.trim()) : [...(brokers ?? [])];
  if (addresses.length === 0) throw invalid('`brokers` is empty; give an address such as localhost:8081');
  for (const address of addresses) {
    const port = Number(/^(?:[\w.-]+|\[[\da-f:.]+\]):(\d+)$/i.exec(address)?.[1]);
    if (port >= 1 && port <= 65_535) continue;
    throw invalid(`${quote(address)} is not a broker address; write HOST:PORT, as in localhost:8081`);
  }
  return addresses;
}
