// The official client's halves across a failover: node failover.js HOST:PORT...
// It prepares three, and settles them once SIGUSR2 has said that the leader is dead.
'use strict';

const { once } = require('node:events');
const net = require('node:net');
const { Resolution, bodyOf, eventually, order, receive, sendHalf, startConsumer, startProducer } =
  require('./clients');

const ignore = () => {};

function forward(client, [port, ...others]) {
  const server = net.connect({ port, host: '127.0.0.1', noDelay: true });
  const tryNext = () => (others.length > 0 ? forward(client, others) : client.destroy());
  server.once('error', tryNext).once('connect', () => {
    server.off('error', tryNext);
    for (const [from, to] of [[client, server], [server, client]]) {
      from.on('error', () => to.destroy()).pipe(to);
    }
  });
}

// The client cannot dial a list of endpoints, so several nodes need a load balancer before them.
async function portFor(ports) {
  if (ports.length === 1) return ports[0];
  const balancer = net.createServer({ noDelay: true },
    client => forward(client.on('error', ignore), ports));
  await once(balancer.listen(0, '127.0.0.1'), 'listening');
  return balancer.address().port;
}

async function main() {
  const ports = process.argv.slice(2).map(address => Number(address.split(':').pop()));
  const broker = { port: await portFor(ports) };
  let streams = 0;
  const debug = text => { streams += Number(text.startsWith('Creating telemetry stream')); };
  let verdicts = {};
  const producer = await startProducer(broker, {
    answer: message => verdicts[bodyOf(message)] ?? Resolution.UNKNOWN,
    logger: { debug, info: ignore, warn: ignore, error: ignore },
  });
  const half = await sendHalf(producer, order('committed'));
  await sendHalf(producer, order('checked'));
  await sendHalf(producer, order('rolled back'));
  const streamsBefore = streams;
  const died = once(process, 'SIGUSR2');
  console.log('prepared');
  await died;

  verdicts = { checked: Resolution.COMMIT, 'rolled back': Resolution.ROLLBACK };
  producer.asked.length = 0;
  // A call that was on its way to the dead leader fails, and a commit is safe to repeat.
  await eventually(() => half.transaction.commit().then(() => true, error => console.error(error)));
  await eventually(() => producer.asked.some(message => bodyOf(message) === 'rolled back'));
  await receive(await startConsumer(broker), 2);
  const isSame = streamsBefore > 0 && streams === streamsBefore;
  console.log(`settled on ${isSame ? 'the same' : 'a new'} stream`);
}

// The clients have timers that outlast them, so the process is ended outright.
main().then(() => process.exit(0), failure => {
  console.error(failure);
  process.exit(1);
});
