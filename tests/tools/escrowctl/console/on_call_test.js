// Finding an order, reading a topic and settling many at once, in Chromium.
'use strict';

const assert = require('node:assert/strict');
const { after, afterEach, before, test } = require('node:test');
const { act, begin, button, card, confirm, end, expectNoMishap, link, listedIds, see, seeIds, visit } = require('./operator');
const { Stage, eventually } = require('./stage');

const stage = new Stage();
let page;

const times = (count, make) => Array.from({ length: count }, (_, rank) => make(rank));
const prepareMany = (count, group, checked) => Promise.all(times(count, () => stage.prepare(group, { topic: group }, checked)));
const undecided = async group => (await stage.call('ListTransactions', { group })).transactions.map(each => each.id);
const bodies = () => page.locator('article pre').allTextContents();
// By the first and the last body on the page.
const seeBodies = (first, last) => eventually(async () => {
  const shown = await bodies();
  return shown[0]?.startsWith(first) && shown.at(-1).startsWith(last);
});
const follow = name => link(name).first().click();

async function submit(label, text) {
  await page.getByLabel(label).fill(text);
  await page.keyboard.press('Enter');
}

before(async () => { page = await begin(stage); });
afterEach(expectNoMishap);
after(() => end(stage));

test('a finding opens just what it counts', async () => {
  const stuck = await prepareMany(3, 'mixed', true);
  await prepareMany(2, 'mixed');
  await visit('overview');
  await page.getByRole('link', { name: 'mixed: 3 transactions with nobody to ask' }).click();
  await see('3 transactions match');
  assert.deepEqual((await listedIds()).sort(), stuck.sort());
});

test('all matches are settled at once, and only those that were counted', async () => {
  const counted = await prepareMany(130, 'batch');
  const branch = await stage.preparedBranch('batch', 'in-doubt', 'batch');
  await visit('transactions?group=batch');
  await see('131 transactions match');
  await page.getByLabel('Topic').fill('typed-but-not-applied');
  await button('Commit all').click();
  await see('Commit 130 transactions?');
  assert.deepEqual(await page.locator('dialog .chip').allTextContents(), ['producer group: batch']);
  await see('130 of batch, waiting for the producer');
  await see('Left alone, as open or XA');
  const [late] = await prepareMany(1, 'batch');
  await stage.call('Decide', { id: counted[0], outcome: 'OUTCOME_COMMIT' });
  await stage.call('Decide', { id: counted[1], outcome: 'OUTCOME_ROLLBACK' });
  await confirm('');
  await see('Give a reason');
  await confirm('incident 42');
  await see(new RegExp(`128 transactions committed. Decided already: 1. Refused: transaction ${counted[1]} was already rolled back`));
  await button('Cancel').click();
  await seeIds([branch, late]);
  assert.equal((await stage.call('GetTopic', { name: 'batch' })).topic.messages, 129);
  assert.equal((await stage.transaction(counted[129])).decision.reason, 'incident 42');
  assert.deepEqual((await stage.call('ListConflicts')).conflicts, []);

  await act('Roll back all', 'a test order');
  assert.deepEqual(await undecided('batch'), [branch]);
});

test('a check promises no answer while check-backs are paused', async () => {
  const [id] = await prepareMany(2, 'paused');
  await stage.call('ConfigureProducerGroup', { group: 'paused', settings: { paused: true } });
  await visit(`transaction?id=${id}`);
  await button('Check now').click();
  await see('nobody is asked until they are resumed');
  await confirm('');
  await see('A check is due. It waits until check-backs are resumed.');
  await visit('transactions?group=paused');
  await act('Check all', '');
  await see('Waiting until check-backs are resumed: 2.');
});

test('a conflict is dismissed, and leaves the overview', async () => {
  const [first, second] = [await stage.conflict('shop', { topic: 'lost' }), await stage.conflict('shop', { topic: 'lost' })];
  await visit('conflicts');
  await act('Dismiss', 'refunded', page.getByRole('row').filter({ hasText: first }));
  await see(/dismissed by .*: refunded/);
  await visit('overview');
  await page.getByRole('link', { name: /^1 transaction with a conflicting decision/ }).click();
  await seeIds([second]);
});

