// Money moves from one bank's database to another's, exactly once. Kill any process at any time, start it again, and
// the books balance. The C++ `bank` opens the accounts and audits them, and can pay or receive in this one's place.
import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Consumer, Guard, Inbox, Producer } from 'escrow-client';
import { postgres } from 'escrow-client/pg';
import { type ClientBase, Pool } from 'pg';

const USAGE = `Usage:
  bank pay URL BROKER        Pay random amounts to the other bank, until killed.
  bank receive URL BROKER    Credit them, until killed.
A URL is postgresql://...`;

const ACCOUNTS = 10;

/** Nothing here would stop a transfer from being booked twice. */
async function book(db: ClientBase, id: string, account: number, amount: number): Promise<void> {
  await db.query('INSERT INTO transfers VALUES ($1, $2)', [id, amount]);
  await db.query('UPDATE accounts SET balance = balance + $1 WHERE number = $2', [amount, account]);
}

async function pay(pool: Pool, brokers: string): Promise<void> {
  const guard = await Guard.attach(new Producer({ brokers, group: 'paying-bank' }), postgres(pool), {
    createTable: true,
  });
  for (;;) {
    const [payer, payee, amount] = [randomInt(ACCOUNTS), randomInt(ACCOUNTS), randomInt(1, 101)];
    await guard.transaction(async ({ db, id, send }) => {
      await book(db, id, payer, -amount);
      send({ topic: 'transfers', body: String(amount), keys: [String(payee)] });
    });
    // Customers are slower than this loop.
    await sleep(randomInt(20));
  }
}

async function receive(pool: Pool, brokers: string): Promise<void> {
  const group = 'receiving-bank';
  const inbox = await Inbox.open(postgres(pool), { group, createTable: true });
  await new Consumer({ brokers, group }).subscribe(
    'transfers',
    (transfer) =>
      inbox.transaction(transfer, ({ db }) => book(db, transfer.id, Number(transfer.keys[0]), Number(transfer.text()))),
    { leaseMs: 1000 },
  );
}

const [verb, url, brokers, ...surplus] = process.argv.slice(2);
if ((verb !== 'pay' && verb !== 'receive') || !url || !brokers || surplus.length > 0) {
  console.error(USAGE);
  process.exit(2);
}
const pool = new Pool({ connectionString: url }).on('error', (error) => console.error(`bank: ${error.message}`));
(verb === 'pay' ? pay : receive)(pool, brokers).catch((error) => {
  console.error(`bank: ${String(error)}`);
  process.exit(1);
});
