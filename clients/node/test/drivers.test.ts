import assert from 'node:assert/strict';
import { type TestContext, after, before, test } from 'node:test';
import { type Database, Guard, Inbox, Producer, isOutcomeUnknown } from 'escrow-client';
import { mysql } from 'escrow-client/mysql2';
import { postgres } from 'escrow-client/pg';
import { type TestBroker, startBroker } from 'escrow-client/testing';
import { createPool as createCallbackPool } from 'mysql2';
import { createPool } from 'mysql2/promise';
import { Pool, type PoolClient } from 'pg';
import { PATIENCE_MS, PATIENT, bodiesOn, fresh, killConnection, urlOf } from './support';

let broker: TestBroker;
before(async () => (broker = await startBroker({ args: ['--check-after', '1h'] })));
after(() => broker.close());

type Opened = [Database<{ query(sql: string): Promise<unknown> }>, { end(): unknown }];

const POOLS: Record<string, () => Opened> = {
  'pg with parsers of its own': () => {
    const pool = new Pool({
      connectionString: urlOf('postgres'),
      max: 1,
      types: { getTypeParser: () => () => 'mangled' },
    });
    return [postgres(pool), pool];
  },
  'pg that does not keep the status of transactions': () => {
    const pool = new Pool({ connectionString: urlOf('postgres'), max: 1 });
    return [postgres(pool.on('connect', (client) => Object.assign(client, { getTransactionStatus: undefined }))), pool];
  },
  'mysql2 that counts found rows': () => {
    const pool = createPool({
      uri: urlOf('mysql'),
      connectionLimit: 1,
      namedPlaceholders: true,
      nestTables: true,
      typeCast: () => 'mangled',
    });
    return [mysql(pool), pool];
  },
  'mysql2 with callbacks that counts changed rows': () => {
    const pool = createCallbackPool({ uri: urlOf('mysql'), connectionLimit: 1, flags: ['-FOUND_ROWS'] });
    return [
      mysql(pool.on('connection', (connection) => connection.query("SET sql_mode = 'NO_BACKSLASH_ESCAPES'"))),
      pool,
    ];
  },
};

async function attach(t: TestContext, [database, pool]: Opened) {
  const producer = new Producer({ brokers: broker.address, group: fresh('shop'), ...PATIENT });
  t.after(() => producer.close().then(() => pool.end()));
  const patient = { prepareTimeoutMs: PATIENCE_MS, releaseWaitMs: PATIENCE_MS };
  const table = fresh('guard');
  return {
    database,
    table,
    topic: fresh('orders'),
    guard: await Guard.attach(producer, database, { createTable: true, table, ...patient }),
  };
}

for (const [name, open] of Object.entries(POOLS)) {
  test(`${name}: a message passes the guard and the inbox once`, async (t) => {
    const { guard, database, topic } = await attach(t, open());
    assert.equal(await guard.transaction(({ send }) => (send({ topic, body: 'a', orderingKey: "it's \\ ?" }), 17)), 17);
    const inbox = await Inbox.open(database, { group: "o'clock\\?", createTable: true, table: fresh('inbox') });
    const [message] = await broker.messages(topic);
    const handle = () => inbox.transaction(message!, ({ send }) => send({ topic, body: 'b' }), { guard });
    assert.deepEqual(
      [await handle(), await handle(), await handle()].map(({ repeated }) => repeated),
      [false, true, true],
    );
    assert.deepEqual(await bodiesOn(broker, topic), ['a', 'b']);
  });

  test(`${name}: nothing is sent after an abort, a swallowed bad message or the work's own COMMIT`, async (t) => {
    const { guard, topic } = await attach(t, open());
    const message = { topic, body: 'undone' };
    const stop = new AbortController();
    await assert.rejects(
      guard.transaction(({ send }) => (send(message), stop.abort()), { signal: stop.signal }),
      { name: 'AbortError' },
    );
    await assert.rejects(
      guard.transaction(({ send }) => (send(message), assert.throws(() => send({ topic: '?', body: '' })))),
      /illegal topic/,
    );
    await assert.rejects(
      guard.transaction(({ db, send }) => (send(message), db.query('COMMIT'))),
      isOutcomeUnknown,
    );
    const late = await guard.transaction(({ send }) => send);
    assert.throws(() => late(message), /work has returned/);
    assert.deepEqual(await bodiesOn(broker, topic), []);
  });

  test(`${name}: a joined transaction follows the database`, async (t) => {
    const { guard, database, topic } = await attach(t, open());
    const connection = await database.borrow();
    const client = connection.client!;
    try {
      await assert.rejects(
        guard.join(client, () => {}),
        /no transaction/,
      );
      for (const ending of ['ROLLBACK', 'COMMIT']) {
        await client.query('BEGIN');
        const joined = await guard.join(client, ({ send }) => send({ topic, body: ending, orderingKey: 'k' }));
        await assert.rejects(
          guard.transaction(() => {}, { client }),
          /is in a transaction/,
        );
        await client.query(ending);
        assert.equal(await joined.settle(), ending === 'COMMIT');
      }
    } finally {
      await connection.release(false);
    }
    assert.deepEqual(await bodiesOn(broker, topic), ['COMMIT']);
  });
}

