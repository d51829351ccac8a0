// Knex and TypeORM behind one interface, so that both run the same tests.
import type { Database } from 'escrow-client';
import { fromKnex } from 'escrow-client/knex';
import { fromTypeOrm } from 'escrow-client/typeorm';
import { type Knex, knex } from 'knex';
import { DataSource, type EntityManager } from 'typeorm';
import { urlOf } from './support';

type Server = 'postgres' | 'mysql';

export interface Stack<Client = unknown> {
  /** With one connection, which shows that the guard never waits for it. */
  root: Client;
  database: Database<Client>;
  /** A savepoint, if `parent` is a transaction. */
  transaction<T>(parent: Client, work: (transaction: Client) => Promise<T>): Promise<T>;
  begin(): Promise<{ transaction: Client; commit(): Promise<unknown>; rollback(): Promise<unknown> }>;
  query(client: Client, sql: string): Promise<Record<string, unknown>[]>;
  close(): Promise<void>;
}

function openKnex(server: Server): Promise<Stack<Knex>> {
  const root = knex({
    client: server === 'mysql' ? 'mysql2' : 'pg',
    connection: urlOf(server),
    pool: { min: 0, max: 1 },
  });
  return Promise.resolve({
    root,
    database: fromKnex(root),
    transaction: (parent, work) => parent.transaction(work),
    async begin() {
      const transaction = await root.transaction();
      return { transaction, commit: () => transaction.commit(), rollback: () => transaction.rollback() };
    },
    async query(client, sql) {
      const result = await client.raw<{ rows: never; 0: never }>(sql);
      return server === 'mysql' ? result[0] : result.rows;
    },
    close: () => root.destroy(),
  });
}

async function openTypeOrm(server: Server): Promise<Stack<EntityManager>> {
  const source = await new DataSource({ type: server, url: urlOf(server), poolSize: 1 }).initialize();
  return {
    root: source.manager,
    database: fromTypeOrm(source),
    transaction: (parent, work) => parent.transaction(work),
    async begin() {
      const runner = source.createQueryRunner();
      await runner.startTransaction();
      const release = () => runner.release();
      return {
        transaction: runner.manager,
        commit: () => runner.commitTransaction().then(release),
        rollback: () => runner.rollbackTransaction().then(release),
      };
    },
    query: (client, sql) => client.query(sql),
    close: () => source.destroy(),
  };
}

export const STACKS = (['postgres', 'mysql'] as const).flatMap((server) => [
  { name: `Knex on ${server}`, server, open: (): Promise<Stack> => openKnex(server) },
  { name: `TypeORM on ${server}`, server, open: (): Promise<Stack> => openTypeOrm(server) },
]);
