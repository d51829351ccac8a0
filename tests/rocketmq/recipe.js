// The plain-SQL guard of docs/rocketmq.md, with the statements that stand there. It needs a
// database, so tests/guard/recipe_test.cc runs it.
'use strict';

const assert = require('node:assert/strict');
const { spawn } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');
const readline = require('node:readline');
const {
  Resolution, eventually, expectBodies, order, sendHalf, startConsumer, startProducer,
} = require('./clients');

const page = fs.readFileSync(
  path.join(path.dirname(require.resolve('./clients')), '../../docs/rocketmq.md'), 'utf8');
const [CREATE, CLAIM, BAR, READ] =
  page.split('## A safe checker')[1].match(/^(CREATE|INSERT|SELECT) .*(?=;$)/gm);

// Gives a function that runs one statement at a time on a connection of its own.
function connect(lockWaitSeconds) {
  const session = spawn(process.env.SQL_SESSION, [process.env.DATABASE_URL, lockWaitSeconds]);
  const replies = readline.createInterface(session.stdout)[Symbol.asyncIterator]();
  return async (...fields) => {
    session.stdin.write(`${fields.join('\t')}\n`);
    const { value } = await replies.next();
    if (!value.startsWith('ok ')) throw new Error(value);
    return value.slice('ok '.length);
  };
}

async function startService(broker) {
  await broker.start(['--check-after', '1h', '--max-checks', '1000']);
  const [sql, checkerSql] = [connect(60), connect(1)];
  await sql(CREATE);
  const answers = [];
  const answer = async ({ messageId }) => {
    await checkerSql(BAR, messageId).catch(() => {});
    const outcome = await checkerSql(READ, messageId).catch(() => '');
    answers.push(outcome);
    return Resolution[outcome.toUpperCase()] ?? Resolution.UNKNOWN;
  };
  return { sql, answers, producer: await startProducer(broker, { answer }) };
}

exports.TheRowExistsExactlyWhenTheMessageIsDelivered = async broker => {
  const { sql, answers, producer } = await startService(broker);
  const check = half => broker.ctl('txn', 'check', half.transactionId);
  const settles = (half, state) => eventually(
    async () => (await broker.ctl('txn', 'show', half.transactionId)).state === state);
  const begin = async half => {
    await sql('BEGIN');
    await sql(CLAIM, half.messageId);
    await sql('INSERT INTO orders VALUES (?)', half.name);
  };
  const send = async name => ({ name, ...await sendHalf(producer, order(name)) });

  const undisturbed = await send('undisturbed');
  await begin(undisturbed);
  await sql('COMMIT');
  await undisturbed.transaction.commit();

  const overtaken = await send('overtaken');
  await check(overtaken);
  await settles(overtaken, 'rolled_back');
  await assert.rejects(begin(overtaken), /ALREADY_EXISTS/);
  await sql('ROLLBACK');

  // The check finds the transaction open, and the sender never tells the broker how it ended.
  for (const [end, state] of [['COMMIT', 'committed'], ['ROLLBACK', 'rolled_back']]) {
    const slow = await send(`slow ${end}`);
    await begin(slow);
    answers.length = 0;
    await check(slow);
    await eventually(() => answers.includes(''));
    await sql(end);
    await settles(slow, state);
  }
  await expectBodies(await startConsumer(broker), ['undisturbed', 'slow COMMIT']);
};
