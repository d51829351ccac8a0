// What must hold for a broker's container, whichever file described it.
'use strict';

const assert = require('node:assert/strict');
const { replaceHost } = require('./network');
const { PATIENT, eventually } = require('./support');

const ctl = (broker, ...args) => broker.exec('escrowctl', PATIENT, ...args);
const json = async (broker, ...args) => JSON.parse(await ctl(broker, '--json', ...args).succeeds());

async function expectReceived(broker, group, ...bodies) {
  const received = ctl(broker, 'receive', 'orders', `--group=${group}`, `--count=${bodies.length}`,
    '--wait=2m', '--raw');
  assert.equal(await received.succeeds(), bodies.join(''));
}

// `stranger` is a container of the same image, with neither a key nor an authority in its environment.
async function expectClosedToStrangers(stranger, address, authority) {
  await ctl(stranger, `--broker=${address}`, 'topic', 'list').fails(1, /TLS only/);
  await ctl(stranger, `--broker=${address}`, `--tls-ca=${authority}`, 'topic', 'list').fails(1, /access key/);
}

async function expectDataToOutliveTheContainer(broker) {
  await broker.main.prints(/^ready on 0\.0\.0\.0:8081$/m);
  broker.expectUnprivileged();
  await ctl(broker, 'send', 'orders', 'teapot').succeeds();
  await broker.stop();
  await broker.start().prints(/^ready on/m);
  await expectReceived(broker, 'billing', 'teapot');
}

// `brokers` maps each node's name to its container.
async function expectClusterToOutliveItsLeader(brokers) {
  const [first] = brokers.values();
  const whole = () => eventually(async () => {
    const status = await json(first, 'cluster', 'status');
    assert.deepEqual(status.nodes.map(node => node.name).sort(), [...brokers.keys()]);
    return status;
  });
  // A loaded machine may change the leader at any time, and the key makes a repeat harmless.
  const send = (broker, body) => eventually(
    () => ctl(broker, 'send', 'orders', body, `--retry-key=${body}`).succeeds());

  await whole();
  for (const broker of brokers.values()) broker.expectUnprivileged();
  await send(first, 'teapot');

  const leader = brokers.get((await whole()).leader);
  leader.signal('SIGKILL');
  await leader.main.ended;
  await send([...brokers.values()].find(broker => broker !== leader), 'kettle');

  leader.host = replaceHost(leader.host);
  leader.start();
  await whole();
  let groups = 0;
  await eventually(() => expectReceived(leader, `billing-${++groups}`, 'teapot', 'kettle'));
}

module.exports = { ctl, expectClosedToStrangers, expectClusterToOutliveItsLeader, expectDataToOutliveTheContainer };
