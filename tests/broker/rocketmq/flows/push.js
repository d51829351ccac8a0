// Push consumers, whose leases and retries are the broker's business.
'use strict';

const assert = require('node:assert/strict');
const {
  bodyOf, eventually, order, receive, rocketmq, sendHalf, startConsumer, startProducer,
  startPushConsumer,
} = require('../clients');

const { SUCCESS, FAILURE } = rocketmq.ConsumeResult;
const lagOf = async (broker, group) => (await broker.ctl('group', 'show', group)).lag;

exports.GetsWhatIsCommittedAndAgainWhatFailed = async broker => {
  await broker.start(['--check-after', '1h']);
  const seen = [];
  await startPushConsumer(broker, message => {
    seen.push({ what: `${bodyOf(message)} ${message.deliveryAttempt}`, at: Date.now() });
    return seen.at(-1).what === 'shaky 1' ? FAILURE : SUCCESS;
  });
  const producer = await startProducer(broker);
  const half = await sendHalf(producer, order('half'));
  await producer.send(order('shaky'));
  await eventually(() => seen.length === 2);
  // The client asks for a millisecond, and the group's first back-off is a second.
  assert.ok(seen[1].at - seen[0].at >= 999, 'the back-off was not enforced');

  await half.transaction.commit();
  await eventually(async () => await lagOf(broker, 'billing') === 0);
  assert.deepEqual(seen.map(({ what }) => what), ['shaky 1', 'shaky 2', 'half 1']);
};

exports.LeavesADeadLetterAfterTheLastAttempt = async broker => {
  await broker.start();
  const namespace = 'live';
  await broker.ctl('group', 'set', 'live.billing', '--max-attempts', '3', '--back-off', '10ms');
  const { messageId } = await (await startProducer(broker, { namespace })).send(order('poison'));
  const attempts = [];
  await startPushConsumer(broker, message => {
    attempts.push(message.deliveryAttempt);
    return FAILURE;
  }, { namespace });

  const undertaker =
    await startConsumer(broker, { namespace, topic: '%DLQ%billing', consumerGroup: 'audit' });
  const [dead] = await receive(undertaker, 1);
  assert.deepEqual([bodyOf(dead), dead.messageId, attempts], ['poison', messageId, [1, 2, 3]]);
};
