import type { DataSource, EntityManager, QueryRunner } from 'typeorm';
import { ignore, invalid } from '../base/errors';
import type { Database, Dialect } from '../sql/database';
import { TransactionHooks } from '../sql/hooks';
import { transactionSql } from './framework';
import { mysql } from './mysql2';
import { postgres } from './pg';

const DIALECTS: Record<string, Dialect | undefined> = { postgres: 'postgres', mysql: 'mysql', mariadb: 'mysql' };

const hooksByRunner = new WeakMap<QueryRunner, TransactionHooks>();

function runnerOf(manager: EntityManager): QueryRunner {
  if (manager?.queryRunner?.isTransactionActive) return manager.queryRunner;
  throw invalid('pass the entity manager of an open transaction, such as dataSource.transaction gives you');
}

/**
 * TypeORM's subscribers run side by side, may themselves send, and hear of each savepoint as of a commit. So this
 * watches the runner for the statement that really ends the transaction.
 */
function hook(runner: QueryRunner): TransactionHooks {
  const hooks = new TransactionHooks();
  const query = runner.query.bind(runner) as (text: string, ...rest: unknown[]) => Promise<unknown>;
  const end = (committed: boolean) => {
    runner.query = query as QueryRunner['query'];
    hooksByRunner.delete(runner);
    hooks.afterEnd(committed);
  };
  runner.query = (async (text: string, ...rest: unknown[]) => {
    if (text === 'ROLLBACK') return query(text, ...rest).finally(() => end(false));
    if (text !== 'COMMIT') return query(text, ...rest);
    try {
      await hooks.beforeCommit();
      const result = await query(text, ...rest);
      end(true);
      return result;
    } catch (error) {
      // A failed COMMIT ends a transaction, so the caller may release the runner without a rollback. The connection's
      // next user would then commit these rows without their messages.
      await query('ROLLBACK').catch(ignore);
      end(false);
      throw error;
    }
  }) as QueryRunner['query'];
  hooksByRunner.set(runner, hooks);
  return hooks;
}

/** The transactions of a TypeORM data source on PostgreSQL, MySQL or MariaDB. */
export function fromTypeOrm(dataSource: DataSource): Database<EntityManager> {
  const dialect = DIALECTS[dataSource?.options?.type];
  if (!dialect) throw invalid("fromTypeOrm() takes a data source whose type is 'postgres', 'mysql' or 'mariadb'");
  const pooled = () => {
    const { master, pool } = dataSource.driver as { master?: never; pool?: never };
    if (!(master ?? pool)) throw invalid('initialize the data source first. With MySQL, it must not use `replication`');
    return dialect === 'postgres' ? postgres(master!) : mysql(pool!);
  };
  return {
    connect: async () => pooled().connect(),
    borrow: async () => ({ ...(await pooled().borrow()), client: undefined }),
    sqlOf(manager) {
      const runner = runnerOf(manager);
      return transactionSql(
        dialect,
        () => runner.connect(),
        () => runner.isTransactionActive && !runner.isReleased,
      );
    },
    hooksOf(manager) {
      const runner = runnerOf(manager);
      return hooksByRunner.get(runner) ?? hook(runner);
    },
  };
}
