// What the scripts say on a machine without micromamba.
'use strict';

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const { Process, ROOT, folderWith, run } = require('./support');

// Runs the script in a new clone. The PATH has the basics, and for each of `stubs` a program that says that it ran.
function inNewClone(script, ...stubs) {
  const clone = folderWith();
  fs.mkdirSync(path.join(clone, 'tools'));
  for (const name of ['lib', 'build.sh', 'test.sh']) run('cp', '-R', `${ROOT}/tools/${name}`, `${clone}/tools`);
  const bin = folderWith(Object.fromEntries(stubs.map(name => [name, `#!/bin/sh\necho ${name} ran\n`])));
  for (const name of stubs) fs.chmodSync(path.join(bin, name), 0o755);
  for (const name of ['bash', 'cat', 'dirname', 'grep', 'readlink', 'sort']) {
    fs.symlinkSync(`/bin/${name}`, path.join(bin, name));
  }
  return new Process(['env', '-i', `--chdir=${clone}`, `PATH=${bin}`, 'bash', '-ec', script]);
}

test('without Go, the tests stop before they install anything', async () => {
  const tests = inNewClone('tools/test.sh', 'apt-get', 'dpkg-query');
  await tests.fails(1, /needs Go .* or micromamba/);
  assert.doesNotMatch(tests.output, /apt-get/);
});

test("Helm and Compose may be the machine's own, and their lack stops no other test", async () => {
  const script = 'source tools/lib/common.sh; require_deploy_tools';
  assert.equal(await inNewClone(script, 'helm', 'docker-compose').succeeds(), '');
  assert.match(await inNewClone(script, 'helm').succeeds(), /Deploy\.compose need helm and docker-compose/);
});
