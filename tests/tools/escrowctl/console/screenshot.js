// Takes the README's picture, of a broker with some load and some trouble: node screenshot.js FILE
'use strict';

const { Stage, launchChromium } = require('./stage');

const LOAD_MS = 55_000;

async function makeTrouble(stage) {
  await stage.checker('payments', () => ({ detail: 'connection to server at "db-2", port 5432 failed: Connection refused' }));
  for (let order = 4100; order < 4137; ++order) {
    const body = JSON.stringify({ order, amount: '49.90', currency: 'EUR' });
    await stage.prepare('payments', { topic: 'charges', tag: 'card', keys: [`order-${order}`], body }, true);
  }
  for (let parcel = 0; parcel < 4; ++parcel) await stage.prepare('shipping', { topic: 'parcels' }, true);
  await stage.deadLetters('billing', 'invoices', ['{"order":4012}', '{"order":4019}', '{"order":4077}']);
}

async function makeLoad(stage) {
  await stage.checker('orders', () => ({}));
  for (const end = Date.now() + LOAD_MS; Date.now() < end;) {
    await Promise.all(Array.from({ length: 20 }, async (_, rank) => stage.call('Decide', {
      id: await stage.prepare('orders', { topic: 'orders' }), outcome: rank < 2 ? 'OUTCOME_ROLLBACK' : 'OUTCOME_COMMIT' })));
    const { deliveries } = await stage.call('Pull', { group: 'warehouse', topic: 'orders' });
    await stage.call('Ack', { receipts: deliveries.map(each => each.receipt) });
  }
}

async function main() {
  const stage = new Stage();
  const [browser] = await Promise.all([launchChromium(), stage.start()]);
  const page = await browser.newPage({ viewport: { width: 1240, height: 602 } });
  await page.goto(stage.console.link);
  await makeTrouble(stage);
  await makeLoad(stage);
  await page.screenshot({ path: process.argv[2] });
  await browser.close();
  await stage.stop();
}

main();
