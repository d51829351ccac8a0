// The gRPC side of classic/CrossingFlows.java: node crossing.js HOST:PORT TOPIC send|receive BODY
'use strict';

const { Producer, SimpleConsumer } = require('rocketmq-client-nodejs');

const [endpoints, topic, verb, body] = process.argv.slice(2);
const broker = { endpoints, namespace: '', requestTimeout: 60_000 };

async function send() {
  const producer = new Producer({ ...broker, topics: [topic] });
  await producer.startup();
  const properties = new Map([['color', 'red']]);
  await producer.send({ topic, body: Buffer.from(body), tag: 'new', keys: ['17', '18'], properties });
}

async function receive() {
  const subscriptions = new Map([[topic, '*']]);
  const consumer = new SimpleConsumer({ ...broker, consumerGroup: 'node', subscriptions });
  await consumer.startup();
  const [{ body: bytes, tag, keys, properties }] = await consumer.receive(1, 30_000);
  console.log(JSON.stringify({ body: String(bytes), tag, keys, properties: Object.fromEntries(properties) }));
}

// The client has timers that outlast it, so the process is ended outright.
(verb === 'send' ? send() : receive()).then(() => process.exit(0), failure => {
  console.error(failure);
  process.exit(1);
});
