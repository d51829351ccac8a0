// An operator's work, in Chromium. The tests share a broker, and the first finds it empty.
'use strict';

const assert = require('node:assert/strict');
const { once } = require('node:events');
const http = require('node:http');
const { after, afterEach, before, test } = require('node:test');
const { act, begin, button, card, end, expectNoMishap, listedIds, open, operator, see, seeIds, visit } = require('./operator');
const { Console, Stage, eventually, grpc, v1 } = require('./stage');

const stage = new Stage();
let page;

before(async () => { page = await begin(stage, ['--max-checks', '2']); });
afterEach(expectNoMishap);
after(() => end(stage));

test('an empty broker says so in every view', async () => {
  await see('Nothing is stuck');
  for (const [name, text] of Object.entries({
    Transactions: 'Every transaction is decided', Conflicts: 'No conflicts', 'XA branches': 'No XA branches',
    Topics: 'No topics', 'Dead letters': 'No dead letters', Audit: 'No operator has changed anything',
  })) {
    await page.getByRole('link', { name }).click();
    await see(text);
  }
  await visit('transaction?id=0123456789abcdef-1');
  await see('Not found');
});

test('the ticket leaves the address, a reload stays in, and a spent link lets nobody in', async () => {
  await page.goto(stage.console.link);
  await see('Nothing is stuck');
  assert.equal(page.url(), `${stage.console.origin}/#/overview`);
  await page.reload();
  await see('Nothing is stuck');
  assert.deepEqual(await page.context().cookies(), []);

  const stranger = await open(stage.console.link);
  await see('Open a new link', stranger);
  await stranger.goto(await stage.console.newLink());
  await see('Nothing is stuck', stranger);
  await stranger.close();
});

test('the overview says what is stuck and why, and a check settles it', async () => {
  let answer = { detail: 'connection to db-2 refused' };
  const checker = await stage.checker('payments', () => answer);
  const parked = await stage.prepare('payments', { topic: 'charges' }, true);
  await stage.prepare('shipping', { topic: 'parcels' }, true);
  await eventually(async () => (await stage.transaction(parked)).state === 'TRANSACTION_STATE_PARKED');
  await visit('overview');
  await see('2 things are stuck');
  await see('shipping: 1 transaction with nobody to ask');
  await see('connection to db-2 refused');

  await page.getByRole('link', { name: 'payments: 1 transaction parked' }).click();
  await seeIds([parked]);
  await page.getByRole('link', { name: parked }).click();
  await see('Why it waits');
  await button('Check now').click();
  await button('Check now', page.locator('dialog')).click();
  await see('Check requested');
  answer = { outcome: 'OUTCOME_COMMIT' };
  await see('by check payments-1:4127');
  const steps = await page.locator('.timeline b').allTextContents();
  assert.deepEqual(steps.slice(0, 6), ['Prepared', 'Asked', 'No decision', 'Asked', 'No decision', 'Parked']);
  assert.equal(steps.at(-1), 'Committed');
  checker.cancel();
});

test('a paused broker is reported, with who paused it and why', async () => {
  await stage.call('SetPause', { delivery: true, operator_name: 'root@ops-1', reason: 'restoring billing' });
  await visit('overview');
  await see('All deliveries are paused');
  await see('root@ops-1: restoring billing');
  await stage.call('SetPause', { delivery: false });
});

test('the charts draw the rates and the pending age', async () => {
  await visit('overview');
  for (const [title, label] of [['Decisions', /^Decisions: at most (?!0\/s)/], ['Pending age', /^Pending age: at most [1-9]/]]) {
    await page.getByRole('img', { name: label }).waitFor();
    await page.locator('figure', { hasText: title }).locator('polyline').first().waitFor({ state: 'attached' });
  }
});

test('a forced decision needs a confirmation and a reason, all by keyboard', async () => {
  const id = await stage.prepare('orders', { topic: 'orders', body: 'order 17', keys: ['order-17'] });
  await page.keyboard.press('/');
  await page.locator('#find:focus').waitFor();
  await page.keyboard.type('order-17\n');
  await page.getByRole('heading').getByRole('link', { name: id }).press('Enter');
  await button('Commit').waitFor();
  for (const key of ['Tab', 'Tab', 'Enter']) await page.keyboard.press(key);
  await see('Forcing a decision bypasses the guard');
  await page.keyboard.press('Enter');
  await see('Give a reason');
  await page.keyboard.type('second thoughts');
  await page.keyboard.press('Escape');
  await page.locator('dialog').waitFor({ state: 'detached' });
  assert.equal((await stage.transaction(id)).state, 'TRANSACTION_STATE_PENDING');

  await page.keyboard.press('Enter');
  await page.keyboard.type('the row is there\n');
  await see('offset 0');
  const { decision } = await stage.transaction(id);
  assert.deepEqual([decision.outcome, decision.reason], ['OUTCOME_COMMIT', 'the row is there']);
  await visit('audit');
  await page.getByRole('row').filter({ hasText: id }).getByText('the row is there').waitFor();
});

