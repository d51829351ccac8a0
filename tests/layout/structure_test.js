// The product has no cycle of includes and no crowded folder. Needs no build:
//   node tests/layout/structure_test.js
'use strict';

const assert = require('node:assert/strict');
const path = require('node:path');
const { test } = require('node:test');
const { findCrowdedFolders, findCycles, readSources } = require('./structure');

const PRODUCT = ['broker', 'common', 'consumer-sdk', 'producer-sdk', 'sdk-common', 'storage', 'test-kit', 'tools'];
const product = readSources(path.join(__dirname, '../..'), PRODUCT);

/** @param {string[]} findings */
const expectNone = findings => assert.ok(findings.length === 0, `\n${findings.join('\n')}`);

/** @param {Record<string, string[]>} files  What each includes. @returns {string[]} */
function cyclesIn(files) {
  const sources = new Map(Object.entries(files).map(
    ([file, names]) => [file, names.map(name => `#include "${name}"\n`).join('')]));
  return findCycles(sources).map(cycle => cycle.split('\n')[0]);
}

test('the product has no cycle of includes', () => expectNone(findCycles(product)));

test('the product has no crowded folder', () => expectNone(findCrowdedFolders(product)));

test('a cycle planted in the product is found', () => {
  const planted = new Map(product).set('common/planted.h', '#include "storage/log/commit_log.h"\n');
  assert.match(findCycles(planted).join('\n'), /common\/planted\.h includes storage\/log\/commit_log\.h/);
});

test('a cycle through a source file is one between modules', () => {
  assert.deepEqual(cyclesIn({ 'x/a.h': [], 'x/a.cc': ['x/a.h', 'x/b.h'], 'x/b.h': ['c.h'], 'x/c.h': ['x/a.h'] }),
    ['x/a -> x/b -> x/c -> x/a']);
});

test('folders form a cycle even if their modules do not', () => {
  assert.deepEqual(cyclesIn({ 'x/p/a.h': ['x/q/r/b.h'], 'x/q/r/b.h': [], 'x/q/c.h': ['x/p/d.h'], 'x/p/d.h': [] }),
    ['x/p/ -> x/q/ -> x/p/']);
});

test('a module and a folder form a cycle, also with the same name', () => {
  assert.deepEqual(cyclesIn({ 'x/p.h': [], 'x/p.cc': ['x/p/a.h'], 'x/p/a.h': [], 'x/p/b.h': ['x/p.h'] }),
    ['x/p -> x/p/ -> x/p']);
});

test('a public header is found by the name that users include', () => {
  assert.deepEqual(cyclesIn({ 'x/include/escrow/a.h': ['x/src/b.h'], 'x/src/b.h': ['escrow/a.h'] }),
    ['x/include/ -> x/src/ -> x/include/']);
});

test('a folder may lie between two modules of its parent', () => {
  assert.deepEqual(cyclesIn({ 'x/main.cc': ['x/p/a.h'], 'x/p/a.h': ['x/base.h'], 'x/base.h': ['vector'] }), []);
});

test('the fifteenth module crowds a folder', () => {
  const sources = new Map([['x/below/a.h', '']]);
  for (let index = 0; index < 14; index++) sources.set(`x/m${index}.h`, '').set(`x/m${index}.cc`, '');
  assert.deepEqual(findCrowdedFolders(sources), []);
  assert.deepEqual(findCrowdedFolders(sources.set('x/main.cc', '')),
    ['x/ has 15 modules side by side; the limit is 14']);
});