test('a search shows a message’s whole life, with each group', async () => {
  const id = await stage.prepare('shop', { topic: 'orders', keys: ['1007'], tag: 'paid' });
  await visit('transactions?find=1007');
  await see('first check in');
  await stage.call('Decide', { id, outcome: 'OUTCOME_COMMIT' });
  await stage.call('CreateGroup', { group: 'archive', topic: 'orders' });
  await stage.call('Ack', { receipts: await stage.pull('shipping', 'orders') });
  await stage.pull('mail', 'orders');
  await stage.pull('refunds', 'orders', { filter: { tags: 'refunded' } });
  await stage.call('Nack', { receipts: await stage.pull('stock', 'orders'), delay_ms: 3_600_000, reason: 'no such <b>shelf</b>' });
  await stage.call('Nack', { receipts: await stage.pull('billing', 'orders'), dead_letter: true, reason: 'card declined' });
  const fate = group => page.locator(`.fates li[data-key=${group}]`);
  await see('card declined', fate('billing'));
  assert.deepEqual(await page.locator('.timeline b').allTextContents(), ['Prepared', 'Committed']);
  assert.deepEqual(await page.locator('.fates b, .fates .badge').allTextContents(), ['archive', 'waiting', 'billing', 'dead letter',
    'mail', 'in flight', 'refunds', 'skipped', 'shipping', 'acknowledged', 'stock', 'retrying']);
  assert.match(await fate('stock').textContent(), /next attempt in .*no such <b>shelf<\/b>/);
  assert.match(await fate('refunds').textContent(), /refunded/);

  await follow('Redrive or discard');
  await act('Redrive', '');
  await stage.call('Ack', { receipts: await stage.pull('billing', 'orders') });
  await visit('transactions?find=1007');
  await see('acknowledged', fate('billing'));
  await see('Earlier dead letter', fate('billing'));
});

test('a search leads to the dead letter of one message, without the others of its send', async () => {
  await stage.deadLetters('siblings', 'siblings', [{ body: 'eldest', keys: ['eldest'] }, 'youngest']);
  await visit('transactions?find=eldest');
  await follow('Redrive or discard');
  await seeBodies('eldest', 'eldest');
});

test('a search for one message of a send opens at that message', async () => {
  const id = await stage.send('parts', times(300, rank => ({ body: `part ${rank}.`, keys: [`item-${rank}`] })));
  await visit('transactions?find=item-299');
  await follow(`${id}.299`);
  await seeBodies('part 299.', 'part 299.');
  await follow('Previous page');
  await seeBodies('part 279.', 'part 298.');
  await follow('First page');
  await seeBodies('part 0.', 'part 19.');
});

test('Back returns to the same place of a list, with the focus on the link that was followed', async () => {
  await prepareMany(45, 'places');
  await visit('transactions?group=places');
  const followed = page.locator('tbody .id').nth(40);
  await followed.scrollIntoViewIfNeeded();
  const place = () => page.evaluate(() => globalThis.scrollY);
  const [id, top] = [await followed.textContent(), await place()];
  assert.ok(top > 0);
  await followed.click();
  await see('Why it waits');
  assert.equal(await place(), 0);
  await page.goBack();
  await page.locator('a:focus', { hasText: id }).waitFor();
  assert.equal(await place(), top);
});

test('a topic is read from its end, an offset or a time', async () => {
  await stage.send('ticks', times(25, rank => `tick ${rank}.`));
  const releasedAt = async offset => (await stage.call('Read', { topic: 'ticks', start: { offset } })).deliveries[0].released_at_ms;
  const first = await releasedAt(0);
  await eventually(() => Date.now() > first);
  await stage.send('ticks', times(25, rank => `tick ${25 + rank}.`));
  await visit('topics');
  await follow('ticks');
  await seeBodies('tick 30.', 'tick 49.');
  await follow('Previous page');
  await seeBodies('tick 10.', 'tick 29.');
  await follow('Previous page');
  await seeBodies('tick 0.', 'tick 9.');
  assert.equal(await link('Previous page').count(), 0);
  await follow('Next page');
  await seeBodies('tick 10.', 'tick 29.');

  const inBerlin = new Date(await releasedAt(25) + 3_600_000).toISOString().replace('Z', '+01:00');
  for (const [text, from] of [[' 7 ', 7], [inBerlin, 25], ['2h', 0]]) {
    await submit('Start at', text);
    await seeBodies(`tick ${from}.`, `tick ${from + 19}.`);
  }
  for (const [text, complaint] of [['2030-02-31', 'neither an offset'], ['51', 'past the end'], ['2999-01-01', 'No message has been']]) {
    await submit('Start at', text);
    await see(complaint);
  }
});

test('large bodies are paged without a gap, and shown and saved whole', async () => {
  const large = times(3, rank => `large ${rank}.${'é\n'.repeat(200_000)}the end`);
  await stage.send('large', large);
  await visit('messages?topic=large');
  await seeBodies('large 2.', 'large 2.');
  await follow('Previous page');
  await seeBodies('large 1.', 'large 1.');
  await button('Show the whole body').click();
  assert.ok(await page.locator('dialog pre').textContent() === large[1]);
  const [saved] = await Promise.all([page.waitForEvent('download'), button('Download', page.locator('dialog')).click()]);
  assert.ok(String(Buffer.concat(await (await saved.createReadStream()).toArray())) === large[1]);
  await button('Close').click();
});

