// A real broker, a real `escrowctl console` in front of it, and the clients that give it work.
'use strict';

const assert = require('node:assert/strict');
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const readline = require('node:readline');
const { setTimeout: pause } = require('node:timers/promises');
const { promisify } = require('node:util');
const grpc = require('@grpc/grpc-js');
const protoLoader = require('@grpc/proto-loader');
const { chromium } = require('playwright-core');
const { Broker } = require('../../../broker/rocketmq/broker');

const PATIENCE_MS = 60_000;
const BINARIES = process.env.ESCROW_BINARIES ?? path.join(__dirname, '../../../../build/release/bin');
const TMSUCCESS = 0x04000000;

const { v1 } = grpc.loadPackageDefinition(protoLoader.loadSync('escrow/v1/broker.proto', {
  includeDirs: [path.join(__dirname, '../../../../protos')], keepCase: true, enums: String, longs: Number, defaults: true,
})).escrow;

async function eventually(probe) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await pause(20)) {
    const value = await probe();
    if (value) return value;
  }
  assert.fail(`never came true: ${probe}`);
}

class Console {
  errors = '';
  #process;
  #exited;
  #lines;

  // `broker` is a port of 127.0.0.1, or a list of addresses.
  static async start(broker, flags = []) {
    const started = new Console(Array.isArray(broker) ? broker.join() : `127.0.0.1:${broker}`, flags);
    started.link = await started.#readLink();
    started.origin = new URL(started.link).origin;
    return started;
  }

  constructor(addresses, flags) {
    this.#process = spawn(path.join(BINARIES, 'escrowctl'),
      ['--broker', addresses, ...flags.includes('--timeout') ? [] : ['--timeout', '60s'], 'console', ...flags]);
    process.on('exit', () => this.#process.kill('SIGKILL'));
    this.#exited = once(this.#process, 'close');
    this.#process.stderr.on('data', text => { this.errors += text; });
    this.#lines = readline.createInterface(this.#process.stdout)[Symbol.asyncIterator]();
  }

  signal(name) { this.#process.kill(name); }

  newLink() {
    this.#process.stdin.write('\n');
    return this.#readLink();
  }

  // A crash, a sanitizer's report or a leak makes this fail.
  async stop() {
    this.#process.kill('SIGINT');
    assert.deepEqual(await this.#exited, [0, null], this.errors);
  }

  async #readLink() {
    const { value } = await this.#lines.next();
    if (!value) throw new Error(`exit ${(await this.#exited)[0]}: ${this.errors}`);
    return value;
  }
}

class Clients {
  #clients;

  connect(address) {
    this.#clients = [v1.Broker, v1.Admin].map(Service => new Service(address, grpc.credentials.createInsecure(),
      { 'grpc.enable_http_proxy': 0 }));
    return this;
  }

  close() {
    for (const client of this.#clients) client.close();
  }

  call(method, request = {}) {
    const client = this.#clients.find(each => method in each);
    return promisify(client[method]).call(client, request, new grpc.Metadata({ waitForReady: true }));
  }

  // Unless `checked`, the broker leaves it alone for an hour.
  async prepare(group, message, checked = false) {
    const messages = [message].flat().map(each => ({ ...each, body: Buffer.from(each.body ?? '') }));
    return (await this.call('Prepare', { group, messages, check_after_ms: checked ? 1 : 3_600_000 })).id;
  }

  async transaction(id) { return (await this.call('GetTransaction', { id })).transaction; }

  // For the commands that exist only on a stream.
  async command(command) {
    const stream = this.#clients[0].Session().on('error', () => {});
    stream.write({ commands: [command] });
    const [{ replies: [reply] }] = await once(stream, 'data');
    stream.cancel();
    assert.ifError(reply.error);
    return reply;
  }

  // Connects a producer that gives each check the answer of `answer()`. Gives its stream.
  async checker(group, answer) {
    const stream = this.#clients[0].Session().on('error', () => {});
    const register_producer = { group, client_name: `${group}-1:4127`, max_checks_in_flight: 64 };
    stream.on('data', ({ checks }) => {
      if (checks.length > 0) stream.write({ commands: checks.map(({ id }) => ({ answer: { id, ...answer() } })) });
    });
    stream.write({ commands: [{ register_producer }] });
    await once(stream, 'data');
    return stream;
  }

  // A transaction that a check rolled back before its producer came to commit it.
  async conflict(group, message) {
    const id = await this.prepare(group, message);
    await this.call('Decide', { id, outcome: 'OUTCOME_ROLLBACK', answers_check: true, group });
    await assert.rejects(this.call('Decide', { id, outcome: 'OUTCOME_COMMIT' }), { code: grpc.status.ABORTED });
    return id;
  }

  // Gives the id of the branch's transaction.
  async preparedBranch(group, globalId, topic) {
    const { producer_id } = await this.call('Register', { group });
    const xid = { format_id: 1, global_id: Buffer.from(globalId), qualifier: Buffer.from('b') };
    const step = async (sequence, verb, flags) =>
      assert.equal((await this.call('Xa', { id: `${producer_id}-${sequence}`, xid, verb, flags })).code, 0);
    await step(1, 'START');
    await this.call('XaWork', { id: `${producer_id}-2`, xid, messages: [{ topic }] });
    await step(3, 'END', TMSUCCESS);
    await step(4, 'PREPARE');
    return `${producer_id}-1`;
  }

  // Each is a body, or a message without its topic. Gives the id of the send.
  async send(topic, messages) {
    const whole = messages.map(each => typeof each === 'string' ? { body: each } : each);
    return (await this.call('Send', { messages: whole.map(each => ({ ...each, topic, body: Buffer.from(each.body ?? '') })) })).id;
  }

  // Gives the receipts.
  async pull(group, topic, more = {}) {
    const { deliveries } = await this.call('Pull', { group, topic, max_messages: 1000, lease_ms: 3_600_000, ...more });
    return deliveries.map(each => each.receipt);
  }

  async deadLetters(group, topic, messages, reason = '') {
    await this.send(topic, messages);
    await this.call('Nack', { receipts: await this.pull(group, topic, { max_messages: messages.length }), dead_letter: true, reason });
  }
}

class Stage extends Clients {
  scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'escrow-console-'));
  broker = new Broker(BINARIES, path.join(this.scratch, 'data'));

  async start(flags = [], consoleFlags = []) {
    process.on('exit', () => {
      this.broker.kill();
      fs.rmSync(this.scratch, { recursive: true, force: true, maxRetries: 3 });
    });
    await this.broker.start(flags);
    this.connect(`127.0.0.1:${this.broker.port}`);
    this.console = await Console.start(this.broker.port, consoleFlags);
  }

  async stop() {
    this.close();
    this.broker.closeRelay();
    await Promise.all([this.console.stop(), this.broker.stop()]);
  }
}

// The system's Chromium: $CHROMIUM, or the first on the PATH.
function launchChromium() {
  const executablePath = process.env.CHROMIUM ??
    process.env.PATH.split(path.delimiter).map(folder => path.join(folder, 'chromium')).find(fs.existsSync);
  assert.ok(executablePath, 'install chromium, or name it in $CHROMIUM');
  return chromium.launch({
    executablePath,
    chromiumSandbox: process.getuid() !== 0,  // It cannot start as root with its sandbox.
    args: ['--disable-gpu', '--disable-quic', '--no-proxy-server',
      '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
  });
}

module.exports = { BINARIES, Clients, Console, PATIENCE_MS, Stage, eventually, grpc, launchChromium, v1 };
