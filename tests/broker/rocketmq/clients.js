// The official clients, set up for tests, and what flows expect of them.
'use strict';

const assert = require('node:assert/strict');
const { setTimeout: pause } = require('node:timers/promises');
const rocketmq = require('rocketmq-client-nodejs');

// The package does not export these.
const Resolution = { UNKNOWN: 0, COMMIT: 1, ROLLBACK: 2 };
const SQL = 2;

const PATIENCE_MS = 60_000;
const HOUR_MS = 3_600_000;
const TOPIC = 'orders';
const ignore = () => {};
const logger = { debug: ignore, info: ignore, warn: ignore, error: ignore };

function optionsFor(broker, { accessKey, ...others }) {
  return {
    endpoints: `127.0.0.1:${broker.port}`,
    namespace: '',
    requestTimeout: PATIENCE_MS,
    sessionCredentials: accessKey && { accessKey, accessSecret: 'unused' },
    logger,
    ...others,
  };
}

async function started(client) {
  await client.startup();
  return client;
}

// The producer's `asked` lists the messages that were checked back with it.
async function startProducer(broker, { answer = () => Resolution.UNKNOWN, ...options } = {}) {
  const asked = [];
  const check = async message => {
    asked.push(message);
    return answer(message);
  };
  const producer = new rocketmq.Producer(
    optionsFor(broker, { topics: [TOPIC], checker: { check }, ...options }));
  return Object.assign(await started(producer), { asked });
}

function consumerOptionsFor(broker, { topic = TOPIC, filter = '*', ...options }) {
  const subscriptions = new Map([[topic, filter]]);
  return optionsFor(broker, { consumerGroup: 'billing', subscriptions, ...options });
}

function startConsumer(broker, options = {}) {
  return started(
    new rocketmq.SimpleConsumer(consumerOptionsFor(broker, { awaitDuration: 200, ...options })));
}

function startPushConsumer(broker, consume, options = {}) {
  return started(new rocketmq.PushConsumer(
    consumerOptionsFor(broker, { messageListener: { consume }, ...options })));
}

const order = (body, fields = {}) => ({ topic: TOPIC, body: Buffer.from(body), ...fields });
const bodyOf = message => message.body.toString();

async function sendHalf(producer, message) {
  const transaction = producer.beginTransaction();
  return { transaction, ...await producer.send(message, transaction) };
}

// Gives the first value of `probe` that is truthy.
async function eventually(probe) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await pause(20)) {
    const value = await probe();
    if (value) return value;
  }
  assert.fail(`never came true: ${probe}`);
}

async function receive(consumer, count, invisibleMs = HOUR_MS) {
  const messages = [];
  await eventually(async () => {
    messages.push(...await consumer.receive(32, invisibleMs));
    return messages.length >= count;
  });
  assert.equal(messages.length, count, `received ${messages.map(bodyOf)}`);
  assert.ok(messages.every(message => !message.corrupted), 'a digest is wrong');
  return messages;
}

// Whatever has been sent or committed is there to receive, so one poll settles it.
async function expectBodies(consumer, bodies) {
  const messages = await consumer.receive(32, HOUR_MS);
  assert.deepEqual(messages.map(bodyOf), bodies);
  return messages;
}

module.exports = {
  HOUR_MS, Resolution, SQL, TOPIC, bodyOf, eventually, expectBodies, order, receive, rocketmq,
  sendHalf, startConsumer, startProducer, startPushConsumer,
};