test('a rollback is final, and one that comes too late is refused in the dialog and is no conflict', async () => {
  const [first, second] = [await stage.prepare('orders', { topic: 'orders' }), await stage.prepare('orders', { topic: 'orders' })];
  await visit(`transaction?id=${first}`);
  await act('Roll back', 'no such row');
  assert.equal((await stage.transaction(first)).state, 'TRANSACTION_STATE_ROLLED_BACK');

  await visit(`transaction?id=${second}`);
  await button('Roll back').click();
  await stage.call('Decide', { id: second, outcome: 'OUTCOME_COMMIT' });
  await page.keyboard.type('no such row\n');
  await page.locator('dialog [role=alert]').getByText(/committed/).waitFor();
  await button('Cancel').click();
  assert.equal((await stage.transaction(second)).state, 'TRANSACTION_STATE_COMMITTED');
  await see('Came too late');
  await visit('conflicts');
  await see('No conflicts');
});

test('a held message is said to be held only until it is recalled or released', async () => {
  const ordered = { topic: 'reminders', ordering_key: 'k' };
  const first = await stage.prepare('orders', ordered);
  const { id } = await stage.call('Send', { messages: [ordered, { topic: 'reminders', deliver_at_ms: Date.now() + 3_600_000 }] });
  await visit(`transaction?id=${id}`);
  await see('held behind');
  await see('held until its time');
  await stage.call('Recall', { message_id: `${id}.1` });
  await stage.call('Decide', { id: first, outcome: 'OUTCOME_COMMIT' });
  await see('recalled before it was due');
  await see('released after a wait');
});

test('the list is paged and filtered, and search takes ids and message ids', async () => {
  const bulk = await Promise.all(Array.from({ length: 70 }, () => stage.prepare('bulk', { topic: 'many' })));
  const rare = await stage.prepare('bulk', [{ topic: 'many' }, { topic: 'rare' }]);
  await visit('transactions?group=bulk');
  await see('71 transactions match, oldest first. This page has 50.');
  const firstPage = await listedIds();
  await page.getByRole('link', { name: 'Next page' }).click();
  await see('71 transactions match, oldest first. This page has 21.');
  assert.deepEqual([...firstPage, ...await listedIds()].sort(), [...bulk, rare].sort());
  await page.getByRole('link', { name: 'Previous page' }).click();
  await seeIds(firstPage);

  await page.getByLabel('Topic').fill('rare');
  await button('Filter').click();
  await seeIds([rare]);
  await page.getByLabel('State').selectOption('Parked');
  await button('Filter').click();
  await see('No undecided transaction matches');
  await visit('transactions?group=no+such!');
  await see('This cannot be shown');

  for (const [text, found] of [[bulk[3], bulk[3]], [` ${rare}.1 `, `${rare}.1`]]) {
    await page.getByLabel('Find').fill(text);
    await button('Find').click();
    await eventually(async () => String(await page.locator('article .id').allTextContents()) === found);
  }
  await visit('transactions?find=nothing');
  await see('Nothing has this id or key');
});

test('a refresh keeps the focus and what is being typed', async () => {
  await visit('transactions?group=typing');
  await see('No undecided transaction matches');
  await page.getByLabel('Find').fill('half a k');
  await seeIds([await stage.prepare('typing', { topic: 'orders' })]);
  assert.equal(await page.locator('#find:focus').inputValue(), 'half a k');
});

