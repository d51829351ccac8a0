// Several services and instances on one topic, with no access keys to tell them apart.
'use strict';

const assert = require('node:assert/strict');
const {
  Resolution, eventually, expectBodies, order, sendHalf, startConsumer, startProducer,
} = require('../clients');

const CHECK_NEVER = ['--check-after', '1h'];
const commits = { answer: () => Resolution.COMMIT };
const rollsBack = { answer: () => Resolution.ROLLBACK };

const show = (broker, half) => broker.ctl('txn', 'show', half.transactionId);
const comesTo = (broker, half, field, value) =>
  eventually(async () => (await show(broker, half))[field] === value);

// Its sender has gone, and its first check is due.
async function orphan(broker, body, options) {
  const sender = await startProducer(broker, options);
  const half = await sendHalf(sender, order(body));
  await sender.shutdown();
  await eventually(async () => (await broker.ctl('producer', 'list'))[0].checkers === 0);
  await broker.ctl('txn', 'check', half.transactionId);
  return half;
}

async function surviveAnotherServicesRollback(broker, accessKey) {
  await broker.start(CHECK_NEVER);
  const half = await orphan(broker, 'paid', { accessKey });
  const stranger = await startProducer(broker, { accessKey, ...rollsBack });
  await comesTo(broker, half, 'wait_reason', 'unconfirmed_rollback');
  const { why, history } = await show(broker, half);
  assert.ok(why.includes(stranger.clientId), why);
  assert.equal(history.at(-1).kind, 'rollback_unconfirmed');
  const status = await broker.ctl('status', '--max-pending-age', '1ms');
  assert.deepEqual([status.healthy, status.problems], [true, []]);

  await broker.kill();
  await broker.start(CHECK_NEVER);
  const consumer = await startConsumer(broker);
  await expectBodies(consumer, []);
  await startProducer(broker, { accessKey, ...commits });
  await comesTo(broker, half, 'state', 'committed');
  await expectBodies(consumer, ['paid']);
}

exports.WithoutKeysAnotherServicesRollbackIsNotFinal = broker => surviveAnotherServicesRollback(broker);
exports.NorIsItWithAKeyThatNobodyVerifies = broker => surviveAnotherServicesRollback(broker, 'shared');

exports.ALoneServiceSettlesAfterItsCrash = async broker => {
  await broker.start([...CHECK_NEVER, '--rollback-grace', '300ms']);
  const half = await orphan(broker, 'abandoned');
  await startProducer(broker, rollsBack);
  await comesTo(broker, half, 'state', 'rolled_back');
  assert.match((await show(broker, half)).decision.reason, /within the grace/);
};

exports.AnOperatorCanVouchForAGroup = async broker => {
  await broker.start(CHECK_NEVER);
  const half = await orphan(broker, 'abandoned');
  const { overrides } = await broker.ctl('producer', 'set', 'rmq||orders', '--rollback-grace', '0s');
  assert.deepEqual(overrides, { rollback_grace_ms: 0 });
  await startProducer(broker, rollsBack);
  await comesTo(broker, half, 'state', 'rolled_back');
};

exports.ProducersWithoutACheckerSpendNoCheck = async broker => {
  await broker.start([...CHECK_NEVER, '--max-checks', '2', '--check-timeout', '100ms']);
  const half = await orphan(broker, 'paid');
  let ignored = 0;
  const ignore = () => {};
  const error = text => { ignored += Number(text.startsWith('No transaction checker')); };
  const plain = { checker: undefined, logger: { debug: ignore, info: ignore, warn: ignore, error } };
  await Promise.all([startProducer(broker, plain), startProducer(broker, plain)]);
  await eventually(() => ignored > 5);
  const { state, checks, wait_reason } = await show(broker, half);
  assert.deepEqual([state, checks, wait_reason], ['pending', 0, 'no_checker']);

  await startProducer(broker, commits);
  await comesTo(broker, half, 'state', 'committed');
};

exports.SilentInstancesShareOneBackOff = async broker => {
  await broker.start([...CHECK_NEVER, '--check-timeout', '100ms']);
  const instances = [await startProducer(broker), await startProducer(broker)];
  const [half] = await Promise.all(instances.map(each => sendHalf(each, order('slow'))));
  await broker.ctl('txn', 'check', half.transactionId);
  await eventually(async () => (await show(broker, half)).checks >= 4);
  const asked = (await show(broker, half)).history.filter(event => event.kind === 'checked');
  assert.deepEqual(asked.slice(0, 5).map(event => event.detail),
    ['check 1', 'check 1', 'check 2', 'check 3', 'check 4']);
  assert.notEqual(asked[0].by, asked[1].by);
  assert.ok(asked[4].at_ms - asked[1].at_ms >= 3 * 200, 'the checks did not wait for their interval');
};
