// The plain-SQL guard of docs/rocketmq.md, with the statements that stand there. It needs a
// database, so tests/sdk/guard/recipe_test.cc runs it.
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
  path.join(path.dirname(require.resolve('./clients')), '../../../docs/rocketmq.md'), 'utf8');
const [CREATE, INDEX, CLAIM, BAR, READ, PRUNE] =
  page.split('## A safe checker')[1].match(/^(CREATE|INSERT|SELECT|DELETE) .*(?=;$)/gm);
const DAY_MS = 86_400_000;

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

// The clock of its checker is `clock.ahead` of the true one.
async function startService(broker, setUp = [CREATE, INDEX]) {
  await broker.start(['--check-after', '1h', '--max-checks', '1000']);
  const [sql, checkerSql] = [connect(60), connect(1)];
  for (const statement of setUp) await sql(statement);
  const answers = [];
  const clock = { ahead: 0 };
  const answer = async ({ messageId, bornTimestamp }) => {
    const now = Date.now() + clock.ahead;
    if (now - bornTimestamp <= 29 * DAY_MS) await checkerSql(BAR, messageId, now).catch(() => {});
    const outcome = await checkerSql(READ, messageId).catch(() => '');
    answers.push(outcome);
    return Resolution[outcome.toUpperCase()] ?? Resolution.UNKNOWN;
  };
  return { sql, answers, clock, producer: await startProducer(broker, { answer }) };
}

exports.TheRowExistsExactlyWhenTheMessageIsDelivered = async broker => {
  const { sql, answers, producer } = await startService(broker);
  const check = half => broker.ctl('txn', 'check', half.transactionId);
  const settles = (half, state) => eventually(
    async () => (await broker.ctl('txn', 'show', half.transactionId)).state === state);
  const begin = async half => {
    await sql('BEGIN');
    await sql(CLAIM, half.messageId, Date.now());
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

exports.AnUpgradedTableIsPrunedWithoutAWrongAnswer = async broker => {
  const { sql, answers, clock, producer } = await startService(broker, [
    'CREATE TABLE sent_messages (message_id VARCHAR(128) PRIMARY KEY, outcome VARCHAR(8) NOT NULL)',
    "INSERT INTO sent_messages VALUES ('earlier', 'commit'), ('barred', 'rollback')",
    `ALTER TABLE sent_messages ADD COLUMN at_ms BIGINT NOT NULL DEFAULT ${Date.now()}`,
    INDEX,
  ]);
  const prune = () => sql(PRUNE, Date.now() + clock.ahead - 30 * DAY_MS);
  const half = await sendHalf(producer, order('forgotten'));
  await sql(CLAIM, half.messageId, Date.now());
  await prune();
  assert.equal(await sql('SELECT COUNT(*) FROM sent_messages'), '3');

  clock.ahead = 31 * DAY_MS;
  await sql(CLAIM, 'recent', Date.now() + clock.ahead);
  await prune();
  await broker.ctl('txn', 'check', half.transactionId);
  await eventually(() => answers.length > 0);
  assert.equal(answers[0], '');
};
