import assert from 'node:assert/strict';
import { type TestContext, after, before, test } from 'node:test';
import { Guard, Inbox, Producer, isOutcomeUnknown } from 'escrow-client';
import { type TestBroker, startBroker } from 'escrow-client/testing';
import type { Knex } from 'knex';
import type { EntityManager } from 'typeorm';
import { STACKS } from './stacks';
import { PATIENCE_MS, PATIENT, bodiesOn, eventually, fresh, killConnection } from './support';

let broker: TestBroker;
// No check-back comes to make good what the guard leaves undone.
before(async () => (broker = await startBroker({ args: ['--check-after', '1h'] })));
after(() => broker.close());

const failure = new Error('out of stock');
const fail = () => Promise.reject(failure);
const ignore = () => {};

async function openShop(t: TestContext, { open, server }: (typeof STACKS)[number], prepareTimeoutMs: number) {
  const [stack, topic, orders] = [await open(), fresh('orders'), fresh('orders')];
  const producer = new Producer({ brokers: broker.address, group: fresh('shop'), ...PATIENT });
  t.after(() => producer.close().then(() => stack.close()));
  await stack.query(stack.root, `CREATE TABLE ${orders} (item VARCHAR(20) PRIMARY KEY)`);
  const options = { createTable: true, table: fresh('guard'), prepareTimeoutMs, releaseWaitMs: PATIENCE_MS };
  const guard = await Guard.attach(producer, stack.database, options);
  const insert = (transaction: unknown, item: string) =>
    stack.query(transaction, `INSERT INTO ${orders} VALUES ('${item}')`);
  const rows = async () =>
    (await stack.query(stack.root, `SELECT item FROM ${orders} ORDER BY item`)).map(({ item }) => item);
  return {
    stack,
    server,
    producer,
    guard,
    insert,
    rows,
    topic,
    transaction: <T>(work: (transaction: unknown) => Promise<T>) => stack.transaction(stack.root, work),
    place: (transaction: unknown, item: string) =>
      insert(transaction, item).then(() => guard.send(transaction, { topic, body: item, orderingKey: 'k' })),
    /** A half that was left undecided would hold back the later ones, which have its ordering key. */
    async expect(items: string[]) {
      await producer.close({ timeoutMs: PATIENCE_MS });
      assert.deepEqual(
        { rows: await rows(), messages: await bodiesOn(broker, topic) },
        { rows: items, messages: items },
      );
    },
    async inboxWithMessage() {
      const other = fresh('payments');
      await producer.send({ topic: other, body: '' });
      const inbox = await Inbox.open(stack.database, { group: 'billing', createTable: true, table: fresh('inbox') });
      return { inbox, message: (await broker.messages(other))[0]! };
    },
  };
}

function testEach(
  name: string,
  body: (shop: Awaited<ReturnType<typeof openShop>>) => Promise<void>,
  prepareTimeoutMs = PATIENCE_MS,
): void {
  for (const stack of STACKS)
    test(`${stack.name}: ${name}`, async (t) => body(await openShop(t, stack, prepareTimeoutMs)));
}

testEach('messages follow commits, rollbacks and savepoints', async (shop) => {
  const { stack, place } = shop;
  await assert.rejects(
    shop.transaction((outer) => stack.transaction(outer, (inner) => place(inner, 'undone')).then(fail)),
    failure,
  );
  await shop.transaction((outer) =>
    stack.transaction(outer, (inner) => place(inner, 'alone').then(fail)).catch(ignore),
  );
  const value = await shop.transaction(async (outer) => {
    await stack.transaction(outer, (inner) => place(inner, 'first').then(fail)).catch(ignore);
    await place(outer, 'a');
    await stack.transaction(outer, async (inner) => {
      await place(inner, 'b');
      await stack.transaction(inner, (innermost) => place(innermost, 'deep').then(fail)).catch(ignore);
    });
    return 17;
  });
  assert.equal(value, 17);
  await shop.expect(['a', 'b']);
  const [a, b] = await broker.messages(shop.topic);
  assert.equal(a!.transactionId, b!.transactionId);
});

testEach('a transaction may be ended by hand, and a send need not be awaited', async (shop) => {
  const undone = await shop.stack.begin();
  await shop.place(undone.transaction, 'undone');
  await undone.rollback();
  const done = await shop.stack.begin();
  await shop.insert(done.transaction, 'a');
  const sending = shop.guard.send(done.transaction, { topic: shop.topic, body: 'a' });
  await Promise.all([done.commit(), sending]);
  await assert.rejects(shop.guard.send(done.transaction, { topic: shop.topic, body: 'late' }), /open transaction/);
  await assert.rejects(shop.guard.send(shop.stack.root, { topic: shop.topic, body: 'outside' }), /open transaction/);
  await assert.rejects(shop.guard.transaction(ignore), /guard\.send/);
  await shop.expect(['a']);
});

testEach('a transaction that the database has given up does not pass for committed', async (shop) => {
  await assert.rejects(
    shop.transaction(async (transaction) => {
      await shop.place(transaction, 'undone');
      // A swallowed error in PostgreSQL, and what a swallowed deadlock does in MySQL.
      await (
        shop.server === 'postgres' ? shop.insert(transaction, 'undone') : shop.stack.query(transaction, 'ROLLBACK WORK')
      ).catch(ignore);
    }),
    /aborted|ended during the work/,
  );
  if (shop.server === 'postgres') {
    const deferred = fresh('deferred');
    await shop.stack.query(
      shop.stack.root,
      `CREATE TABLE ${deferred} (n INTEGER UNIQUE DEFERRABLE INITIALLY DEFERRED)`,
    );
    await assert.rejects(
      shop.transaction(async (transaction) => {
        await shop.place(transaction, 'refused');
        await shop.stack.query(transaction, `INSERT INTO ${deferred} VALUES (1), (1)`);
      }),
      /duplicate key/,
    );
  }
  await shop.transaction((transaction) => shop.place(transaction, 'a'));
  await shop.expect(['a']);
});

