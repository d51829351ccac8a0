// Three real brokers and an etcd, as tools/cluster.sh starts them.
'use strict';

const assert = require('node:assert/strict');
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const net = require('node:net');
const path = require('node:path');
const { BINARIES, Clients, eventually } = require('./stage');

// A connection leaves it in TIME_WAIT. For a minute, only a server that names the port then gets it.
async function reservePort() {
  const server = net.createServer(peer => peer.end());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  await once(net.connect(port, '127.0.0.1').resume(), 'close');
  await once(server.close(), 'close');
  return port;
}

class Cluster {
  // Each has its `name`, `address`, `clients` and `signal`.
  nodes = [];
  #script;
  #exited;

  async start() {
    this.#script = spawn(path.join(__dirname, '../../../../tools/cluster.sh'),
      ['--no-install', '--bin-dir', BINARIES, '--port', '0', '--etcd-port', String(await reservePort())]);
    process.on('exit', () => this.#script.kill('SIGTERM'));
    this.#exited = once(this.#script, 'close');
    let output = '';
    for (const stream of [this.#script.stdout, this.#script.stderr]) stream.on('data', text => { output += text; });
    await eventually(() => {
      assert.equal(this.#script.exitCode, null, output);
      return output.includes('ESCROW_BROKER=');
    });
    this.nodes = [...output.matchAll(/node (\w) +(\S+) +process (\d+)/g)].map(([, name, address, pid]) => ({
      name, address, clients: new Clients().connect(address), signal: signal => process.kill(Number(pid), signal) }));
  }

  // Waits until `asked` sees a leader that serves, with so many nodes in sync. Gives that leader.
  leader(asked, inSync) {
    return eventually(async () => {
      const { leader, outage, nodes } = await asked.clients.call('GetCluster').catch(() => ({ outage: 'no answer' }));
      return !outage && nodes.filter(node => node.in_sync && node.connected).length === inSync &&
        this.nodes.find(node => node.name === leader);
    });
  }

  async stop() {
    for (const { clients } of this.nodes) clients.close();
    this.#script.kill('SIGTERM');
    await this.#exited;
  }
}

module.exports = { Cluster };