test('hostile text stays text, and nothing in it is hidden', async () => {
  const markup = '<img src=x onerror=alert(1)><script>alert(2)</script>';
  const hostile = `${markup}\u202egnp.exe\u001b[2J\u200b`;
  const id = await stage.conflict('orders', [
    { topic: 'orders', body: `${hostile}\0\nsecond line`, tag: hostile, keys: [hostile], properties: { [markup]: hostile } },
    { topic: 'orders', body: Buffer.from([0xff, 0xfe, 0x00, 0x3c, 0x62, 0x3e]) },
    { topic: 'orders', body: `a${'é'.repeat(200_000)}` },
  ]);
  await visit(`transaction?id=${id}`);
  await act('Resend', `${markup}\u202e`);
  await see('Resent as');
  const [text, binary, long] = await page.locator('pre').allTextContents();
  assert.equal(text, `${markup}U+202Egnp.exeU+001B[2JU+200BU+0000\nsecond line`);
  assert.match(binary, /^0000 {2}ff fe 00 3c 62 3e +\.\.\.<b>$/);
  assert.equal(long, `a${'é'.repeat(2047)}`);

  for (const view of [`transaction?id=${id}`, `transactions?find=${encodeURIComponent(hostile)}`, 'audit']) {
    await visit(view);
    await see(markup);
    await see(id);
    assert.equal(await page.locator('main img, main script').count(), 0, view);
    assert.doesNotMatch(await page.locator('main').textContent(), /(?!\n)[\p{Cc}\p{Cf}]/u, view);
  }
});

test('a conflict is mended by resending', async () => {
  const id = await stage.conflict('orders', { topic: 'lost', body: 'order 18' });
  await visit('conflicts');
  const row = page.getByRole('row').filter({ hasText: id });
  await act('Resend', 'order 18 is in the database', row);
  await row.getByText('resent as').waitFor();
  const { deliveries } = await stage.call('Read', { topic: 'lost' });
  assert.deepEqual(deliveries.map(each => String(each.stored.message.body)), ['order 18']);
});

test('an XA branch is committed by hand, with a warning, and then forgotten', async () => {
  const id = await stage.preparedBranch('ledger', 'transfer-9', 'transfers');
  await visit('branches');
  await button('Roll back').click();
  await see('This can break atomicity');
  await button('Cancel').click();
  await act('Commit', 'the manager is gone');
  await see('heuristic commit');
  assert.equal((await stage.transaction(id)).state, 'TRANSACTION_STATE_COMMITTED');
  await page.getByRole('link', { name: id }).click();
  await see('Branch prepared');
  await act('Forget', 'compared with the database');
  assert.deepEqual((await stage.call('ListBranches')).branches, []);
});

test('a letter that cannot be redriven is named, and the others go', async () => {
  await stage.deadLetters('mail', 'gone', ['orphan']);
  await stage.deadLetters('mail', 'kept', ['greeting']);
  await stage.call('DeleteTopic', { name: 'gone' });
  await visit('letters?group=mail');
  await act('Redrive all', '');
  await see('1 dead letter redriven. Letter 0 stays dead: its topic has been deleted; discard it.');
  for (const name of ['kept', '%DLQ%mail']) await stage.call('DeleteTopic', { name, discard_owed: true });
});

test('dead letters are read, discarded and redriven, and show up as lag', async () => {
  await stage.deadLetters('billing', 'invoices', ['invoice 1', 'invoice 2', 'invoice 3']);
  await visit('overview');
  await page.getByRole('link', { name: 'billing: 3 dead letters' }).click();
  await act('Discard', 'a test order', page.locator('article', { hasText: 'invoice 2' }));
  await act('Redrive all', '');
  await see('No dead letters');
  await visit('topics');
  await see('no consumer is pulling');
  assert.deepEqual((await page.getByRole('row').filter({ hasText: 'billing' }).getByRole('cell').allTextContents()).slice(0, 5),
    ['billing', 'invoices', 'lease', 'no consumer is pulling', '2']);
  const { deliveries } = await stage.call('Pull', { group: 'billing', topic: 'invoices' });
  assert.deepEqual(deliveries.map(each => String(each.stored.message.body)), ['invoice 1', 'invoice 3']);
});

test('a group that reads by queue shows each queue, and no leases', async () => {
  const reader = { group: 'shipping', topic: 'crates' };
  await stage.call('CreateTopic', { name: 'crates', queues: 2 });
  await stage.call('Send', { messages: [0, 0, 1].map(queue => ({ topic: 'crates', queue })) });
  await visit('topics');
  const row = page.getByRole('row').filter({ hasText: 'shipping' });
  // A group counts as consuming for only a few seconds after it was last heard of.
  await eventually(async () => {
    await stage.command({ queue_offsets: { ...reader, commits: { 1: 3 } } });
    return String((await row.getByRole('cell').allTextContents()).slice(1, 6)) === 'crates,queue,consuming,2,–';
  });
  await row.getByRole('link', { name: 'queue' }).click();
  await see('Queues of shipping on crates');
  assert.deepEqual(await page.getByRole('cell').allTextContents(), ['0', '0', '2', '1', '3', '0']);
  await stage.call('DeleteTopic', { name: 'crates', discard_owed: true });
});

