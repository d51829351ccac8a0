// Runs the image by itself, and the services that `docker-compose config` makes of the Compose files.
'use strict';

const assert = require('node:assert/strict');
const { X509Certificate } = require('node:crypto');
const fs = require('node:fs');
const path = require('node:path');
const { afterEach, test } = require('node:test');
const { Container, imageNamed, newVolume } = require('./containers');
const { addHost } = require('./network');
const stories = require('./stories');
const { Process, deployWithSecrets, eventually, expectProgram, killAll, run } = require('./support');

expectProgram('docker-compose');

const deploy = deployWithSecrets();
const secrets = path.join(deploy, 'secrets');
const image = imageNamed('escrow');
const withSecrets = { source: path.join(secrets, 'broker'), target: '/etc/escrow', readOnly: true };

afterEach(killAll);

const servicesOf = file => JSON.parse(run('docker-compose', '--file', file, 'config', '--format=json')).services;

// Starts the services, and gives their containers by name.
function up(file) {
  const services = servicesOf(path.join(deploy, file));
  const containers = new Map(Object.entries(services).map(([name, service]) => {
    for (const port of service.ports ?? []) assert.equal(port.host_ip, '127.0.0.1');
    assert.equal(service.read_only, true);
    // No other policy survives both a SIGHUP and a reboot.
    assert.equal(service.restart, name === 'init' ? 'no' : 'always');
    const own = imageNamed(service.image);
    const mounts = service.volumes.map(({ type, source, target, read_only: readOnly }) => (
      { source: type === 'bind' ? source : newVolume(own, target), target, readOnly }));
    const { entrypoint, command, environment: env } = service;
    const container = new Container({ image: own, host: addHost(name), entrypoint, command, env, mounts });
    container.checkHealth = () => container.exec(...service.healthcheck.test.slice(1));
    return [name, container];
  }));
  for (const container of containers.values()) container.start();
  return containers;
}

const newStranger = () => new Container({ image, host: addHost(), mounts: [withSecrets] });

test('the image starts only with keys, unless it is told to be open', async () => {
  const data = () => ({ source: newVolume(image, image.volume), target: image.volume });
  const container = (command, ...more) => new Container({ image, host: addHost(), command, mounts: [data(), ...more] });
  await container().start().fails(2, /cannot read \/etc\/escrow\/access\.toml/);
  await container(['--retention=7d']).start().fails(2, /--allow-anonymous/);
  await container(undefined, withSecrets).start().prints(new RegExp(`^ready on 0.0.0.0:${image.port}$`, 'm'));
  const open = container(['--allow-anonymous']);
  open.start();
  await stories.expectDataToOutliveTheContainer(open);
});

test('compose.yaml runs one broker, which takes a new key and certificate on SIGHUP', async () => {
  const broker = up('compose.yaml').get('broker');
  await stories.expectDataToOutliveTheContainer(broker);
  await eventually(() => broker.checkHealth().succeeds());
  const stranger = newStranger();
  await stories.expectClosedToStrangers(stranger, 'broker:8081', '/etc/escrow/ca.crt');

  const key = await stories.ctl(broker, 'key', 'generate', 'shop-1', '--producer-group=shop', '--produce=orders')
    .succeeds();
  fs.appendFileSync(path.join(secrets, 'broker/access.toml'), key);
  const authority = fs.readFileSync(path.join(secrets, 'broker/ca.crt'), 'utf8');
  run(path.join(deploy, 'make-secrets.sh'), 'orders.example', broker.host.address);
  assert.equal(fs.readFileSync(path.join(secrets, 'broker/ca.crt'), 'utf8'), authority);
  broker.signal('SIGHUP');
  await broker.main.prints(/Reloaded the access keys: 3/);
  stranger.env.ESCROW_SECRET = /secret = "(.*)"/.exec(key)[1];
  await stories.ctl(stranger, `--broker=${broker.host.address}:8081`, '--tls-ca=/etc/escrow/ca.crt',
    '--access-key=shop-1', 'send', 'orders', 'kettle').succeeds();

  await broker.stop();
  await broker.checkHealth().fails(3, /8081/);
});

test('compose.cluster.yaml runs a cluster that outlives its leader', async () => {
  const containers = up('compose.cluster.yaml');
  assert.match(await containers.get('init').main.succeeds(), /Founded the cluster/);
  await stories.expectClusterToOutliveItsLeader(new Map([...containers].filter(([name]) => name.startsWith('broker'))));
  assert.match(await containers.get('init').start().succeeds(), /founded already/);
  await stories.expectClosedToStrangers(newStranger(), 'broker-2:8081', '/etc/escrow/ca.crt');

  const etcd = (...flags) => new Process(['curl', '--silent', '--show-error', '--noproxy', '*',
    '--resolve', `etcd-1:2379:${containers.get('etcd-1').host.address}`,
    '--cacert', path.join(secrets, 'etcd/ca.crt'), ...flags, 'https://etcd-1:2379/version']).ended;
  const as = name => ['--cert', `${secrets}/broker/${name}.crt`, '--key', `${secrets}/broker/${name}.key`];
  assert.match((await etcd(...as('etcd-client'))).output, /etcdserver/);
  for (const flags of [[], as('tls')]) assert.notEqual((await etcd(...flags)).code, 0);
});

test("the manual's .env publishes the brokers, and never etcd", () => {
  const other = deployWithSecrets();
  fs.writeFileSync(path.join(other, '.env'), 'ESCROW_PUBLISH_ON=0.0.0.0\n');
  const published = file => Object.entries(servicesOf(path.join(other, file))).flatMap(
    ([name, { ports = [] }]) => ports.map(port => `${name} ${port.host_ip}:${port.published}`));
  assert.deepEqual(published('compose.yaml'), ['broker 0.0.0.0:8081']);
  assert.deepEqual(published('compose.cluster.yaml'), [1, 2, 3].map(i => `broker-${i} 0.0.0.0:808${i}`));
});

test("the manual's .env says where classic clients are sent", () => {
  const other = deployWithSecrets();
  fs.writeFileSync(path.join(other, '.env'), 'ESCROW_CLIENT_ADDRESS=localhost:8081\nESCROW_CLIENT_ADDRESS_2=localhost:8082\n');
  const addresses = file => Object.values(servicesOf(path.join(other, file))).flatMap(
    ({ command }) => (command ?? []).flatMap(flag => /^--client-address=(.*)/.exec(flag)?.[1] ?? []));
  assert.deepEqual(addresses('compose.yaml'), ['localhost:8081']);
  assert.deepEqual(addresses('compose.cluster.yaml'), ['broker-1:8081', 'localhost:8082', 'broker-3:8081']);
});

test('make-secrets.sh keeps its secrets from other users, and refuses what is no name', async () => {
  assert.equal(fs.statSync(secrets).mode & 0o077, 0);
  assert.ok(new X509Certificate(fs.readFileSync(path.join(secrets, 'broker/tls.crt'))).checkHost('localhost'));
  run('openssl', 'verify', '-x509_strict', '-CAfile', `${secrets}/broker/ca.crt`, `${secrets}/broker/tls.crt`);
  for (const name of ['a,DNS:b', 'broker.example:8081', '--bogus']) {
    await new Process([path.join(deploy, 'make-secrets.sh'), name]).fails(2, /neither a host name/);
  }
});
