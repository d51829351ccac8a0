// Who may call the console, and with what.
'use strict';

const assert = require('node:assert/strict');
const { once } = require('node:events');
const fs = require('node:fs');
const http = require('node:http');
const net = require('node:net');
const { after, before, test } = require('node:test');
const { Console, Stage } = require('./stage');

const stage = new Stage();
let token;
let port;

// A header that is null is left out.
async function ask(path, { at = stage.console, method = 'POST', body = '{}', ...headers } = {}) {
  const all = Object.entries({ origin: at.origin, authorization: `Bearer ${token}`, ...headers });
  const request = http.request(at.origin, {
    path, method, agent: false, headers: Object.fromEntries(all.filter(([, value]) => value !== null)) });
  const [response] = await once(request.end(method === 'POST' ? body : undefined), 'response');
  const text = Buffer.concat(await response.toArray()).toString();
  return { status: response.statusCode, headers: response.headers, text };
}

const redeem = (link, options) => ask('/session', { authorization: `Bearer ${link.split('=')[1]}`, ...options });

// Gives all that comes back before the console hangs up.
function sendRaw(text) {
  return new Promise(resolve => {
    let reply = '';
    net.connect(port, '127.0.0.1').on('data', data => { reply += data; }).on('error', () => {})
      .on('close', () => resolve(reply)).write(text);
  });
}

const commit = id => JSON.stringify({ id, outcome: 'OUTCOME_COMMIT', reason: 'test', operator_name: 'somebody else' });

before(async () => {
  await stage.start();
  port = Number(new URL(stage.console.origin).port);
  token = JSON.parse((await redeem(stage.console.link)).text).token;
});
after(() => stage.stop());

