// The tarball, alone in a root that has nothing else: no /etc, /proc, /dev, shell or C library.
'use strict';

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { afterEach, test } = require('node:test');
const { Container } = require('./containers');
const { RESOLV_CONF, addHost } = require('./network');
const { PACKED, PATIENT, Process, deployWithSecrets, folderWith, killAll, run } = require('./support');

const PREFIX = '/opt/my escrow';
const BUNDLE = 'share/escrow/ca-certificates.crt';
const tarball = path.join(PACKED, 'tarball');
const secrets = path.join(deployWithSecrets('broker.example'), 'secrets/broker');

afterEach(killAll);

// A system that has the tarball, these files, a writable /data, and the broker's secrets in /secrets.
function systemWith(files = {}, host = addHost()) {
  const data = folderWith();
  fs.chownSync(data, 1000, 1000);
  const mounts = [
    { source: tarball, target: PREFIX, readOnly: true },
    { source: secrets, target: '/secrets', readOnly: true },
    { source: data, target: '/data' }];
  const image = { root: folderWith(files), user: '1000:1000', env: { PATH: `${PREFIX}/bin` } };
  return new Container({ image, host, mounts, bare: true });
}

async function startBroker(system, ...flags) {
  system.main = system.exec('escrow-broker', '--data-dir=/data', ...flags);
  await system.main.prints(/^ready on/m);
}

test('the programs need only the kernel', async () => {
  const system = systemWith();
  await startBroker(system);
  await system.exec('escrowctl', PATIENT, '--tls-ca=/data/tls/certificate.pem', 'send', 'orders', 'teapot')
    .succeeds();
  const received = system.exec('escrowctl', PATIENT, 'receive', 'orders', '--group=g', '--count=1',
    '--wait=2m', '--raw');
  assert.equal(await received.succeeds(), 'teapot');
  assert.match(await system.exec('escrow-bench', '--version').succeeds(), /\d\.\d/);
  await system.stop();
});

test('escrow-bench starts the broker beside it, and itself again', async () => {
  await new Process([path.join(tarball, 'bin/escrow-bench'), 'failover', '--rounds=1', '--transactions=1']).succeeds();
});

test('the plug-ins for MySQL find their libraries', async () => {
  const libraries = `${PREFIX}/lib/escrow`;
  const system = systemWith();
  const plugins = fs.readdirSync(path.join(tarball, 'lib/escrow/mariadb'));
  assert.ok(plugins.includes('caching_sha2_password.so'));
  for (const plugin of plugins) {
    await system.exec(`${libraries}/loader/escrowctl`, '--library-path', libraries, '--list',
      `${libraries}/mariadb/${plugin}`).succeeds();
  }
});

test('a program runs through a link, and a copy says what it lacks', async () => {
  const system = systemWith();
  fs.symlinkSync(`${PREFIX}/bin/escrowctl`, `${system.root}/ctl`);
  assert.match(await system.exec('/ctl', '--version').succeeds(), /^escrowctl \d/);
  fs.copyFileSync(path.join(tarball, 'bin/escrowctl'), `${system.root}/opt/escrowctl`);
  await system.exec('/opt/escrowctl', '--version').fails(127, /unpack the whole tarball/);
});

test("names resolve by the host's files and by DNS, though its nsswitch.conf names other modules", async () => {
  const files = {
    'etc/nsswitch.conf': 'hosts: files myhostname mdns4_minimal [NOTFOUND=return] resolve [!UNAVAIL=return] dns\n',
    'etc/resolv.conf': RESOLV_CONF,
    'etc/hosts': '127.0.0.1 here.example\n',
  };
  for (const name of ['here.example', 'there.example']) {
    const system = systemWith(files, addHost('there.example'));
    await startBroker(system, `--listen=${name}:8081`, '--allow-anonymous');
    await system.exec('escrowctl', PATIENT, `--broker=${name}:8081`, 'status').succeeds();
  }
});

