import assert from 'node:assert/strict';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, before, test } from 'node:test';
import { type Message, Producer, type TlsOptions, isOutcomeUnknown } from 'escrow-client';
import { type TestBroker, startBroker } from 'escrow-client/testing';
import { PATIENCE_MS, PATIENT, bodiesOn, closing, eventually, fresh, run } from './support';

let broker: TestBroker;
before(async () => (broker = await startBroker()));
after(() => broker.close());

const options = () => ({ brokers: broker.address, group: fresh('shop'), ...PATIENT });

test('a message comes back as it was when it was sent', async (t) => {
  const producer = closing(t, new Producer(options()));
  const topic = fresh('orders');
  const event = { source: '/shop', id: '1', type: 'placed', subject: 'é', fingerprint: 2n ** 64n - 1n };
  const fields = { topic, tag: 'placed', keys: ['17'], properties: { région: '🫖' }, orderingKey: 'k', event };
  const body = new Uint8Array([0, 255]);
  const sending = producer.send([
    { ...fields, body },
    { topic, body: '' },
  ]);
  body.fill(1);
  const { id, placements } = await sending;
  assert.deepEqual(
    placements.map(({ offset }) => offset),
    [0, 1],
  );
  const [first, second] = await broker.messages(topic);
  for (const [name, value] of Object.entries({ ...fields, id, body: Buffer.from([0, 255]) }))
    assert.deepEqual(first![name as 'id'], value);
  assert.deepEqual([second!.id, second!.body], [`${id}.1`, Buffer.alloc(0)]);
});

test('a bad message names its fault, and harms none that travels with it', async (t) => {
  const producer = closing(t, new Producer(options()));
  const topic = fresh('orders');
  const faults: [object, RegExp][] = [
    [{ body: { item: 'teapot' } }, /JSON\.stringify/],
    [{ tag: 'half \ud83e' }, /lone surrogate/],
    [{ orderingKey: 17 }, /ordering key must be a string/],
    [{ keys: '17' }, /array of strings/],
    [{ properties: new Map([['a', 'b']]) }, /plain object/],
    [{ properties: { amount: 5 } }, /property amount must be a string/],
    [{ deliverAt: new Date('soon') }, /valid Date/],
    [{ topic: '%DLQ%billing' }, /reserved/],
    [{ body: Buffer.alloc(4 * 2 ** 20 + 1) }, /over the limit/],
  ];
  await Promise.all([
    ...faults.map(([fault, message]) =>
      assert.rejects(producer.send({ topic, body: '', ...fault }), { message, outcome: 'not-done' }),
    ),
    producer.send({ topic, body: 'good' }),
  ]);
  assert.deepEqual(await bodiesOn(broker, topic), ['good']);
});

test('sends that nobody awaits keep their order over a crash of the broker', async (t) => {
  const producer = closing(t, new Producer(options()));
  const topic = fresh('orders');
  const bodies = Array.from({ length: 3000 }, (_, index) => String(index));
  const sends = bodies.map((body) => producer.send({ topic, body }));
  await sends[0];
  await broker.restart();
  await Promise.all(sends);
  assert.deepEqual(await bodiesOn(broker, topic), bodies);
});

test('an abort says whether the send may have taken effect', async (t) => {
  const producer = closing(t, new Producer(options()));
  const topic = fresh('orders');
  await producer.send({ topic, body: 'first' });
  await new Promise(setImmediate);
  const [early, late] = [new AbortController(), new AbortController()];
  const queued = producer.send({ topic, body: 'queued' }, { signal: early.signal });
  const written = producer.send({ topic, body: 'written' }, { signal: late.signal });
  early.abort('no longer wanted');
  // The frame is written in the same turn of the event loop, and no reply can be read before the next.
  setImmediate(() => late.abort());
  await assert.rejects(queued, { name: 'AbortError', outcome: 'not-done', cause: 'no longer wanted' });
  await assert.rejects(written, isOutcomeUnknown);
  await assert.rejects(producer.send({ topic, body: 'too late' }, { signal: late.signal }), { outcome: 'not-done' });
  await producer.send({ topic, body: 'last' });
  assert.deepEqual(await bodiesOn(broker, topic), ['first', 'written', 'last']);
});