test("a pool's connection listeners apply to the guard's own connections", async (t) => {
  const schema = fresh('tenant');
  const pool = new Pool({ connectionString: urlOf('postgres') }).on(
    'connect',
    (client) => void client.query(`SET search_path = ${schema}`),
  );
  await pool.query(`CREATE SCHEMA ${schema}`);
  const { table } = await attach(t, [postgres(pool), pool]);
  assert.equal((await pool.query(`SELECT FROM ${schema}.${table}`)).rowCount, 2);
});

test('a connection of mysql2 goes back to its pool with autocommit on', async (t) => {
  const pool = createPool({ uri: urlOf('mysql'), connectionLimit: 1 });
  const { guard } = await attach(t, [mysql(pool), pool]);
  for (const work of [() => {}, () => Promise.reject(new Error('out of stock'))]) {
    await guard.transaction(work).catch(() => {});
    assert.deepEqual((await pool.query('SELECT @@autocommit + 0 AS value'))[0], [{ value: 1 }]);
  }
});

test('a connection of pg that dies during the work fails the transaction, and not the process', async (t) => {
  const pool = new Pool({ connectionString: urlOf('postgres'), max: 1 });
  const { guard, topic } = await attach(t, [postgres(pool), pool]);
  await assert.rejects(
    guard.transaction(async ({ db, send }) => {
      send({ topic, body: 'undone' });
      await db.query('SELECT pg_terminate_backend(pg_backend_pid())');
    }),
    { code: '57P01' },
  );
  await guard.transaction(({ send }) => send({ topic, body: 'a' }));
  assert.deepEqual(await bodiesOn(broker, topic), ['a']);
});

test('a connection of mysql2 that dies during the work fails the transaction, and not the process', async (t) => {
  const pool = createPool({ uri: urlOf('mysql'), connectionLimit: 1 });
  const { guard, topic } = await attach(t, [mysql(pool), pool]);
  await assert.rejects(
    guard.transaction(({ db, send }) => {
      send({ topic, body: 'undone' });
      return killConnection('mysql', (db as unknown as { threadId: number }).threadId);
    }),
  );
  await guard.transaction(({ send }) => send({ topic, body: 'a' }));
  assert.deepEqual(await bodiesOn(broker, topic), ['a']);
});

test('work that releases its connection by habit still has its messages sent', async (t) => {
  const pool = new Pool({ connectionString: urlOf('postgres'), max: 1, idleTimeoutMillis: 0 });
  const { guard, topic } = await attach(t, [postgres(pool), pool]);
  await guard.transaction(({ db, send }) => (send({ topic, body: 'a' }), (db as PoolClient).release()));
  assert.deepEqual(await bodiesOn(broker, topic), ['a']);
});

test('pg: a transaction takes three round trips, and notices work that goes on in another one', async (t) => {
  const pool = new Pool({ connectionString: urlOf('postgres'), max: 1 });
  const { guard, topic } = await attach(t, [postgres(pool), pool]);
  const client = await pool.connect();
  try {
    const query = t.mock.method(client, 'query');
    await guard.transaction(({ send }) => send({ topic, body: 'a', orderingKey: 'k' }), { client });
    assert.equal(query.mock.callCount(), 3);
    for (const ending of ['ROLLBACK', 'COMMIT']) {
      await assert.rejects(
        guard.transaction(({ db, send }) => (send({ topic, body: ending }), db.query(`${ending} AND CHAIN`)), {
          client,
        }),
        isOutcomeUnknown,
      );
    }
  } finally {
    client.release();
  }
  assert.deepEqual(await bodiesOn(broker, topic), ['a']);
});
