// The load of ../rocketmq_load.h on RocketMQ's Node client, with a producer and a consumer at each
// node.
'use strict';

const fs = require('node:fs');
const { setTimeout: pause } = require('node:timers/promises');
const { Resolution, bodyOf, order, sendHalf, startConsumer, startProducer } =
  require('../../../rocketmq/clients');

const [topic, journalPath, hurryFile, stopFile, ...brokers] = process.argv.slice(2);
process.env.no_grpc_proxy = brokers.map(address => address.split(':')[0]).join();
const journal = fs.openSync(journalPath, 'a');
const record = (...words) => fs.writeSync(journal, `${words.join(' ')}\n`);

const TICK_MS = 25;
const TICKS_PER_IDLE_WRITE = 10;
const RECEIVE_PAUSE_MS = 300;
const INVISIBLE_MS = 5000;
// The client's default.
const REQUEST_TIMEOUT_MS = 3000;
// INVALID_RECEIPT_HANDLE and TOO_MANY_REQUESTS. Codes under 40000 are gRPC's own.
const PASSING_REFUSALS = [40013, 42900];

const oneIn = n => Math.random() * n < 1;
// The bodies of the halves whose decision the broker has confirmed.
const decided = new Set();
let writes = 0;

// The client does not tell a refusal from a lost reply, so a failed call may have taken effect.
function noteFailure(failure) {
  const { code, message } = failure;
  if (typeof code !== 'number') throw failure;
  if (code < 40000 || PASSING_REFUSALS.includes(code) || message.includes('nearly full')) return;
  record('violation: a sound request was refused:', message.replaceAll('\n', ' '));
}

// A confirmed decision is final. So the opposite answer to a late check changes nothing, unless the
// decision was lost, which the right answer would hide.
function answer(half) {
  record('checked');
  const body = bodyOf(half);
  return body.startsWith('commit') === decided.has(body) ? Resolution.ROLLBACK : Resolution.COMMIT;
}

async function writePlain(producer) {
  const body = `plain/${++writes}`;
  const receipt = await producer.send(order(body, { topic })).catch(noteFailure);
  if (receipt) record('saw', receipt.offset, body);
  record('wrote', receipt ? 'acknowledged' : 'unknown', body);
}

// Its body tells a checker the verdict, so once it is prepared its fate is certain.
async function writeHalf(producer) {
  const commits = !oneIn(3);
  const body = `${commits ? 'commit' : 'rollback'}/${++writes}`;
  const half = await sendHalf(producer, order(body, { topic })).catch(noteFailure);
  const ifCommitted = half ? 'acknowledged' : 'unknown';
  record('wrote', commits ? ifCommitted : 'rolled-back', body);
  if (!half || oneIn(4)) return;
  const decision = commits ? half.transaction.commit() : half.transaction.rollback();
  await decision.then(() => decided.add(body), noteFailure);
}

async function write(producers) {
  const underWay = new Map();
  const begin = producer => {
    if (underWay.has(producer)) return;
    const written = oneIn(4) ? writePlain(producer) : writeHalf(producer);
    underWay.set(producer, written.then(() => underWay.delete(producer)));
  };
  for (let tick = 0; !fs.existsSync(stopFile); ++tick, await pause(TICK_MS)) {
    if (fs.existsSync(hurryFile)) {
      producers.forEach(begin);
    } else if (tick % TICKS_PER_IDLE_WRITE === 0) {
      begin(producers[tick % producers.length]);
    }
  }
  await Promise.all(underWay.values());
}

// One consumer at a time, so that each receive begins after every ack in the journal.
async function consume(consumers) {
  for (let turn = 0; ; ++turn, await pause(RECEIVE_PAUSE_MS)) {
    const consumer = consumers[turn % consumers.length];
    const messages = await consumer.receive(32, INVISIBLE_MS).catch(noteFailure) ?? [];
    for (const message of messages) record('delivered', message.offset, bodyOf(message), 'acker');
    await Promise.all(messages.map(
      message => consumer.ack(message).then(() => record('acked', bodyOf(message)), noteFailure)));
  }
}

// On a busy machine, a client's start can outlast its time-outs.
async function retry(start) {
  for (;;) {
    try {
      return await start();
    } catch (failure) {
      console.error(failure);
    }
  }
}

async function main() {
  const atEachNode = (start, options) => Promise.all(brokers.map(endpoints => retry(
    () => start({}, { endpoints, requestTimeout: REQUEST_TIMEOUT_MS, ...options }))));
  const producers = await atEachNode(startProducer, { topics: [topic], answer });
  const consumers =
    await atEachNode(startConsumer, { topic, consumerGroup: 'acker', maxRetryAttempts: 1 });
  console.log('connected');
  await Promise.all([consume(consumers), write(producers).then(() => console.log('stopped'))]);
}

main().catch(failure => {
  console.error(failure);
  process.exit(1);
});
