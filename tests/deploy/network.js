// Hosts on a bridge, each a network namespace, and a name server for them.
'use strict';

const dgram = require('node:dgram');
const { run } = require('./support');

const GATEWAY = '10.0.0.1';
const RESOLV_CONF = `nameserver ${GATEWAY}\n`;
const addresses = new Map();
let hosts = 0;

// Answers a query for an IPv4 address, in the format of RFC 1035.
function answer(query) {
  const labels = [];
  let at = 12;
  for (; query[at] > 0; at += query[at] + 1) labels.push(query.toString('latin1', at + 1, at + 1 + query[at]));
  const address = addresses.get(labels.join('.').toLowerCase());
  const isAnswered = address !== undefined && query.readUInt16BE(at + 1) === 1;
  const header = [query[0], query[1], 0x85, address ? 0x80 : 0x83, 0, 1, 0, isAnswered ? 1 : 0, 0, 0, 0, 0];
  const record = isAnswered ? [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, ...address.split('.').map(Number)] : [];
  return Buffer.from([...header, ...query.subarray(12, at + 5), ...record]);
}

function startNetwork() {
  run('ip', 'link', 'add', 'bridge0', 'up', 'type', 'bridge');
  run('ip', 'address', 'add', `${GATEWAY}/24`, 'dev', 'bridge0');
  const server = dgram.createSocket('udp4', (query, from) => server.send(answer(query), from.port, from.address));
  server.bind(53, GATEWAY).unref();
}

// A new host, which the name server knows by these names.
function addHost(...names) {
  if (hosts++ === 0) startNetwork();
  const namespace = `host${hosts}`;
  const address = `10.0.0.${hosts + 1}`;
  run('sh', '-ec', `
    ip netns add ${namespace}
    ip link add ${namespace} up master bridge0 type veth peer name eth0 netns ${namespace}
    ip -n ${namespace} address add ${address}/24 dev eth0
    ip -n ${namespace} link set eth0 up
    ip -n ${namespace} link set lo up`);
  for (const name of names) addresses.set(name, address);
  return { namespace, address, names };
}

// As when a pod is made anew: its names lead to a new address, and the old one answers nothing.
function replaceHost({ namespace, names }) {
  run('ip', 'link', 'set', namespace, 'down');
  return addHost(...names);
}

module.exports = { RESOLV_CONF, addHost, replaceHost };