const settleElsewhere = (group, offset) => stage.call('Redrive', { group, offsets: [offset], discard: true });
const focusedCard = () => page.locator('article:focus-within pre').allTextContents();

async function pointAt(target) {
  await target.hover();
  const { x, y, width, height } = await target.boundingBox();
  return { x: x + width / 2, y: y + height / 2 };
}

// Clicks where the pointer rests, which must be on `target`, and expects that to do nothing.
async function clickInVain(target, { x, y }) {
  const box = await target.boundingBox();
  assert.ok(x > box.x && x < box.x + box.width && y > box.y && y < box.y + box.height, 'it is not at the pointer');
  await page.locator('#toast').evaluate(toast => toast.replaceChildren());
  await page.mouse.click(x + 1, y);
  await see('The list has changed under the pointer');
  assert.equal(await page.locator('dialog').count(), 0);
}

test('the focus stays with its dead letter, and then passes to the next one but not to its buttons', async () => {
  await stage.deadLetters('focus', 'notes', ['note 0', 'note 1', 'note 2', 'note 3']);
  await visit('letters?group=focus');
  await button('Discard', card('note 1')).focus();
  await settleElsewhere('focus', 0);
  await card('note 0').waitFor({ state: 'detached' });
  assert.deepEqual(await focusedCard(), ['note 1']);

  await page.keyboard.press('Enter');
  await page.keyboard.type('a test\n');
  await card('note 1').waitFor({ state: 'detached' });
  await page.locator('dialog').waitFor({ state: 'detached' });
  await eventually(async () => String(await page.locator('article:focus pre').allTextContents()) === 'note 2');
  await page.keyboard.press('Enter');
  assert.equal(await page.locator('dialog').count(), 0);
  assert.deepEqual(await page.locator('article pre').allTextContents(), ['note 2', 'note 3']);
});

test('a dead letter that moves under the pointer takes no click until the pointer has left it', async () => {
  await stage.deadLetters('pointer', 'memos', ['memo 0', 'memo 1', 'memo 2']);
  await visit('letters?group=pointer');
  const place = await pointAt(button('Discard', card('memo 0')));
  await settleElsewhere('pointer', 0);
  await card('memo 0').waitFor({ state: 'detached' });
  await clickInVain(button('Discard', card('memo 1')), place);
  await stage.deadLetters('pointer', 'memos', ['memo 3']);
  await card('memo 3').waitFor();
  await clickInVain(button('Discard', card('memo 1')), place);

  await page.mouse.move(place.x + 200, place.y);
  await page.mouse.move(place.x, place.y);
  await settleElsewhere('pointer', 3);
  await card('memo 3').waitFor({ state: 'detached' });
  await page.mouse.click(place.x, place.y);
  await page.locator('dialog').getByText('memo 1').waitFor();
  await button('Cancel').click();
});

test('a new row of a table takes neither the focus nor the click of the row that it pushes down', async () => {
  const row = id => page.getByRole('row').filter({ has: page.getByRole('link', { name: id, exact: true }) });
  const older = await stage.conflict('orders', { topic: 'pushed' });
  await visit('conflicts');
  await button('Resend', row(older)).focus();
  const place = await pointAt(button('Resend', row(older)));
  const newer = await stage.conflict('orders', { topic: 'pushed' });
  await row(newer).waitFor();
  await page.keyboard.press('Enter');
  assert.equal(await page.locator('dialog code').textContent(), older);
  await page.keyboard.press('Escape');
  await page.locator('dialog').waitFor({ state: 'detached' });
  await clickInVain(button('Resend', row(newer)), place);
});

test('a focused action does not turn into another action', async () => {
  const id = await stage.prepare('orders', { topic: 'orders' });
  await visit(`transaction?id=${id}`);
  await button('Check now').focus();
  await stage.call('Decide', { id, outcome: 'OUTCOME_ROLLBACK' });
  await button('Resend').waitFor();
  assert.equal(await page.locator('button:focus').count(), 0);
});