test('a binary body is shown whole, in hexadecimal', async () => {
  await stage.send('binary', [{ body: Buffer.from(Array.from({ length: 20_003 }, (_, at) => at % 256)) }]);
  await visit('messages?topic=binary');
  await button('Show the whole body').click();
  const lines = (await page.locator('dialog pre').textContent()).split('\n');
  assert.equal(lines.length, 1251);
  assert.equal(lines[7], '0070  70 71 72 73 74 75 76 77 78 79 7a 7b 7c 7d 7e 7f  pqrstuvwxyz{|}~.');
  assert.equal(lines.at(-1), `4e20  ${'20 21 22'.padEnd(48)}  !"`);
  await button('Close').click();
});

test('ordinary writing gets no marks, and the same characters elsewhere do', async () => {
  const ordinary = ['one\r\ntwo', '👩\u200d👩\u200d👧 ❤\ufe0f 👩🏽\u200d💻 1\ufe0f\u20e3 🏳\ufe0f\u200d🌈', 'می\u200cخواهم\u200f', 'क्\u200dष'];
  await stage.send('writing', [...ordinary, 'pay\u200cpal\u200d\ufe0f\u200f\r!', 'می\u200c\u200c\u202e']);
  await visit('messages?topic=writing');
  await eventually(async () => (await bodies()).length > 0);
  assert.deepEqual(await bodies(), [...ordinary, 'payU+200CpalU+200DU+FE0FU+200FU+000D!', 'می\u200cU+200CU+202E']);
});

test('dead letters say why they died, are filtered by key, and all matches are redriven', async () => {
  const letters = times(50, rank => ({ body: `letter ${rank}.`, keys: [rank % 2 === 0 ? 'even' : 'odd'] }));
  letters[2].ordering_key = 'odd';
  await stage.deadLetters('filtered', 'letters', letters, 'the tax office\nis closed');
  await visit('letters?group=filtered');
  await see('50 dead letters');
  assert.match(await card('letter 0.').textContent(), /Causea consumer rejected itAttempts1.*the tax office\nis closed/s);
  await submit('Business key', 'odd');
  await see('25 dead letters match');
  await follow('Next page');
  await seeBodies('letter 41.', 'letter 49.');
  await button('Redrive all').click();
  await see('Redrive 25 dead letters?');
  await see('key or id: odd');
  await stage.deadLetters('filtered', 'letters', [{ body: 'late', keys: ['odd'] }]);
  await confirm('');
  await see('25 dead letters redriven.');
  await seeBodies('late', 'late');
  assert.equal((await stage.pull('filtered', 'letters')).length, 25);
});

test('a list of dead letters has no empty last page', async () => {
  await stage.deadLetters('paged', 'pages', times(42, rank => `page ${rank}.`));
  await stage.call('Redrive', { group: 'paged', offsets: [41], discard: true });
  await visit('letters?group=paged');
  await follow('Next page');
  await seeBodies('page 20.', 'page 39.');
  await follow('Next page');
  await seeBodies('page 40.', 'page 40.');
  await act('Discard', 'the last one');
  await seeBodies('page 20.', 'page 39.');
  await see('40 dead letters');
  assert.equal(await link('Next page').count(), 0);
});

test('a message’s expiry, and temporary and exclusive groups, are shown', async () => {
  await stage.call('CreateGroup', { group: 'quotes', topic: 'prices' });
  await stage.send('prices', [{ body: 'stale', expires_at_ms: Date.now() - 600_000 }, { body: 'fresh', expires_at_ms: Date.now() + 6_000_000 }]);
  await stage.pull('quotes', 'prices');
  await stage.command({ attach: { owner: 'ticker-0123456789', group: 'ticker', topic: 'prices', temporary: true, exclusive: true, linger_ms: 600_000 } });
  await visit('messages?topic=prices');
  assert.match(await card('stale').textContent(), /Expired\d+m.* ago/);
  assert.match(await card('fresh').textContent(), /Expiresin 1h/);
  await stage.deadLetters('late', 'offers', [{ body: 'kept', expires_at_ms: Date.now() + 7_200_000 }]);
  await visit('letters?group=late');
  assert.doesNotMatch(await card('kept').textContent(), /Expire/);
  await visit('topics');
  assert.match(await page.getByRole('cell', { name: /^ticker/ }).textContent(), /^ticker temporary exclusiveheld by /);
  assert.equal(await page.getByRole('row', { name: /^quotes/ }).locator('[data-title=Expired]').textContent(), '1');
});
