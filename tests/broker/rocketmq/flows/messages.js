// Plain, ordered and delayed messages, from a producer to a simple consumer.
'use strict';

const assert = require('node:assert/strict');
const { randomBytes } = require('node:crypto');
const {
  HOUR_MS, SQL, TOPIC, bodyOf, expectBodies, order, receive, rocketmq, startConsumer, startProducer,
} = require('../clients');

async function startAll(broker, consumerOptions) {
  await broker.start();
  return [await startProducer(broker), await startConsumer(broker, consumerOptions)];
}

exports.ArriveIntact = async broker => {
  const [producer, consumer] = await startAll(broker);
  const fields = { tag: 'paid', keys: ['17', 'eu'], properties: new Map([['street', 'Straße']]) };
  const bodies = [Buffer.from('naïve ☃'), Buffer.from([0, 0xff, 0]), randomBytes(300_000)];
  const receipts = [];
  for (const body of bodies) receipts.push(await producer.send(order(body, fields)));

  for (const [rank, message] of (await receive(consumer, 3)).entries()) {
    const { topic, tag, keys, properties, messageId, offset, deliveryAttempt } = message;
    assert.deepEqual({ topic, tag, keys, properties }, { topic: TOPIC, ...fields });
    assert.deepEqual([messageId, offset, deliveryAttempt], [receipts[rank].messageId, rank, 1]);
    assert.equal(receipts[rank].offset, rank);
    assert.ok(message.body.equals(bodies[rank]));
    await consumer.ack(message);
    await consumer.ack(message);
  }
  assert.equal((await broker.ctl('group', 'show', 'billing')).lag, 0);
};

exports.ABodyAtTheLimitArrivesThoughNodeTakesLess = async broker => {
  const [producer, consumer] = await startAll(broker);
  const body = Buffer.alloc(4 << 20, 'order ');
  await producer.send(order(body));
  assert.ok((await receive(consumer, 1))[0].body.equals(body));
};

exports.ABodyThatNodeCannotTakeIsADeadLetterAndBlocksNothing = async broker => {
  const [producer, consumer] = await startAll(broker);
  await producer.send(order(randomBytes(4 << 20)));
  await producer.send(order('next'));
  assert.deepEqual((await receive(consumer, 1)).map(bodyOf), ['next']);
  assert.equal((await broker.ctl('topic', 'show', '%DLQ%billing')).messages, 1);
};

exports.ReturnUntilAcknowledged = async broker => {
  const [producer, consumer] = await startAll(broker);
  await producer.send(order('again'));
  const askedAt = Date.now();
  const [first] = await receive(consumer, 1, 500);
  const [second] = await receive(consumer, 1);
  assert.ok(Date.now() - askedAt >= 499, 'it returned while invisible');
  await assert.rejects(consumer.ack(first), /delivered again/);

  await consumer.changeInvisibleDuration(second, 1);
  const [third] = await receive(consumer, 1, 1);
  await consumer.changeInvisibleDuration(third, HOUR_MS);
  await expectBodies(consumer, []);
  await consumer.ack(third);
  assert.deepEqual([first, second, third].map(message => message.deliveryAttempt), [1, 2, 3]);
  assert.equal((await broker.ctl('group', 'show', 'billing')).lag, 0);
};

exports.BecomeDeadLettersAfterTheLastAttempt = async broker => {
  await broker.start();
  const namespace = 'live';
  const { messageId } = await (await startProducer(broker, { namespace })).send(order('poison'));
  const consumer = await startConsumer(broker, { namespace });
  for (let attempt = 1; attempt <= 17; attempt++) await receive(consumer, 1, 1);
  await expectBodies(consumer, []);
  const audit = { namespace, topic: '%DLQ%billing', consumerGroup: 'audit' };
  const [dead] = await expectBodies(await startConsumer(broker, audit), ['poison']);
  assert.equal(dead.messageId, messageId);
};

exports.OfOneGroupComeOneAtATime = async broker => {
  const [producer, consumer] = await startAll(broker);
  for (const body of ['a1', 'a2', 'b1', 'b2']) {
    await producer.send(order(body, { messageGroup: body[0] }));
  }
  const [a1, b1] = await expectBodies(consumer, ['a1', 'b1']);
  assert.equal(a1.messageGroup, 'a');
  await consumer.ack(b1);
  await expectBodies(consumer, ['b2']);
  await consumer.ack(a1);
  await expectBodies(consumer, ['a2']);
};

