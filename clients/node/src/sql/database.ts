// What the guard and the inbox need of a database driver. src/drivers has four implementations.
import type { TransactionHooks } from './hooks';

export type Dialect = 'postgres' | 'mysql';
export type Parameter = string | number | null;

export interface SqlResult {
  /** Every value as text. */
  rows: (string | null)[][];
  /** The rows that the statement affected. MySQL counts an upsert that updates as 2. */
  changed: number;
  /** PostgreSQL's command tag, without its counts. A COMMIT that failed has the tag ROLLBACK. */
  command?: string;
}

/**
 * Statements on one connection. An error has PostgreSQL's SQLSTATE as its `code`, or MySQL's `errno` and `sqlState`.
 */
export interface Sql {
  readonly dialect: Dialect;
  /** Each `?` in the text stands for a parameter. */
  query(text: string, parameters?: readonly Parameter[]): Promise<SqlResult>;
  /** Runs two statements without parameters in one round trip, if the driver can. Gives the rows of the second. */
  queryBoth?(first: string, second: string): Promise<SqlResult['rows']>;
  inTransaction(): Promise<boolean>;
}

export interface Connection {
  sql: Sql;
  /** A broken connection must be closed, even during a statement, and not be used again. */
  release(broken: boolean): void | Promise<void>;
}

/** `Client` is what the application runs its statements on: a connection, or a framework's transaction. */
export interface Database<Client> {
  /**
   * Opens a connection outside the application's pool, so that a check never waits for the transactions that it is
   * about.
   */
  connect(): Promise<Connection>;
  /**
   * Takes a connection from the application's pool. It has no `client` if only the framework can begin transactions.
   */
  borrow(): Promise<Connection & { client?: Client }>;
  sqlOf(client: Client): Sql;
  /** For a framework: the hooks of the outermost transaction around `client`. Throws if there is none. */
  hooksOf?(client: Client): TransactionHooks;
}
