// Types the commands of docs/tutorial.md into one shell, and expects the output that the page shows.
// Only the port is changed.
//
// Usage: tutorial_test.js BIN_DIR
'use strict';

const assert = require('node:assert/strict');
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const net = require('node:net');
const os = require('node:os');
const path = require('node:path');
const readline = require('node:readline');

const PAGE = path.join(path.dirname(require.resolve('./tutorial_test')), '../../docs/tutorial.md');
const PATIENCE_MS = 90_000;
const EXIT_MARK = 'exit code: ';
// What differs from run to run, but for transaction ids.
const VARYING = [
  /\d{4}-\d\d-\d\dT[\d:.]+Z/g, // A time.
  /(?<= {2})(\d+(ms|s|m))+(?= {2})/g, // An age, in a table.
  /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g, // A database's id.
  /(?<=by check )\S+/g, // A client's name.
];

// Gives { command, output } for each line of the page that begins with "$ ".
function stepsOf(page) {
  return [...page.matchAll(/^```console\n(.*?)^```/gms)]
    .flatMap(block => block[1].split(/^\$ /m).slice(1))
    .map(step => {
      const [command, ...output] = step.trimEnd().split('\n');
      return { command, output };
    });
}

// Makes the lines of two runs comparable. Ids are numbered as they first appear, so a line still has
// to name the right transaction.
function newNormalizer() {
  const ids = new Map();
  const numberOf = id => ids.get(id) ?? ids.set(id, `id${ids.size}`).get(id);
  return line => VARYING.reduce((text, pattern) => text.replace(pattern, '*'), line)
    .replace(/[0-9a-f]{16}-\d+/g, numberOf).replace(/ +/g, ' ');
}

// An open connection keeps the port from other tests, and lets the broker listen there.
async function reserveAddress() {
  const server = net.createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  net.connect(port, '127.0.0.1');
  await once(server, 'connection');
  server.close();
  return `127.0.0.1:${port}`;
}

// The shell leads a process group, so that a failed run leaves none of its jobs behind.
function startShell(binDir, address) {
  const cwd = fs.mkdtempSync(path.join(os.tmpdir(), 'escrow-tutorial-'));
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('ESCROW_'));
  const env = {
    ...Object.fromEntries(inherited),
    PATH: `${path.resolve(binDir)}:${process.env.PATH}`,
    ESCROW_LISTEN: address,
    ESCROW_BROKER: address,
  };
  const shell = spawn('bash', [], { cwd, env, detached: true, stdio: ['pipe', 'pipe', 'inherit'] });
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));
  process.on('exit', () => {
    process.kill(-shell.pid, 'SIGKILL');
    fs.rmSync(cwd, { recursive: true, maxRetries: 3 });
  });
  shell.stdin.write('exec 2>&1\n');
  return shell;
}

// Reads until the command has ended and `count` lines have come, since a job in the background prints
// after its command has ended.
async function run(shell, lines, command, count) {
  const output = [];
  const timer = setTimeout(
    () => assert.fail(`"${command}" printed only:\n${output.join('\n')}`), PATIENCE_MS);
  shell.stdin.write(`${command}\necho "${EXIT_MARK}$?"\n`);
  for (let ended = false; !ended || output.length < count;) {
    const { value: line } = await lines.next();
    if (line.startsWith(EXIT_MARK)) {
      assert.equal(line, `${EXIT_MARK}0`, `"${command}" failed:\n${output.join('\n')}`);
      ended = true;
    } else if (!/^bash: .* Killed /.test(line)) {
      output.push(line);
    }
  }
  clearTimeout(timer);
  return output;
}

async function main() {
  const address = await reserveAddress();
  const steps = stepsOf(fs.readFileSync(PAGE, 'utf8').replaceAll('127.0.0.1:8081', address));
  assert.ok(steps.some(({ command }) => command.startsWith('kill -9')), 'the page shows no crash');

  const shell = startShell(process.argv[2], address);
  const lines = readline.createInterface(shell.stdout)[Symbol.asyncIterator]();
  const [printed, shown] = [newNormalizer(), newNormalizer()];
  for (const { command, output } of steps) {
    const actual = await run(shell, lines, command, output.length);
    assert.deepEqual(
      { command, output: actual.map(printed) }, { command, output: output.map(shown) });
  }
  process.exit(0);
}

main();