exports.WaitForTheirTime = async broker => {
  const [producer, consumer] = await startAll(broker);
  await producer.send(order('in an hour', { delay: HOUR_MS }));
  const deliveryTimestamp = new Date(Date.now() + 700);
  await producer.send(order('soon', { deliveryTimestamp }));
  const [message] = await receive(consumer, 1);
  assert.ok(Date.now() >= deliveryTimestamp.getTime(), 'it came early');
  assert.deepEqual([bodyOf(message), message.deliveryTimestamp], ['soon', deliveryTimestamp]);
};

exports.CanBeRecalledUntilDue = async broker => {
  const [producer, consumer] = await startAll(broker);
  const waiting = await producer.send(order('waiting', { delay: HOUR_MS }));
  const recalled = await producer.recallMessage(TOPIC, waiting.recallHandle);
  assert.equal(recalled.messageId, waiting.messageId);
  const { history } = await broker.ctl('txn', 'show', waiting.recallHandle.split('.')[0]);
  assert.equal(history.at(-1).kind, 'recalled');

  const due = await producer.send(order('due', { delay: 1 }));
  assert.deepEqual((await receive(consumer, 1)).map(bodyOf), ['due']);
  await assert.rejects(producer.recallMessage(TOPIC, due.recallHandle), /cannot be recalled/);
};

exports.AreFilteredByTag = async broker => {
  const [producer, choosy] = await startAll(broker, { filter: 'paid || sent' });
  const tags = ['paid', 'PAID', undefined, 'sent', 'unsent'];
  for (const tag of tags) await producer.send(order(String(tag), { tag }));
  assert.deepEqual((await receive(choosy, 2)).map(bodyOf), ['paid', 'sent']);
  await expectBodies(await startConsumer(broker, { consumerGroup: 'audit' }), tags.map(String));
};

exports.AreFilteredBySql = async broker => {
  const sql = text => ({ filter: new rocketmq.FilterExpression(text, SQL) });
  const [producer, consumer] = await startAll(broker, sql("total > 100 AND TAGS = 'paid'"));
  for (const [tag, total] of [['paid', '20'], ['open', '300'], ['paid', '1000']]) {
    await producer.send(order(total, { tag, properties: new Map([['total', total]]) }));
  }
  assert.deepEqual((await receive(consumer, 1)).map(bodyOf), ['1000']);
  const mistaken = await startConsumer(broker, sql('total >'));
  await assert.rejects(mistaken.receive(1, HOUR_MS), /the filter .* is malformed/);
};

exports.OfTwoNamespacesStayApart = async broker => {
  await broker.start();
  for (const namespace of ['live', 'staging']) {
    await (await startProducer(broker, { namespace })).send(order(namespace));
  }
  for (const namespace of ['live', 'staging']) {
    const [message] = await expectBodies(await startConsumer(broker, { namespace }), [namespace]);
    assert.equal(message.topic, TOPIC);
  }
  await expectBodies(await startConsumer(broker), []);
  assert.equal((await broker.ctl('topic', 'show', 'live.orders')).groups[0].group, 'live.billing');
};

exports.CrossToAndFromTheNativeApi = async broker => {
  const [producer, consumer] = await startAll(broker);
  const { id } = await broker.ctl('send', TOPIC, 'native', '--tag', 'new', '--property', 'a=b');
  const [native] = await receive(consumer, 1);
  assert.deepEqual([native.messageId, bodyOf(native), native.tag, native.properties],
    [id, 'native', 'new', new Map([['a', 'b']])]);

  await producer.send(order('official', { tag: 'old', keys: ['17'] }));
  const [, { body, tag, keys }] =
    await broker.ctl('receive', TOPIC, '--group', 'ctl', '--count', '2');
  assert.deepEqual([body, tag, keys], ['official', 'old', ['17']]);
};

exports.WithOneIdAreAllKept = async broker => {
  const [producer, consumer] = await startAll(broker);
  const id = rocketmq.MessageIdFactory.create();
  rocketmq.MessageIdFactory.create = () => id;
  await producer.send(order('first'));
  await producer.send(order('first'));
  await producer.send(order('second'));
  await (await startProducer(broker)).send(order('first'));
  const messages = await expectBodies(consumer, ['first', 'second', 'first']);
  assert.ok(messages.every(message => message.messageId === id.toString()));
};
