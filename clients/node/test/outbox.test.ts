import assert from 'node:assert/strict';
import { type TestContext, after, before, test } from 'node:test';
import { Guard, Producer } from 'escrow-client';
import { postgres } from 'escrow-client/pg';
import { type TestBroker, startBroker } from 'escrow-client/testing';
import { Pool } from 'pg';
import { PATIENCE_MS, PATIENT, bodiesOn, closing, eventually, fresh, killConnection, urlOf } from './support';

let broker: TestBroker;
let pool: Pool;
before(async () => {
  broker = await startBroker();
  pool = new Pool({ connectionString: urlOf('postgres') });
});
after(() => Promise.all([broker.close(), pool.end()]));

async function attach(t: TestContext, table: string, createTable = true) {
  const errors: string[] = [];
  const onError = ({ message }: Error) => errors.push(message);
  const producer = closing(t, new Producer({ brokers: broker.address, group: table, ...PATIENT, onError }));
  const guard = await Guard.attach(producer, postgres(pool), {
    table,
    createTable,
    ownConnections: postgres(new Pool({ connectionString: urlOf('postgres'), application_name: table })),
    prepareTimeoutMs: PATIENCE_MS,
    releaseWaitMs: PATIENCE_MS,
  });
  return {
    guard,
    send: (body: string, orderingKey?: string) =>
      guard.transaction(({ send }) => send({ topic: table, body, orderingKey })),
    warning: (pattern: RegExp) => eventually(() => errors.some((text) => pattern.test(text))),
  };
}

test('nothing overtakes the rows of an outbox that cannot be read for a while', async (t) => {
  const table = fresh('guard');
  await broker.kill();
  const { send, warning } = await attach(t, table);
  await send('placed', 'k');
  await pool.query(`ALTER TABLE ${table}_outbox RENAME TO ${table}_hidden`);
  await warning(/no table/);
  await broker.restart();
  await eventually(() =>
    send('unrelated').then(
      () => true,
      () => false,
    ),
  );
  await assert.rejects(send('overtaking', 'k'), /no table/);
  await pool.query(`ALTER TABLE ${table}_hidden RENAME TO ${table}_outbox`);
  await send('cancelled', 'k');
  await eventually(async () => (await bodiesOn(broker, table)).length === 3);
  assert.deepEqual(await bodiesOn(broker, table), ['unrelated', 'placed', 'cancelled']);
});

test('an outbox that a power cut would empty is refused, at the start and later', async (t) => {
  const table = fresh('guard');
  await (await attach(t, table)).guard.close();
  await pool.query(`ALTER TABLE ${table}_outbox SET UNLOGGED`);
  await assert.rejects(attach(t, table), /unlogged/);
  await pool.query(`ALTER TABLE ${table}_outbox RENAME TO ${table}_hidden`);
  const { warning } = await attach(t, table, false);
  await pool.query(`ALTER TABLE ${table}_hidden RENAME TO ${table}_outbox`);
  await warning(/unlogged/);
});

test('the guard replaces its own connections when they die', async (t) => {
  const table = fresh('guard');
  const { guard } = await attach(t, table);
  const own = await pool.query<{ pid: number }>('SELECT pid FROM pg_stat_activity WHERE application_name = $1', [
    table,
  ]);
  assert.ok(own.rows.length > 0);
  for (const { pid } of own.rows) await killConnection('postgres', pid);
  assert.equal((await guard.backlog()).messages, 0);
});
