// Runs one flow against a broker of its own: node run.js BINARY_DIR FILE FLOW
'use strict';

const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { Broker } = require('./broker');

const LONGEST_FLOW_MS = 200_000;

const [binaries, file, name] = process.argv.slice(2);
const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'escrow-rocketmq-'));
const broker = new Broker(binaries, path.join(scratch, 'data'));

// The clients have timers that outlast them, so the process is ended outright.
async function end(failure) {
  await broker.kill();
  fs.rmSync(scratch, { recursive: true, force: true, maxRetries: 3 });
  if (failure) console.error(failure, `\nThe broker's log:\n${broker.log}`);
  process.exit(failure ? 1 : 0);
}

async function main() {
  // The client writes logs under the home directory, and gRPC would send loopback to a proxy.
  process.env.HOME = scratch;
  process.env.no_grpc_proxy = '127.0.0.1,localhost';
  process.env.GRPC_DEFAULT_SSL_ROOTS_FILE_PATH = path.join(scratch, 'trusted.pem');
  await require(path.resolve(file))[name](broker);
  await broker.stop();
}

process.on('uncaughtException', end);
process.on('SIGTERM', () => end(new Error('terminated')));
setTimeout(() => end(new Error(`not finished after ${LONGEST_FLOW_MS} ms`)), LONGEST_FLOW_MS);
main().then(() => end(), end);
