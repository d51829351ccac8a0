// Measures transactions a second, each a half and its commit, through this library or RocketMQ's Node client.
import { randomBytes } from 'node:crypto';
import { createRequire } from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { Producer } from '../src';
import { startBroker } from '../src/testing';

const USAGE = `Usage: load.js [--client escrow|rocketmq] [--broker HOST:PORT]
  [--in-flight 64] [--size 1024] [--warm-up 3] [--seconds 10]
Without --broker, it starts the escrow-broker on the PATH.`;

const TOPIC = 'node-load';

interface Client {
  transact(body: Buffer): Promise<unknown>;
  close(): Promise<void>;
}

interface RocketMqProducer {
  startup(): Promise<void>;
  beginTransaction(): { commit(): Promise<void> };
  send(message: object, transaction: object): Promise<unknown>;
  shutdown(): Promise<void>;
}

async function escrow(brokers: string): Promise<Client> {
  const producer = new Producer({ brokers, group: 'node-load', connectTimeoutMs: 30_000 });
  await producer.ready();
  return {
    transact: (body) => producer.sendInTransaction({ topic: TOPIC, body }, () => 'commit'),
    close: () => producer.close(),
  };
}

/** The package comes from the repository's own node_modules, where its tests have it. */
async function rocketmq(endpoints: string): Promise<Client> {
  const client = createRequire(__filename)('rocketmq-client-nodejs') as {
    Producer: new (options: object) => RocketMqProducer;
  };
  const logger = { debug() {}, info() {}, warn() {}, error() {} };
  const producer = new client.Producer({
    endpoints,
    namespace: '',
    topics: [TOPIC],
    logger,
    requestTimeout: 30_000,
    checker: { check: () => Promise.resolve(0) },
  });
  await producer.startup();
  const transact = async (body: Buffer) => {
    const transaction = producer.beginTransaction();
    await producer.send({ topic: TOPIC, body }, transaction);
    await transaction.commit();
  };
  return { transact, close: () => producer.shutdown() };
}

async function measure(
  client: Client,
  inFlight: number,
  size: number,
  warmUp: number,
  seconds: number,
): Promise<number> {
  const body = randomBytes(size);
  let [committed, running] = [0, true];
  const work = async () => {
    for (; running; ++committed) await client.transact(body);
  };
  const watch = async () => {
    await sleep(warmUp * 1000);
    const [before, start] = [committed, performance.now()];
    await sleep(seconds * 1000);
    running = false;
    return ((committed - before) * 1000) / (performance.now() - start);
  };
  return (await Promise.all([watch(), ...Array.from({ length: inFlight }, work)]))[0];
}

async function main(): Promise<void> {
  const flag = (value: string) => ({ type: 'string', default: value }) as const;
  const { values } = parseArgs({
    options: {
      client: flag('escrow'),
      broker: flag(''),
      'in-flight': flag('64'),
      size: flag('1024'),
      'warm-up': flag('3'),
      seconds: flag('10'),
    },
  });
  const numbers = [values['in-flight'], values.size, values['warm-up'], values.seconds].map(Number) as [
    number,
    number,
    number,
    number,
  ];
  if (!['escrow', 'rocketmq'].includes(values.client) || !numbers.every((number) => number > 0)) throw new Error(USAGE);
  // It ends with this process, since RocketMQ's client crashes if it outlives its broker.
  const broker = values.broker ? undefined : await startBroker();
  const client = await (values.client === 'escrow' ? escrow : rocketmq)(broker?.address ?? values.broker);
  const rate = await measure(client, ...numbers);
  console.log(`${values.client}: ${Math.round(rate)} transactions/s (${numbers[0]} in flight, ${numbers[1]} bytes)`);
  await client.close();
}

main().then(
  () => process.exit(),
  (error) => {
    console.error(String(error));
    process.exit(1);
  },
);
