import assert from 'node:assert/strict';
import { getEventListeners, once } from 'node:events';
import { type AddressInfo, type Socket, connect, createServer } from 'node:net';
import { type TestContext, after, before, test } from 'node:test';
import { Consumer, Producer, temporaryTopic } from 'escrow-client';
import { type TestBroker, startBroker } from 'escrow-client/testing';
import { PATIENCE_MS, PATIENT, closing, eventually, fresh } from './support';

let broker: TestBroker;
before(async () => (broker = await startBroker()));
after(() => broker.close());

async function topicWith(t: TestContext, ...bodies: string[]) {
  const topic = fresh('orders');
  const errors: Error[] = [];
  const options = {
    brokers: broker.address,
    group: fresh('billing'),
    ...PATIENT,
    onError: (error: Error) => errors.push(error),
  };
  const producer = closing(t, new Producer(options));
  const send = (...more: string[]) => producer.send(more.map((body) => ({ topic, body })));
  await send(...bodies);
  return { topic, send, errors, options, consumer: closing(t, new Consumer(options)) };
}

/** It stands before the broker, and swallows the replies while `losing` is set. */
async function startProxy() {
  const sockets: Socket[] = [];
  const server = createServer((near) => {
    const far = connect(Number(broker.address.split(':')[1]), '127.0.0.1');
    sockets.push(
      near.on('error', () => {}),
      far.on('error', () => {}),
    );
    near.pipe(far).on('data', (chunk: Buffer) => proxy.losing || near.write(chunk));
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  const proxy = {
    address: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    losing: false,
    cut: () => sockets.splice(0).forEach((socket) => socket.destroy()),
  };
  return proxy;
}

test('leaving a loop retries the message in hand, and gives back the rest', async (t) => {
  const { topic, consumer } = await topicWith(t, 'a', 'b', 'c', 'd');
  for await (const message of consumer.messages(topic, { leaseMs: 3_600_000 })) {
    if (message.text() === 'b') break;
    await message.ack();
  }
  const rest: string[] = [];
  for await (const message of consumer.messages(topic)) {
    await message.ack();
    if (rest.push(message.text()) === 3) break;
  }
  assert.deepEqual(rest.sort(), ['b', 'c', 'd']);
});

test('a signal or a close ends a loop that waits', async (t) => {
  const { topic, consumer, send } = await topicWith(t, 'a');
  const stop = new AbortController();
  const seen: string[] = [];
  for await (const message of consumer.messages(topic, { signal: stop.signal })) {
    seen.push(message.text());
    void message.ack().then(() => stop.abort());
  }
  await send('b');
  for await (const message of consumer.messages(topic)) {
    seen.push(message.text());
    void message.ack().then(() => consumer.close({ timeoutMs: PATIENCE_MS }));
  }
  assert.deepEqual(seen, ['a', 'b']);
});

test('a close lets a loop finish the message in hand', async (t) => {
  const { topic, consumer } = await topicWith(t, 'a', 'b');
  const other = await topicWith(t, 'c');
  const seen: string[] = [];
  for await (const message of consumer.messages(topic)) {
    void consumer.close({ timeoutMs: PATIENCE_MS });
    await other.send('some work');
    await message.ack();
    seen.push(message.text());
  }
  assert.deepEqual(seen, ['a']);
});

test('an aborted pull takes no message, and many pulls share one listener', async (t) => {
  const { topic, consumer, send } = await topicWith(t, 'a');
  await (await consumer.pull(topic))[0]!.ack();
  const stop = new AbortController();
  const waiting = { waitMs: PATIENCE_MS, leaseMs: 3_600_000 };
  const pulls = Array.from({ length: 20 }, () => consumer.pull(topic, { ...waiting, signal: stop.signal }));
  assert.deepEqual(await consumer.pull(topic), []);
  assert.equal(getEventListeners(stop.signal, 'abort').length, 1);
  stop.abort();
  await Promise.all([
    send('b'),
    ...pulls.map((pull) => assert.rejects(pull, { name: 'AbortError', outcome: 'not-done' })),
  ]);
  assert.deepEqual(
    (await consumer.pull(topic, waiting)).map((message) => message.text()),
    ['b'],
  );
});

test('a signal closes a subscription, whose running handler finishes and is acknowledged', async (t) => {
  const { topic, consumer } = await topicWith(t, 'a', 'b');
  const stop = new AbortController();
  const handled: string[] = [];
  const subscription = await consumer.subscribe(
    topic,
    async (message) => {
      stop.abort();
      await new Promise(setImmediate);
      handled.push(message.text());
    },
    { signal: stop.signal },
  );
  await subscription.closed;
  assert.deepEqual(handled, ['a']);
  assert.deepEqual(
    (await consumer.pull(topic, { waitMs: PATIENCE_MS })).map((message) => message.text()),
    ['b'],
  );
});

test("a handler's exception is reported, and a bad filter fails at once", async (t) => {
  const { topic, consumer, errors } = await topicWith(t, 'a');
  await assert.rejects(
    consumer.subscribe(topic, () => {}, { filter: { sql: 'amount >' } }),
    { code: 'INVALID_FILTER' },
  );
  const cause = new Error('no ink');
  await consumer.subscribe(topic, () => Promise.reject(cause));
  await eventually(() => errors.some((error) => error.cause === cause));
});

test('a subscription may start while the broker is away', async (t) => {
  const { topic, options } = await topicWith(t, 'a');
  await broker.kill();
  const handled: string[] = [];
  await closing(t, new Consumer(options)).subscribe(topic, (message) => handled.push(message.text()));
  await broker.restart();
  await eventually(() => handled.includes('a'));
});

test('a replay starts where it is told to, and leaves the group alone', async (t) => {
  const { topic, consumer } = await topicWith(t, 'a', 'b', 'c');
  const offsets: number[] = [];
  for await (const { offset } of consumer.read(topic, { start: 1 })) offsets.push(offset);
  assert.deepEqual(offsets, [1, 2]);
  assert.equal((await consumer.pull(topic)).length, 3);
});

test('a retry whose reply was lost, and whose repeat finds the lease gone, has an unknown outcome', async (t) => {
  const { topic, options, consumer } = await topicWith(t, 'a');
  const proxy = await startProxy();
  const pull = { waitMs: PATIENCE_MS, leaseMs: 3_600_000 };
  const [message] = await closing(t, new Consumer({ ...options, brokers: proxy.address })).pull(topic, pull);
  proxy.losing = true;
  const refused = assert.rejects(message!.retry(0), { code: 'LEASE_LOST', outcome: 'unknown' });
  assert.equal((await consumer.pull(topic, pull)).length, 1);
  proxy.cut();
  proxy.losing = false;
  await refused;
});

test('a subscription outlives a handler that throws what has no text', async (t) => {
  const { topic, consumer } = await topicWith(t, 'a', 'b');
  const seen = new Set<string>();
  await consumer.subscribe(topic, (message) => {
    if (seen.add(message.text()).size === 1) throw Object.create(null);
  });
  await eventually(() => seen.size === 2);
});

test('a replay filters, and shows why a dead letter died', async (t) => {
  const { topic, consumer, options } = await topicWith(t, 'a');
  await (await consumer.pull(topic))[0]!.reject(new RangeError('no \ud800 ink'));
  const deaths = [];
  for await (const { death } of consumer.read(`%DLQ%${options.group}`)) deaths.push(death);
  assert.deepEqual(deaths, [{ cause: 'rejected', attempts: 1, reason: 'RangeError: no \ufffd ink' }]);
  for await (const { id } of consumer.read(topic, { filter: { jms: "JMSType = 'x'" } })) assert.fail(id);
});

test('an exclusive loop keeps others out until it is left', async (t) => {
  const { topic, consumer, send } = await topicWith(t, 'a');
  const options = { exclusive: true, lingerMs: 3_600_000 };
  for (const body of ['a', 'b']) {
    const loop = consumer.messages(topic, options);
    const message = (await loop.next()).value!;
    assert.equal(message.text(), body);
    await assert.rejects(consumer.messages(topic, options).next(), { code: 'IN_USE' });
    await message.ack();
    await loop.return();
    await send('b');
  }
});

test('a loop throws once its temporary topic has ended', async (t) => {
  const { options } = await topicWith(t, 'a');
  const [proxy, topic] = [await startProxy(), temporaryTopic()];
  const producer = closing(t, new Producer(options));
  const exists = () => producer.send({ topic, body: '' }).catch(() => false);
  const loop = closing(t, new Consumer({ ...options, brokers: proxy.address })).messages(topic, { lingerMs: 1 });
  const first = loop.next();
  await eventually(exists);
  await first;
  await eventually(async () => {
    proxy.cut();
    return !(await exists());
  });
  const drain = async () => {
    for await (const message of loop) assert.equal(message.topic, topic);
  };
  await assert.rejects(drain, { code: 'TOPIC_NOT_FOUND', message: /is gone with its messages/ });
});
