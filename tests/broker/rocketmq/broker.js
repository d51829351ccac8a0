// A real escrow-broker for one flow, and escrowctl against it.
'use strict';

const assert = require('node:assert/strict');
const { execFile, spawn } = require('node:child_process');
const { once } = require('node:events');
const net = require('node:net');
const path = require('node:path');
const { promisify } = require('node:util');

const QUICK_CHECKS = ['--check-interval', '200ms', '--check-interval-max', '200ms'];

// Clients connect through a relay, whose port stays while the broker restarts on another.
class Broker {
  log = '';
  #binaries;
  #process;
  #exited;
  #port;
  #relay;

  constructor(binaries, dataDir) {
    this.#binaries = binaries;
    this.dataDir = dataDir;
  }

  get port() { return this.#relay.address().port; }

  async start(flags = []) {
    const args = ['--data-dir', this.dataDir, '--listen', '127.0.0.1:0', ...QUICK_CHECKS, ...flags];
    this.#process = spawn(path.join(this.#binaries, 'escrow-broker'), args);
    this.#exited = once(this.#process, 'close');
    this.#process.stderr.on('data', text => { this.log += text; });
    const [ready] = await Promise.race([once(this.#process.stdout, 'data'), this.#exited]);
    assert.match(String(ready), /^ready on /, 'the broker did not start');
    this.#port = Number(String(ready).split(':').pop());
    if (this.#relay) return;
    this.#relay = net.createServer({ noDelay: true }, client => this.#forward(client));
    await once(this.#relay.listen(0, '127.0.0.1'), 'listening');
  }

  signal(name) { this.#process.kill(name); }

  reload() { this.signal('SIGHUP'); }

  async kill() {
    this.#port = undefined;
    this.#process?.kill('SIGKILL');
    await this.#exited;
  }

  // A crash, a sanitizer's report or a leak makes this fail.
  async stop() {
    this.#port = undefined;
    this.#process.kill('SIGTERM');
    assert.deepEqual(await this.#exited, [0, null], 'the broker did not stop cleanly');
  }

  closeRelay() { this.#relay.close(); }

  async ctl(...args) {
    const { stdout } = await promisify(execFile)(path.join(this.#binaries, 'escrowctl'),
      ['--broker', `127.0.0.1:${this.#port}`, '--timeout', '60s', '--json', ...args]);
    return JSON.parse(stdout);
  }

  #forward(client) {
    if (!this.#port) return client.destroy();
    const server = net.connect({ port: this.#port, host: '127.0.0.1', noDelay: true });
    for (const [from, to] of [[client, server], [server, client]]) {
      from.on('error', () => to.destroy()).pipe(to);
    }
  }
}

module.exports = { Broker };