testEach(
  'work goes on while the broker is away',
  async (shop) => {
    await broker.kill();
    try {
      for (const item of ['a', 'b']) await shop.transaction((transaction) => shop.place(transaction, item));
      await assert.rejects(
        shop.transaction((transaction) => shop.place(transaction, 'undone').then(fail)),
        failure,
      );
      assert.equal((await shop.guard.backlog()).messages, 2);
    } finally {
      await broker.restart();
    }
    await eventually(async () => (await bodiesOn(broker, shop.topic)).length === 2);
    await shop.expect(['a', 'b']);
  },
  100,
);

test('a close does not wait for a broker that is away', { timeout: PATIENCE_MS / 2 }, async (t) => {
  const shop = await openShop(t, STACKS[0]!, 100);
  await broker.kill();
  t.after(() => broker.restart());
  await shop.transaction((transaction) => shop.place(transaction, 'a'));
  await assert.rejects(
    shop.transaction((transaction) => shop.place(transaction, 'undone').then(fail)),
    failure,
  );
  await shop.producer.close({ timeoutMs: PATIENCE_MS });
});

testEach('the inbox runs work once, and never records work that failed', async (shop) => {
  const { inbox, message } = await shop.inboxWithMessage();
  const join = (transaction: unknown, item: string) =>
    inbox.join(transaction, message, () => shop.place(transaction, item));
  await assert.rejects(
    shop.transaction((transaction) => join(transaction, 'undone').then(fail)),
    failure,
  );
  await assert.rejects(
    shop.transaction((transaction) => inbox.join(transaction, message, fail).catch(ignore)),
    /work has failed/,
  );
  await shop.transaction((outer) =>
    shop.stack.transaction(outer, (inner) => inbox.join(inner, message, fail)).catch(ignore),
  );
  assert.deepEqual(await shop.transaction((transaction) => join(transaction, 'a')), { repeated: false });
  assert.deepEqual(await shop.transaction((transaction) => join(transaction, 'again')), { repeated: true });
  await shop.expect(['a']);
});

testEach("after the work's own COMMIT the outcome is unknown", async (shop) => {
  await assert.rejects(
    shop.transaction((transaction) =>
      shop.place(transaction, 'a').then(() => shop.stack.query(transaction, 'COMMIT WORK')),
    ),
    isOutcomeUnknown,
  );
});

testEach('a connection that dies in a transaction fails that one, and not the process', async (shop) => {
  await assert.rejects(
    shop.transaction(async (transaction) => {
      await shop.place(transaction, 'undone');
      const own = shop.server === 'postgres' ? 'pg_backend_pid()' : 'CONNECTION_ID()';
      const [row] = await shop.stack.query(transaction, `SELECT ${own} AS id`);
      await killConnection(shop.server, Number(row!.id));
    }),
  );
  await shop.transaction((transaction) => shop.place(transaction, 'a'));
  await shop.expect(['a']);
});

for (const stack of STACKS.filter(({ name }) => name.startsWith('Knex'))) {
  test(`${stack.name}: messages follow a commit however it is called`, async (t) => {
    const shop = await openShop(t, stack, PATIENCE_MS);
    const knex = shop.stack.root as Knex;
    await knex.transaction(
      (trx) =>
        void Promise.resolve()
          .then(() => shop.place(trx, 'a'))
          // eslint-disable-next-line @typescript-eslint/unbound-method -- As Knex's manual has it.
          .then(trx.commit, trx.rollback),
    );
    // Knex commits a second time when the promise resolves.
    await knex.transaction((trx) => shop.place(trx, 'b').then(() => void trx.commit()));
    const { inbox, message } = await shop.inboxWithMessage();
    await assert.rejects(
      knex.transaction((trx) => void inbox.join(trx, message, fail).catch(() => void trx.commit())),
      /work has failed/,
    );
    await shop.expect(['a', 'b']);
  });
}

test("Knex's commit rejects when the COMMIT fails, so that no ack follows", async (t) => {
  const shop = await openShop(t, STACKS[0]!, PATIENCE_MS);
  const [knex, deferred] = [shop.stack.root as Knex, fresh('deferred')];
  await knex.raw(`CREATE TABLE ${deferred} (n INTEGER UNIQUE DEFERRABLE INITIALLY DEFERRED)`);
  const { inbox, message } = await shop.inboxWithMessage();
  const trx = await knex.transaction();
  await inbox.join(trx, message, () => trx.raw(`INSERT INTO ${deferred} VALUES (1), (1)`));
  await assert.rejects(trx.commit(), /duplicate key/);
});

for (const stack of STACKS.filter(({ name }) => name.startsWith('TypeORM'))) {
  test(`${stack.name}: a refused commit leaves no open transaction in the pool`, async (t) => {
    const shop = await openShop(t, stack, PATIENCE_MS);
    const { inbox, message } = await shop.inboxWithMessage();
    const manager = (await shop.stack.begin()).transaction as EntityManager;
    await inbox.join(manager, message, () => shop.place(manager, 'undone').then(fail)).catch(ignore);
    await assert.rejects(manager.queryRunner!.commitTransaction(), /work has failed/);
    await manager.queryRunner!.release();
    await shop.transaction((transaction) => shop.place(transaction, 'a'));
    await shop.expect(['a']);
  });
}
