// Halves, and the ways in which they end.
'use strict';

const assert = require('node:assert/strict');
const { randomBytes } = require('node:crypto');
const {
  HOUR_MS, Resolution, bodyOf, eventually, expectBodies, order, receive, sendHalf, startConsumer,
  startProducer,
} = require('../clients');

const CHECK_SOON = ['--check-after', '100ms'];
const CHECK_NEVER = ['--check-after', '1h'];

const show = (broker, half) => broker.ctl('txn', 'show', half.transactionId);
const decisionOn = (broker, half) => eventually(async () => (await show(broker, half)).decision);

async function endByProducer(broker, end, opposite, delivered) {
  await broker.start(CHECK_NEVER);
  const [producer, consumer] = [await startProducer(broker), await startConsumer(broker)];
  const half = await sendHalf(producer, order('half'));
  await producer.send(order('plain'));
  await expectBodies(consumer, ['plain']);

  const found = await broker.ctl('txn', 'find', half.messageId);
  assert.deepEqual(found.map(({ id }) => id), [half.transactionId]);

  await half.transaction[end]();
  await half.transaction[end]();
  await assert.rejects(half.transaction[opposite](),
    error => error.message.includes(producer.clientId));
  for (const message of await expectBodies(consumer, delivered)) {
    assert.equal(message.messageId, half.messageId);
  }
}

exports.Commit = broker => endByProducer(broker, 'commit', 'rollback', ['half']);
exports.Rollback = broker => endByProducer(broker, 'rollback', 'commit', []);

async function endByCheck(broker, resolution, delivered) {
  await broker.start([...CHECK_SOON, '--max-checks', '1000']);
  let answer = Resolution.UNKNOWN;
  const producer = await startProducer(broker, { answer: () => answer });
  const consumer = await startConsumer(broker);
  const half = await sendHalf(producer, order('half', { tag: 'paid', keys: ['17'] }));

  const asked = await eventually(() => producer.asked[0]);
  assert.deepEqual([asked.messageId, asked.topic, bodyOf(asked), asked.tag, asked.keys],
    [half.messageId, 'orders', 'half', 'paid', ['17']]);
  await expectBodies(consumer, []);
  answer = resolution;
  const { decider, by } = await decisionOn(broker, half);
  assert.deepEqual([decider, by], ['check', producer.clientId]);
  await expectBodies(consumer, delivered);
}

exports.CheckBackCommits = broker => endByCheck(broker, Resolution.COMMIT, ['half']);
exports.CheckBackRollsBack = broker => endByCheck(broker, Resolution.ROLLBACK, []);

exports.WaitForAnotherProducerWithoutSpendingChecks = async broker => {
  await broker.start(CHECK_NEVER);
  const sender = await startProducer(broker);
  const half = await sendHalf(sender, order('orphan'));
  await sender.shutdown();
  await eventually(async () => {
    await broker.ctl('txn', 'check', half.transactionId);
    return (await show(broker, half)).wait_reason === 'no_checker';
  });
  const before = (await show(broker, half)).history.length;

  const successor = await startProducer(broker, { answer: () => Resolution.COMMIT });
  await decisionOn(broker, half);
  const since = (await show(broker, half)).history.slice(before);
  assert.deepEqual([...new Set(since.map(event => event.by))], [successor.clientId]);
  await expectBodies(await startConsumer(broker), ['orphan']);
};

exports.AreCheckedWithTheirSenderFirst = async broker => {
  await broker.start(CHECK_SOON);
  const answer = () => Resolution.COMMIT;
  await startProducer(broker, { answer });
  // It declares another topic only, as a client does that learns of its topics while running.
  const sender = await startProducer(broker, { answer, topics: ['other'] });
  for (const body of ['one', 'two', 'three']) {
    const half = await sendHalf(sender, order(body));
    const { history } = await decisionOn(broker, half).then(() => show(broker, half));
    assert.equal(history.find(event => event.kind === 'checked').by, sender.clientId);
  }
};

exports.AreCheckedOnlyWithTheirOwnServiceAndTopic = async broker => {
  await broker.start([...CHECK_SOON, '--max-checks', '3', '--check-timeout', '100ms']);
  const answer = () => Resolution.ROLLBACK;
  const strangers = [
    await startProducer(broker, { answer }),
    await startProducer(broker, { answer, accessKey: 'returns' }),
    await startProducer(broker, { answer, accessKey: 'shop', namespace: 'staging' }),
    await startProducer(broker, { answer, accessKey: 'shop', topics: ['invoices'] }),
  ];
  const half = await sendHalf(await startProducer(broker, { accessKey: 'shop' }), order('paid'));
  await eventually(async () => (await show(broker, half)).state === 'parked');
  assert.equal((await show(broker, half)).group, 'rmq|shop|orders');

  await startProducer(broker, { accessKey: 'shop', answer: () => Resolution.COMMIT });
  assert.equal((await decisionOn(broker, half)).outcome, 'commit');
  assert.deepEqual(strangers.flatMap(stranger => stranger.asked), []);
};

exports.MakeNoDuplicateWhenRetried = async broker => {
  await broker.start(CHECK_NEVER);
  const producer = await startProducer(broker);
  // This client never retries a half, so the reply is lost and the call repeated beneath it.
  const calls = producer.rpcClientManager;
  const send = calls.sendMessage.bind(calls);
  calls.sendMessage = (...args) => send(...args).then(() => send(...args));
  const half = await sendHalf(producer, order('once'));
  assert.deepEqual((await broker.ctl('txn', 'list')).map(({ id }) => id), [half.transactionId]);
  await half.transaction.commit();
  await expectBodies(await startConsumer(broker), ['once']);
};

exports.SurviveAKilledBroker = async broker => {
  await broker.start(CHECK_NEVER);
  const producer = await startProducer(broker, { answer: () => Resolution.COMMIT });
  const consumer = await startConsumer(broker);
  await producer.send(order('leased'));
  const [leased] = await consumer.receive(1, HOUR_MS);
  const halves = {};
  for (const body of ['early', 'dropped', 'late', 'forgotten']) {
    halves[body] = await sendHalf(producer, order(body));
  }
  await halves.early.transaction.commit();
  await halves.dropped.transaction.rollback();

  await broker.kill();
  await broker.start();
  const succeeds = promise => promise.then(() => true, () => false);
  await eventually(() => succeeds(halves.late.transaction.commit()));
  await eventually(() => succeeds(consumer.ack(leased)));
  await broker.ctl('txn', 'check', halves.forgotten.transactionId);
  await decisionOn(broker, halves.forgotten);
  await expectBodies(consumer, ['early', 'late', 'forgotten']);
  assert.deepEqual([...new Set(producer.asked.map(bodyOf))], ['forgotten']);
  assert.equal((await broker.ctl('group', 'show', 'billing')).lag, 3);
};

exports.AHalfThatNodeCannotTakeDoesNotSpoilTheChecksOfOthers = async broker => {
  await broker.start(CHECK_SOON);
  const producer = await startProducer(broker, { answer: () => Resolution.COMMIT });
  await sendHalf(producer, order(randomBytes(4 << 20)));
  await sendHalf(producer, order('small'));
  assert.deepEqual((await receive(await startConsumer(broker), 1)).map(bodyOf), ['small']);
  assert.deepEqual([...new Set(producer.asked.map(bodyOf))], ['small']);
};
