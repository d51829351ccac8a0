// What the tests in this folder share. Each runs under isolate.sh, and takes the folder of pack.sh.
'use strict';

const assert = require('node:assert/strict');
const { spawn, spawnSync } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');

assert.ok(process.env.IS_ISOLATED && Object.keys(os.networkInterfaces()).join() === 'lo',
  'run this with isolate.sh, since it changes the network and the mounts');

const ROOT = path.join(path.dirname(require.resolve('./support')), '../..');
const PACKED = path.resolve(process.argv[2]);
const PATIENCE_MS = 180_000;
// For escrowctl, whose 10 s are too few on a loaded machine.
const PATIENT = '--timeout=1m';

const work = fs.mkdtempSync(path.join(os.tmpdir(), 'escrow-deploy-'));
const running = new Set();
process.on('exit', () => {
  for (const each of running) each.kill();
  fs.rmSync(work, { recursive: true, force: true, maxRetries: 10 });
});

// A new folder that holds these files, given by their paths in it.
function folderWith(files = {}) {
  const folder = fs.mkdtempSync(`${work}/`);
  fs.chmodSync(folder, 0o755);
  for (const [name, content] of Object.entries(files)) {
    fs.mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
    fs.writeFileSync(path.join(folder, name), content);
  }
  return folder;
}

// Gives the output of a command that has to succeed.
function run(...command) {
  const result = spawnSync(command[0], command.slice(1), { encoding: 'utf8' });
  assert.equal(result.status, 0, `${command.join(' ')}: ${result.error ?? result.stdout + result.stderr}`);
  return result.stdout;
}

function expectProgram(name) {
  assert.ok(process.env.PATH.split(':').some(folder => fs.existsSync(path.join(folder, name))),
    `this test needs ${name} on the PATH; tools/test.sh installs it if micromamba is there`);
}

class Process {
  // Both streams.
  output = '';
  stdout = '';

  constructor(command) {
    this.child = spawn(command[0], command.slice(1), { stdio: ['ignore', 'pipe', 'pipe'], detached: true });
    for (const stream of [this.child.stdout, this.child.stderr]) {
      stream.setEncoding('utf8').on('data', text => { this.output += text; });
    }
    this.child.stdout.on('data', text => { this.stdout += text; });
    running.add(this);
    this.ended = once(this.child, 'close').then(([code]) => {
      running.delete(this);
      return { code, output: this.output };
    });
  }

  // With all that it has started.
  kill() {
    try {
      process.kill(-this.child.pid, 'SIGKILL');
    } catch (error) {
      if (error.code !== 'ESRCH') throw error;
    }
  }

  async succeeds() {
    const { code, output } = await this.ended;
    assert.equal(code, 0, output);
    return this.stdout;
  }

  async fails(code, pattern) {
    const result = await this.ended;
    assert.match(result.output, pattern);
    assert.equal(result.code, code, result.output);
  }

  async prints(pattern) {
    await eventually(() => assert.ok(!running.has(this) || pattern.test(this.output), `no ${pattern}`));
    assert.match(this.output, pattern);
  }
}

// Repeats the check until it no longer throws.
async function eventually(check) {
  const deadline = Date.now() + PATIENCE_MS;
  for (let pause = 50; ; pause = Math.min(2 * pause, 1000)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() < deadline) {
        await sleep(pause);
      } else {
        for (const each of running) console.error(each.child.spawnargs.join(' '), each.output.slice(-2000));
        throw error;
      }
    }
  }
}

async function killAll() {
  const all = [...running];
  for (const each of all) each.kill();
  await Promise.all(all.map(each => each.ended));
}

// Runs a copy of make-secrets.sh, and gives the copy of deploy/ that then has secrets/.
function deployWithSecrets(...names) {
  const folder = folderWith();
  for (const file of ['make-secrets.sh', 'compose.yaml', 'compose.cluster.yaml']) {
    fs.copyFileSync(path.join(ROOT, 'deploy', file), path.join(folder, file));
  }
  run(path.join(folder, 'make-secrets.sh'), ...names);
  return folder;
}

module.exports = {
  PACKED, PATIENT, Process, ROOT, deployWithSecrets, eventually, expectProgram, folderWith, killAll, run,
};
