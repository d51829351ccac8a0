// An operator at a page of the console, in Chromium.
'use strict';

const assert = require('node:assert/strict');
const { PATIENCE_MS, eventually, launchChromium } = require('./stage');

const mishaps = [];

// `page` is the one that the functions below work on.
const operator = { browser: undefined, page: undefined };

async function open(link) {
  const opened = await operator.browser.newPage();
  opened.setDefaultTimeout(PATIENCE_MS);
  opened.on('pageerror', error => mishaps.push(error));
  opened.on('console', line => /Content Security|Trusted/.test(line.text()) && mishaps.push(line.text()));
  opened.on('request', request => new URL(request.url()).origin === new URL(link).origin || mishaps.push(request.url()));
  await opened.goto(link);
  return opened;
}

async function begin(stage, flags) {
  [operator.browser] = await Promise.all([launchChromium(), stage.start(flags)]);
  operator.page = await open(stage.console.link);
  return operator.page;
}

async function end(stage) {
  await operator.browser.close();
  await stage.stop();
}

// No error of a script, no breach of the page's policy, and no request to anywhere else.
const expectNoMishap = () => assert.deepEqual(mishaps.splice(0), []);

// Shows the view anew, even if it is there already.
const visit = view => operator.page.evaluate(hash => {
  globalThis.history.pushState(null, '', hash);
  globalThis.dispatchEvent(new Event('hashchange'));
}, `#/${view}`);
const see = (text, on = operator.page) => on.getByText(text).first().waitFor();
const button = (name, within = operator.page) => within.getByRole('button', { name, exact: true });
const link = (name, within = operator.page) => within.getByRole('link', { name, exact: true });
const card = text => operator.page.locator('article', { hasText: text });
const listedIds = () => operator.page.locator('tbody .id').allTextContents();
const seeIds = ids => eventually(async () => String(await listedIds()) === String(ids));

async function confirm(reason) {
  const { page } = operator;
  await page.locator('dialog').getByLabel('Reason').fill(reason);
  await page.mouse.move(0, 0);
  await page.keyboard.press('Enter');
}

async function act(label, reason, within = operator.page) {
  await button(label, within).first().click();
  await confirm(reason);
  await operator.page.locator('dialog').waitFor({ state: 'detached' });
}

module.exports = {
  act, begin, button, card, confirm, end, expectNoMishap, link, listedIds, open, operator, see, seeIds, visit,
};