test('the send buffer is bounded, and a closed producer refuses', async () => {
  const producer = new Producer({ ...options(), maxBufferedSends: 1 });
  const message: Message = { topic: fresh('orders'), body: '' };
  const first = producer.send(message);
  await assert.rejects(producer.send(message), { code: 'BUFFER_FULL' });
  await producer.close({ timeoutMs: PATIENCE_MS });
  assert.equal((await first).placements.length, 1);
  await assert.rejects(producer.send(message), { code: 'CLOSED', outcome: 'not-done' });
});

test('the verdict of local work decides, and the check-back does if the work throws', async (t) => {
  const checked: string[] = [];
  const producer = closing(
    t,
    new Producer({ ...options(), onCheck: ({ messages }) => (checked.push(messages[0]!.text()), 'commit') }),
  );
  const topic = fresh('orders');
  assert.equal((await producer.sendInTransaction({ topic, body: 'kept' }, () => 'commit')).committed, true);
  assert.equal((await producer.sendInTransaction({ topic, body: 'dropped' }, () => 'rollback')).committed, false);
  const failing = producer.sendInTransaction({ topic, body: 'unsure' }, () => Promise.reject(new Error('lost')), {
    checkAfterMs: 1,
  });
  await assert.rejects(failing, { code: 'UNDECIDED', outcome: 'unknown' });
  await eventually(async () => (await bodiesOn(broker, topic)).length === 2);
  assert.deepEqual([await bodiesOn(broker, topic), checked[0]], [['kept', 'unsure'], 'unsure']);
});

test('a delayed message can be recalled, and one that is out cannot', async (t) => {
  const producer = closing(t, new Producer(options()));
  const topic = fresh('orders');
  const delayed = await producer.send({ topic, body: '', deliverAt: new Date(Date.now() + 3_600_000) });
  assert.equal(delayed.placements[0]!.offset, undefined);
  await producer.recall(delayed.id);
  await assert.rejects(producer.recall((await producer.send({ topic, body: '' })).id), { code: 'TOO_LATE' });
});

test('a broker that asks for a client certificate gets it', async (t) => {
  const folder = await mkdtemp(join(tmpdir(), 'escrow-tls-'));
  t.after(() => rm(folder, { recursive: true }));
  const [certFile, keyFile] = [join(folder, 'certificate.pem'), join(folder, 'key.pem')];
  const selfSigned = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=broker.test';
  await run('openssl', [...selfSigned.split(' '), '-out', certFile, '-keyout', keyFile]);
  const secure = closing(
    t,
    await startBroker({ args: ['--tls-cert', certFile, '--tls-key', keyFile, '--tls-client-ca', certFile] }),
  );
  const send = (tls: TlsOptions, requestTimeoutMs: number) =>
    closing(t, new Producer({ brokers: secure.address, group: 'shop', tls, requestTimeoutMs })).send({
      topic: 'orders',
      body: '',
    });
  const trusting = { caFile: certFile, serverName: 'broker.test' };
  await assert.rejects(send(trusting, 300), { outcome: 'not-done' });
  assert.equal((await send({ ...trusting, certFile, keyFile }, PATIENCE_MS)).placements[0]!.offset, 0);
});

test("the benchmark's load runs", async () => {
  const flags = ['--broker', broker.address, '--warm-up', '0.1', '--seconds', '0.1'];
  const { stdout } = await run(process.execPath, [join(__dirname, '../bench/load.js'), ...flags]);
  assert.match(stdout, /^escrow: \d+ transactions\/s \(64 in flight, 1024 bytes\)/);
  assert.ok((await broker.messages('node-load')).length >= 64);
});

test('bad options and a missing broker are named', async (t) => {
  assert.throws(() => new Producer({ ...options(), brokers: 'http://localhost:8081' }), /write HOST:PORT/);
  assert.throws(() => new Producer({ ...options(), accessKey: 'shop' }), /with its secret/);
  assert.throws(() => new Producer({ ...options(), tls: { caFile: __filename } }), /holds no unencrypted PEM/);
  await assert.rejects(startBroker({ program: 'no-such-broker' }), /cannot run no-such-broker/);
  await broker.kill();
  await assert.rejects(closing(t, new Producer(options())).ready(), {
    code: 'UNAVAILABLE',
    message: /escrow-broker is running/,
  });
  await broker.restart();
});
