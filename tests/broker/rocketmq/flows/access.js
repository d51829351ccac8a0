// Access keys, with the signature that the official client makes.
'use strict';

const assert = require('node:assert/strict');
const fs = require('node:fs');
const {
  Resolution, bodyOf, eventually, order, receive, sendHalf, startConsumer, startProducer,
} = require('../clients');

const SHOP = 'producer_group = "shop"\nproduce = ["orders"]';
const BILLING = 'consume = { topics = ["orders"], groups = ["billing"] }';
const OPERATOR = 'inspect = { topics = ["*"], groups = ["*"] }';
const CHECK_SOON = ['--check-after', '100ms', '--max-checks', '1000'];

const secretOf = key => `the-secret-of-the-key-${key}`;
const as = (accessKey, accessSecret = secretOf(accessKey)) =>
  ({ sessionCredentials: { accessKey, accessSecret } });
const commits = { answer: () => Resolution.COMMIT };

function writeKeys(broker, keys) {
  const file = `${broker.dataDir}-access.toml`;
  const entries = Object.entries({ billing: BILLING, ...keys })
    .map(([key, rights]) => `[keys.${key}]\nsecret = "${secretOf(key)}"\n${rights}\n`);
  fs.writeFileSync(file, entries.join(''));
  return ['--access-file', file];
}

async function expectDelivered(broker, bodies) {
  const consumer = await startConsumer(broker, as('billing'));
  const messages = await receive(consumer, bodies.length);
  assert.deepEqual(messages.map(bodyOf).sort(), bodies);
  for (const message of messages) await consumer.ack(message);
}

exports.WrongCredentialsAreRefusedWithTheCause = async broker => {
  await broker.start(writeKeys(broker, { shop: SHOP }));
  await assert.rejects(startProducer(broker, as('shop', 'wrong')));
  // A start-up that fails hides the cause. Without topics, the first call is the send's.
  const send = async (credentials, fields) =>
    (await startProducer(broker, { ...credentials, topics: [] })).send(order('forged', fields));
  await assert.rejects(send({}), /needs an access key/);
  await assert.rejects(send(as('shop', 'wrong')), /secret is wrong/);
  await assert.rejects(send(as('shop'), { topic: 'refunds' }), /no right to topic 'refunds'/);
  await assert.rejects(send(as('billing')), /no `produce` right/);
};

exports.RotatingAKeyStrandsNoHalf = async broker => {
  const kiosk = 'producer_group = "kiosk"\nproduce = ["orders"]';
  await broker.start([...writeKeys(broker, { 'shop-1': SHOP, kiosk }), ...CHECK_SOON]);
  const neighbour =
    await startProducer(broker, { ...as('kiosk'), answer: () => Resolution.ROLLBACK });
  const old = await startProducer(broker, as('shop-1'));
  const half = await sendHalf(old, order('pending'));

  writeKeys(broker, { 'shop-2': SHOP, kiosk });
  broker.reload();
  await eventually(() => broker.log.includes('Reloaded the access keys'));
  await assert.rejects(half.transaction.rollback(), /secret is wrong/);
  await startProducer(broker, { ...as('shop-2'), ...commits });
  await expectDelivered(broker, ['pending']);
  assert.deepEqual(neighbour.asked, []);
};

exports.AColleaguesRollbackIsFinalUnderAVerifiedKey = async broker => {
  await broker.start([...writeKeys(broker, { shop: SHOP, ops: OPERATOR }), ...CHECK_SOON]);
  const half = await sendHalf(await startProducer(broker, as('shop')), order('abandoned'));
  const colleague = await startProducer(broker, { ...as('shop'), answer: () => Resolution.ROLLBACK });
  Object.assign(process.env, { ESCROW_ACCESS_KEY: 'ops', ESCROW_SECRET: secretOf('ops') });
  const { outcome, by } =
    await eventually(async () => (await broker.ctl('txn', 'show', half.transactionId)).decision);
  assert.deepEqual([outcome, by], ['rollback', colleague.clientId]);
};

exports.HalvesFromBeforeAccessKeysAreStillChecked = async broker => {
  await broker.start(CHECK_SOON);
  for (const accessKey of ['shop', undefined]) {
    const producer = await startProducer(broker, { accessKey });
    await sendHalf(producer, order(accessKey ?? 'keyless'));
  }
  await broker.stop();

  const keyless = 'producer_group = "till"\nrocketmq_name = ""\nproduce = ["orders"]';
  await broker.start([...writeKeys(broker, { 'shop-1': SHOP, till: keyless }), ...CHECK_SOON]);
  for (const key of ['shop-1', 'till']) await startProducer(broker, { ...as(key), ...commits });
  await expectDelivered(broker, ['keyless', 'shop']);
};
