// What the page says when it cannot see everything: outages, hangs, a narrow key and failovers.
'use strict';

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { after, afterEach, before, test } = require('node:test');
const { Cluster } = require('./cluster');
const { begin, button, confirm, end, expectNoMishap, open, operator, see, visit } = require('./operator');
const { Console, Stage, eventually } = require('./stage');

const stage = new Stage();
let page;

const prepareMany = (clients, count) => Promise.all(Array.from({ length: count }, () => clients.prepare('shop', { topic: 'orders' })));

async function seeOutage(title) {
  await see(title);
  await operator.page.locator('main.stale').waitFor();
  assert.equal(await operator.page.locator('#connection .good').count(), 0);
}

async function seeRecovery() {
  await operator.page.locator('#outage .notice').waitFor({ state: 'detached' });
  await operator.page.locator('main:not(.stale)').waitFor();
}

// The page of another console takes the place of `page` until the test ends.
async function openInstead(context, served) {
  operator.page = await open(served.link);
  context.after(async () => {
    await operator.page.close();
    operator.page = page;
  });
}

before(async () => {
  page = await begin(stage);
  await prepareMany(stage, 50);
});
afterEach(expectNoMishap);
after(() => end(stage));

test('a broker that is down is reported wherever the page is scrolled to, and the page recovers with it', async () => {
  await visit('transactions');
  await page.locator('tbody tr').last().scrollIntoViewIfNeeded();
  await stage.broker.kill();
  await seeOutage('The broker is not answering');
  await see(/What the page shows is \d+.* old/);
  assert.ok(await page.evaluate(() => globalThis.scrollY) > 0);
  const { y, height } = await page.locator('#outage .notice').boundingBox();
  assert.ok(y >= 0 && y + height <= page.viewportSize().height);
  await stage.broker.start();
  await seeRecovery();
});

test('a console that hangs is reported', async context => {
  context.after(() => stage.console.signal('SIGCONT'));
  stage.console.signal('SIGSTOP');
  await seeOutage('The console is not answering');
  stage.console.signal('SIGCONT');
  await seeRecovery();
});

test('a broker that hangs is reported, and the page recovers without waiting for any timer', async context => {
  context.after(() => stage.broker.signal('SIGCONT'));
  stage.broker.signal('SIGSTOP');
  await seeOutage('The broker is not answering');
  // From here on no timer of the page ever fires.
  await page.evaluate(() => { globalThis.setTimeout = () => 0; });
  stage.broker.signal('SIGCONT');
  await seeRecovery();
  await page.goto('about:blank');
});

test('a key with a partial view is told so', async context => {
  const guarded = new Stage();
  const [keys, secretFile] = ['access.toml', 'secret'].map(name => path.join(guarded.scratch, name));
  const secret = 'c4a6e8f0b2d41638a5c7e9f1b3d50274';
  fs.writeFileSync(keys, `[keys.team]\nsecret = "${secret}"\ninspect = { topics = ["orders"], groups = ["shop"] }\n`, { mode: 0o600 });
  fs.writeFileSync(secretFile, secret, { mode: 0o600 });
  await guarded.start(['--access-file', keys], ['--access-key', 'team', '--secret-file', secretFile]);
  await openInstead(context, guarded.console);
  context.after(() => guarded.stop());
  await see('Nothing that this key sees is stuck');
  await see('This access key may see only some topics and groups');
  await visit('transactions?find=1007');
  await see('Nothing that this access key may see has this id or key');
});

test('the page follows a cluster through failovers', async context => {
  const cluster = new Cluster();
  await cluster.start();
  context.after(() => cluster.stop());
  await prepareMany(cluster.nodes[0].clients, 150);

  // Opens a console that talks to the leader for as long as that serves.
  async function watchLeader(subtest, flags) {
    const leader = await cluster.leader(cluster.nodes[0], 3);
    const others = cluster.nodes.filter(node => node !== leader);
    const served = await Console.start([leader, ...others].map(node => node.address), flags);
    await openInstead(subtest, served);
    subtest.after(() => served.stop());
    await see('undecided transactions');
    await visit('transactions');
    return { leader, survivor: others[0] };
  }

  await context.test('it leaves a leader that hangs', async subtest => {
    const { leader, survivor } = await watchLeader(subtest, ['--timeout', '6s']);
    await see('150 undecided transactions, oldest first');
    subtest.after(() => leader.signal('SIGCONT'));
    leader.signal('SIGSTOP');
    await seeOutage('The broker is not answering');
    await prepareMany((await cluster.leader(survivor, 2)).clients, 1);
    await see('151 undecided transactions');
    await seeRecovery();
    await visit('overview');
    await see(`no link to node ${leader.name}`);
  });

  await context.test('a leader that dies between two batches leaves each counted transaction committed once', async subtest => {
    const { leader, survivor } = await watchLeader(subtest);
    await button('Commit all').click();
    await see('Commit 151 transactions?');
    const [late] = await prepareMany(leader.clients, 1);
    let batches = 0;
    await operator.page.route('**/api/Settle', route => {
      if (++batches === 2) leader.signal('SIGKILL');
      return route.continue();
    });
    // The batch is cut off, unless a refresh has moved the console on just before it.
    const dialog = operator.page.locator('dialog');
    await confirm('incident 42');
    await eventually(async () => {
      if (await dialog.locator('form:not([aria-busy]) .notice.bad').count() === 0) return await dialog.count() === 0;
      assert.match(await dialog.getByRole('alert').textContent(), /100 transactions committed\. The outcome is unknown for 51.*safe to confirm again/);
      await cluster.leader(survivor, 2);
      await confirm('incident 42');
      return false;
    });
    await see('1 undecided transaction,');
    await cluster.leader(survivor, 2);
    assert.deepEqual((await survivor.clients.call('ListTransactions')).transactions.map(each => each.id), [late]);
    assert.equal((await survivor.clients.call('GetTopic', { name: 'orders' })).topic.messages, 151);
  });
});