test('it listens on 127.0.0.1 alone, and shares its port with nobody', async () => {
  const local = `:${port.toString(16).toUpperCase().padStart(4, '0')}`;
  const listening = ['tcp', 'tcp6'].map(table => `/proc/net/${table}`).filter(fs.existsSync)
    .flatMap(table => fs.readFileSync(table, 'utf8').split('\n')).map(line => line.trim().split(/ +/))
    .filter(([, address, , state]) => state === '0A' && address.endsWith(local));
  assert.deepEqual(listening.map(([, address]) => address), [`0100007F${local}`]);
  await assert.rejects(Console.start(stage.broker.port, ['--port', String(port)]), /exit 1: .*in use.*another --port/);
  await assert.rejects(Console.start(stage.broker.port, ['--port', '65536']), /exit 2: .*--port takes/);
  await assert.rejects(Console.start('none'), /exit 2: .*not a broker's address/);
});

test('a link works once, and a new one voids the last', async () => {
  assert.equal((await redeem(stage.console.link)).status, 401);
  const [voided, fresh] = [await stage.console.newLink(), await stage.console.newLink()];
  assert.equal((await redeem(voided)).status, 401);
  assert.equal((await ask('/api/GetStatus', { authorization: `Bearer ${fresh.split('=')[1]}` })).status, 401);
  assert.equal((await redeem(fresh, { origin: 'http://other.example' })).status, 403);
  assert.equal((await redeem(fresh)).status, 200);
  assert.equal((await redeem(fresh)).status, 401);
  assert.match(token, /^[0-9a-f]{32}$/);
  assert.ok(![stage.console.link, voided, fresh, stage.console.errors].join().includes(token));
});

test('only its own host, its own origin and the token get a call through', async () => {
  const id = await stage.prepare('orders', { topic: 'orders' });
  const refusals = [
    [403, { host: `other.example:${port}`, origin: `http://other.example:${port}` }],
    [403, { host: `127.0.0.1.other.example:${port}`, origin: `http://127.0.0.1.other.example:${port}` }],
    [403, { host: '127.0.0.1', origin: 'http://127.0.0.1' }],
    [403, { origin: 'http://other.example' }],
    [403, { origin: `http://127.0.0.1:${port + 1}` }],
    [403, { origin: [stage.console.origin, 'http://other.example'] }],
    [403, { origin: 'null' }],
    [403, { origin: null }],
    [401, { authorization: null }],
    [401, { authorization: 'Bearer ' }],
    [401, { authorization: `Bearer ${'0'.repeat(32)}` }],
    [401, { authorization: `Bearer ${token.slice(0, -1)}` }],
    [404, { method: 'GET' }],
    [405, { method: 'OPTIONS' }],
  ];
  for (const [status, options] of refusals) {
    const reply = await ask('/api/ForceDecision', { body: commit(id), ...options });
    assert.equal(reply.status, status, JSON.stringify(options));
    assert.equal(reply.headers['access-control-allow-origin'], undefined);
  }
  assert.equal((await ask('/', { method: 'GET', host: `other.example:${port}` })).status, 403);
  assert.equal((await stage.transaction(id)).state, 'TRANSACTION_STATE_PENDING');

  const localhost = { host: `localhost:${port}`, origin: `http://localhost:${port}` };
  assert.equal((await ask('/api/ForceDecision', { body: commit(id), ...localhost })).status, 200);
  const { operator_name } = JSON.parse((await ask('/api/GetConsole')).text);
  assert.equal((await stage.transaction(id)).decision.by, operator_name);
});

test('only the listed calls and files are served', async () => {
  for (const name of ['DeleteTopic', 'DeleteGroup', 'SetPause', 'ReadLog', 'Send', 'Decide', 'Pull', '']) {
    assert.equal((await ask(`/api/${name}`)).status, 404, name);
  }
  for (const path of ['/../CMakeLists.txt', '/jsconfig.json', '/%00', `/${'a'.repeat(4000)}`]) {
    assert.equal((await ask(path, { method: 'GET' })).status, 404, path);
  }
});

test('a batch may only decide and check, and does so under the console’s name', async () => {
  const id = await stage.prepare('orders', { topic: 'orders' });
  const commands = [{ force_decision: JSON.parse(commit(id)) }];
  const mixed = [...commands, { delete_topic: { name: 'orders' } }];
  assert.equal((await ask('/api/Settle', { body: JSON.stringify({ commands: mixed }) })).status, 400);
  assert.equal((await stage.transaction(id)).state, 'TRANSACTION_STATE_PENDING');
  assert.equal((await ask('/api/Settle', { body: JSON.stringify({ commands }) })).status, 200);
  const { operator_name } = JSON.parse((await ask('/api/GetConsole')).text);
  assert.equal((await stage.transaction(id)).decision.by, operator_name);
});

test('every reply forbids framing, referrers, caching and outside code', async () => {
  for (const { headers } of [await ask('/', { method: 'GET' }), await ask('/api/GetStatus'), await ask('/nowhere')]) {
    assert.match(headers['content-security-policy'], /^default-src 'none'; script-src 'self';.*frame-ancestors 'none'/);
    assert.equal(headers['referrer-policy'], 'no-referrer');
    assert.equal(headers['cache-control'], 'no-store');
    assert.equal(headers['x-content-type-options'], 'nosniff');
  }
});

test('malformed and oversized requests are refused, and the console goes on', async () => {
  for (const body of ['{', '[]', '{"no_such_field":1}', '{"id":7}', '{"id":'.repeat(5000), Buffer.from('{"\xff', 'latin1')]) {
    assert.equal((await ask('/api/GetTransaction', { body })).status, 400, String(body).slice(0, 20));
  }
  const head = `POST /api/GetStatus HTTP/1.1\r\nHost: 127.0.0.1:${port}\r\n`;
  assert.match(await sendRaw(`${head}Content-Length: 65537\r\n\r\n`), /^HTTP\/1.1 413/);
  assert.match(await sendRaw(`${head}Transfer-Encoding: chunked\r\n\r\n`), /^HTTP\/1.1 411/);
  assert.match(await sendRaw(`${head}Content-Encoding: gzip\r\nContent-Length: 9\r\n\r\n`), /^HTTP\/1.1 415/);

  const get = `GET / HTTP/1.1\r\nHost: 127.0.0.1:${port}\r\n`;
  assert.doesNotMatch(await sendRaw(`${get}${'Filler: 0123456789\r\n'.repeat(7000)}\r\n`), /200 OK/);
  assert.equal((await sendRaw(`${get}\r\n${get}\r\n`)).match(/200 OK/g).length, 1, 'one request to a connection');
  assert.equal((await ask('/api/GetStatus', { body: '{}'.padEnd(65536) })).status, 200);
});

test('--read-only refuses every change', async () => {
  const at = await Console.start(stage.broker.port, ['--read-only']);
  const authorization = `Bearer ${JSON.parse((await redeem(at.link, { at })).text).token}`;
  assert.equal((await ask('/api/GetStatus', { at })).status, 401, 'each console has a token of its own');
  assert.equal((await ask('/api/GetStatus', { at, authorization })).status, 200);
  for (const name of ['ForceDecision', 'CheckNow', 'Settle', 'Resend', 'DismissConflict', 'ForceBranch', 'Redrive']) {
    assert.match((await ask(`/api/${name}`, { at, authorization })).text, /"DENIED".*--read-only/, name);
  }
  await at.stop();
});