test('a dialog names each dead letter, and acts on that one though the list changes behind it', async () => {
  await stage.call('Send', { messages: [{ topic: 'slips' }] });
  await stage.call('Ack', { receipts: [(await stage.call('Pull', { group: 'naming', topic: 'slips' })).deliveries[0].receipt] });
  await stage.deadLetters('naming', 'slips', ['slip <b>0</b>', 'slip 1', 'slip 2']);
  const id = (await stage.call('Read', { topic: 'slips' })).deliveries[1].stored.transaction_id;
  const names = [`Letter 0: message ${id}, offset 1 of slipsslip <b>0</b>`,
    `Letter 1: message ${id}.1, offset 2 of slipsslip 1`, `Letter 2: message ${id}.2, offset 3 of slipsslip 2`];
  await visit('letters?group=naming');
  await button('Redrive all').click();
  await see('Redrive 3 dead letters?');
  assert.deepEqual(await page.locator('dialog li').allTextContents(), names);
  await button('Cancel').click();

  await button('Discard', card('slip 1')).click();
  await settleElsewhere('naming', 0);
  await card('slip <b>0').waitFor({ state: 'detached' });
  assert.deepEqual(await page.locator('dialog li').allTextContents(), [names[1]]);
  await page.keyboard.type('a test\n');
  await card('slip 1').waitFor({ state: 'detached' });
  assert.deepEqual(await page.locator('article pre').allTextContents(), ['slip 2']);
});

test('it follows the colour scheme, and fits a phone', async () => {
  const background = () => page.locator('body').evaluate(body => globalThis.getComputedStyle(body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: 'dark' });
  assert.notEqual(await background(), light);
  const wide = page.viewportSize();
  await page.setViewportSize({ width: 360, height: 700 });
  for (const view of ['overview', 'transactions', 'conflicts', 'topics', 'audit',
    'transactions?find=order-17', 'messages?topic=orders', 'letters?group=naming']) {
    await visit(view);
    await page.locator('tbody, article').first().waitFor();
    assert.equal(await page.locator('html').evaluate(html => html.scrollWidth - html.clientWidth), 0, view);
  }
  await page.setViewportSize(wide);
});

test('another site can neither frame it nor call it, even with the token', async () => {
  const id = await stage.prepare('orders', { topic: 'orders' });
  const site = http.createServer((_, response) =>
    response.setHeader('Content-Type', 'text/html').end(`<iframe src="${stage.console.origin}"></iframe>`));
  await once(site.listen(0, '127.0.0.1'), 'listening');
  const other = await operator.browser.newPage();
  await other.goto(`http://127.0.0.1:${site.address().port}`);
  assert.match(other.frames()[1].url(), /^chrome-error:/);
  const outcomes = await other.evaluate(([url, token, body]) => Promise.all(['cors', 'no-cors'].map(mode =>
    fetch(url, { method: 'POST', mode, body, headers: { Authorization: `Bearer ${token}` } })
      .then(response => response.status, () => 0))),
  [`${stage.console.origin}/api/ForceDecision`, await page.evaluate(() => localStorage.getItem('escrow-token')),
    JSON.stringify({ id, outcome: 'OUTCOME_COMMIT' })]);
  assert.deepEqual(outcomes, [0, 0]);
  assert.equal((await stage.transaction(id)).state, 'TRANSACTION_STATE_PENDING');
  await other.close();
  site.close();
});

test('a read-only console has no buttons, and a stopped one says so', async () => {
  const id = await stage.prepare('orders', { topic: 'orders' });
  const readOnly = await Console.start(stage.broker.port, ['--read-only']);
  const viewer = await open(readOnly.link);
  await see('read-only', viewer);
  await viewer.goto(`${readOnly.origin}/#/transaction?id=${id}`);
  await see('Why it waits', viewer);
  assert.equal(await viewer.getByRole('button').count(), 0);
  await readOnly.stop();
  await see('The console has stopped', viewer);
  await viewer.close();
});

test('a refusal of access is called that', async () => {
  const refuser = new grpc.Server();
  const metadata = new grpc.Metadata();
  metadata.set('escrow-error', 'PERMISSION_DENIED');
  refuser.addService(v1.Admin.service, {
    GetStatus: (_, reply) => reply({ code: grpc.status.PERMISSION_DENIED, details: 'the key may not administer', metadata }),
  });
  const port = await new Promise(resolve =>
    refuser.bindAsync('127.0.0.1:0', grpc.ServerCredentials.createInsecure(), (_, bound) => resolve(bound)));
  const denied = await Console.start(port);
  const viewer = await open(denied.link);
  await see('Permission denied', viewer);
  await see('The key may not administer', viewer);
  await viewer.close();
  await denied.stop();
  refuser.forceShutdown();
});