test("TLS trusts the host's authorities, wherever it keeps them", async () => {
  await startBroker(systemWith({}, addHost('broker.example')), '--listen=0.0.0.0:8081', '--allow-anonymous',
    '--tls-cert=/secrets/tls.crt', '--tls-key=/secrets/tls.key');
  const status = files => systemWith({ 'etc/resolv.conf': RESOLV_CONF, ...files })
    .exec('escrowctl', PATIENT, '--tls', '--broker=broker.example:8081', 'status');
  const authority = fs.readFileSync(path.join(secrets, 'ca.crt'));
  for (const file of ['etc/ssl/certs/ca-certificates.crt', 'etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem']) {
    await status({ [file]: authority }).succeeds();
  }
  const distrusting = status({});
  await distrusting.fails(3, /certificate/i);
  assert.doesNotMatch(distrusting.output, /\.cc:\d+\]/, "gRPC's own log is silent");

  // On a host without any, it trusts the tarball's.
  const system = systemWith({ 'etc/resolv.conf': RESOLV_CONF });
  system.mounts.push(path.join(secrets, 'ca.crt'), `${PREFIX}/${BUNDLE}:ro`);
  await system.exec('escrowctl', PATIENT, '--tls', '--broker=broker.example:8081', 'status').succeeds();
});

test("its own authorities are Mozilla's, and none that this machine adds", () => {
  const certificatesIn = text => text.match(/-----BEGIN[^]*?-----END/g).sort();
  assert.deepEqual(certificatesIn(fs.readFileSync(path.join(tarball, BUNDLE), 'utf8')),
    certificatesIn(run('sh', '-c', 'cat /usr/share/ca-certificates/mozilla/*.crt')));
});

test('it has the licenses of its libraries', () => {
  const folder = path.join(tarball, 'share/doc/escrow/libraries');
  for (const name of ['libc6', 'libssl3', 'libprotobuf32', 'libmariadb3']) {
    assert.ok(fs.existsSync(path.join(folder, `${name}.copyright`)), name);
  }
  assert.match(fs.readFileSync(path.join(folder, 'SOURCES'), 'utf8'), /^libc6 .* glibc \d/m);
});

test('every fault of configuration ends the broker with the code that stops its systemd unit', async () => {
  const unit = fs.readFileSync(path.join(tarball, 'lib/systemd/system/escrow-broker.service'), 'utf8');
  const final = Number(/^RestartPreventExitStatus=(\d+)$/m.exec(unit)[1]);
  const system = systemWith({ 'bad.toml': '[keys.shop]\nsecret = 1\n', 'private.toml': '' });
  fs.chmodSync(`${system.root}/private.toml`, 0o600);
  for (const [flags, complaint] of [
    [['--data-dir=/data', '--retention=soon'], /--retention/],
    [['--data-dir=/data', '--access-file=/bad.toml'], /bad\.toml/],
    [['--data-dir=/data', '--access-file=/missing.toml'], /missing\.toml/],
    [['--data-dir=/data', '--access-file=/private.toml'], /Permission denied/],
    [['--data-dir=/data', '--tls-cert=/secrets/ca.crt', '--tls-key=/secrets/tls.key'], /is not the key/],
    [['--data-dir=/data', '--listen=0.0.0.0:8081'], /--allow-anonymous/],
    [['--data-dir=/data', '--listen=8081'], /HOST:PORT/],
    [['--data-dir=/data', '--listen=127.0.0.1:80'], /from 1024 on with --listen/],
    [['--data-dir=/data', '--metrics-listen=127.0.0.1:80'], /from 1024 on with --metrics-listen/],
    [['--data-dir=/data', '--etcd=127.0.0.1:2379', '--node=a'], /--cluster-secret-file/],
    [['--data-dir=/read-only'], /this user can write/],
    [['--data-dir=/bad.toml'], /this user can write/],
  ]) {
    await system.exec('escrow-broker', ...flags).fails(final, complaint);
  }

  // This may pass by itself, so systemd has to try again.
  await system.exec('escrow-broker', '--data-dir=/data', '--listen=10.0.0.250:8081', '--allow-anonymous')
    .fails(1, /cannot listen/);
});
