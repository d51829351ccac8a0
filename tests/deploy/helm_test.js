// Lints and renders the chart, and runs the pods that it describes.
'use strict';

const assert = require('node:assert/strict');
const { X509Certificate } = require('node:crypto');
const fs = require('node:fs');
const path = require('node:path');
const { afterEach, test } = require('node:test');
const yaml = require('js-yaml');
const { Container, imageNamed } = require('./containers');
const { Release, selects } = require('./kubernetes');
const { addHost } = require('./network');
const stories = require('./stories');
const {
  PACKED, Process, ROOT, deployWithSecrets, eventually, expectProgram, folderWith, killAll, run,
} = require('./support');

expectProgram('helm');

const CHART = path.join(ROOT, 'deploy/helm/escrow');
const SERVICE = 'escrow.shop.svc.cluster.local:8081';
const IMAGE = '--set=image.repository=registry.example/escrow';

afterEach(killAll);

function render(values = '') {
  const file = path.join(folderWith({ 'values.yaml': values }), 'values.yaml');
  return new Release(yaml.loadAll(run('helm', 'template', 'escrow', CHART, '--namespace=shop', IMAGE, '--values', file))
    .filter(Boolean));
}

// A service's pod, which mounts the Secret of its key.
function clientWith(release, key) {
  const source = release.mountSecret({ secretName: `escrow-key-${key}` });
  const mounts = [{ source, target: '/key', readOnly: true }];
  return new Container({ image: imageNamed('escrow'), host: addHost(), mounts });
}

const flagsOf = release => release.get('StatefulSet', 'escrow').spec.template.spec.containers[0].args;

test("the chart passes helm lint, and has the broker's version", () => {
  run('helm', 'lint', '--strict', CHART, IMAGE);
  const { appVersion, version } = yaml.load(fs.readFileSync(path.join(CHART, 'Chart.yaml'), 'utf8'));
  assert.equal(run(path.join(PACKED, 'tarball/bin/escrow-broker'), '--version'), `escrow-broker ${appVersion}\n`);
  assert.equal(version, appVersion);
});

test('by default it runs a cluster that outlives its leader', async () => {
  const release = render();
  for (const { metadata, spec } of release.all('StatefulSet')) {
    const budget = release.get('PodDisruptionBudget', metadata.name).spec;
    assert.equal(budget.maxUnavailable, 1);
    const covered = release.all('StatefulSet')
      .filter(set => selects(budget.selector.matchLabels, set.spec.template.metadata.labels));
    assert.deepEqual(covered.map(set => set.spec), [spec]);
  }

  const pods = release.start();
  const brokers = new Map([...pods].filter(([name]) => !name.includes('etcd')));
  assert.deepEqual([pods.size, brokers.size], [6, 3]);
  // `helm install --wait` would run a hook only once the nodes are ready, which they are not without it.
  assert.equal(release.all('Job')[0].metadata.annotations, undefined);
  assert.match(await release.runJob().succeeds(), /Founded the cluster/);
  await stories.expectClusterToOutliveItsLeader(brokers);
  for (const pod of pods.values()) await eventually(async () => assert.equal(await pod.probe('readinessProbe'), 200));
  await stories.expectClosedToStrangers(clientWith(release, 'ops'), SERVICE, '/key/ca.crt');

  // A node that is left alone gets no clients, and is not restarted.
  const [alone, ...others] = brokers.values();
  for (const other of others) await other.stop();
  await eventually(async () => assert.equal(await alone.probe('readinessProbe'), 503));
  await eventually(async () => assert.equal(await alone.probe('livenessProbe'), 200));
});

test("the manual's values give a service its key, and Prometheus the metrics", async () => {
  const page = fs.readFileSync(path.join(ROOT, 'docs/deploy.md'), 'utf8');
  const [, values] = /```yaml\n(# my-values\.yaml\n.*?)```/s.exec(page);
  const release = render(`${values}cluster: { enabled: false }\n`);
  const [broker, ...others] = release.start().values();
  assert.deepEqual(others, []);
  await stories.expectDataToOutliveTheContainer(broker);

  const shop = clientWith(release, 'shop');
  const send = topic => stories.ctl(shop, `--broker=${SERVICE}`, '--tls-ca=/key/ca.crt', '--secret-file=/key/secret',
    `--access-key=${release.secret('escrow-key-shop', 'access-key')}`, 'send', topic, 'kettle');
  await send('orders').succeeds();
  await send('salaries').fails(1, /salaries/);

  const [{ port, scheme, tlsConfig, basicAuth }] = release.get('PodMonitor', 'escrow').spec.podMetricsEndpoints;
  const read = ({ name, key }) => release.secret(name, key);
  const target = `${tlsConfig.serverName}:${broker.portNamed(port)}`;
  const scraped = new Process(['curl', '--silent', '--fail', '--noproxy', '*',
    '--resolve', `${target}:${broker.host.address}`, '--cacert', `${folderWith({ ca: read(tlsConfig.ca.secret) })}/ca`,
    '--user', `${read(basicAuth.username)}:${read(basicAuth.password)}`, `${scheme}://${target}/metrics`]);
  assert.match(await scraped.succeeds(), /^escrow_build_info/m);
});

test('with Secrets of your own it makes none', async () => {
  const release = render(`
    cluster: { enabled: false }
    access: { existingSecret: mine }
    tls: { existingSecret: mine }`);
  assert.deepEqual(release.all('Secret'), []);
  const folder = path.join(deployWithSecrets('escrow.shop.svc'), 'secrets/broker');
  const data = Object.fromEntries(fs.readdirSync(folder).map(
    file => [file, fs.readFileSync(path.join(folder, file), 'base64')]));
  release.manifests.push({ kind: 'Secret', metadata: { name: 'mine' }, data });
  await stories.expectDataToOutliveTheContainer(release.start().get('escrow-0'));
});

test('with an etcd of your own it runs none', () => {
  const release = render('etcd: { endpoints: [a.example:2379, b.example:2379], existingSecret: mine }');
  assert.deepEqual(release.all('StatefulSet').map(set => set.metadata.name), ['escrow']);
  assert.deepEqual(flagsOf(release).filter(flag => /^--(etcd|etcd-ca|cluster)=/.test(flag)),
    ['--cluster=shop.escrow', '--etcd=a.example:2379,b.example:2379', '--etcd-ca=/etc/escrow/etcd/ca.crt']);
});

test("classic clients stay with the Service, and an update waits for each node's catching up", () => {
  const release = render();
  assert.ok(flagsOf(release).includes(`--client-address=${SERVICE}`));
  const outside = flagsOf(render('settings: { client-address: "lb.example:8081" }'));
  assert.deepEqual(outside.filter(flag => flag.startsWith('--client-address')), ['--client-address=lb.example:8081']);
  const { podManagementPolicy, template } = release.get('StatefulSet', 'escrow').spec;
  assert.equal(template.spec.containers[0].readinessProbe.httpGet.path, '/readyz/in-sync');
  assert.equal(podManagementPolicy, 'Parallel', 'a first node alone never becomes ready');
});

test('the Job that founds the cluster asks every node, and takes another name when it changes', () => {
  const [three, again, five] = ['', '', 'cluster: { nodes: 5 }'].map(values => render(values).all('Job')[0]);
  const brokers = five.spec.template.spec.containers[0].env.find(each => each.name === 'ESCROW_BROKER');
  assert.equal(new Set(brokers.value.split(',')).size, 5);
  assert.equal(three.metadata.name, again.metadata.name);
  assert.notEqual(three.metadata.name, five.metadata.name);
  assert.deepEqual(render('cluster: { enabled: false }').all('Job'), []);
});

test('settings become flags as they were typed', () => {
  const flags = flagsOf(render(`settings: { max-pending: 2000000, no-auto-create: true, advertise: 'a: "b' }`));
  for (const flag of ['--max-pending=2000000', '--no-auto-create=true', '--advertise=a: "b']) {
    assert.ok(flags.includes(flag), flag);
  }
});

test('the certificate is valid for further host names and IP addresses', () => {
  const release = render('tls: { extraNames: [broker.example, 192.0.2.7, "2001:db8::7"] }');
  const certificate = new X509Certificate(release.secret('escrow-tls', 'tls.crt'));
  for (const name of ['broker.example', 'escrow.shop.svc']) assert.ok(certificate.checkHost(name), name);
  for (const address of ['192.0.2.7', '2001:db8::7', '127.0.0.1']) assert.ok(certificate.checkIP(address), address);
});

test('each release has secrets of its own', () => {
  const [one, other] = [render(), render()].map(release => release.all('Secret').flatMap(
    ({ data }) => Object.entries(data).filter(([key]) => key !== 'access-key').map(([, value]) => value)));
  assert.ok(one.length > 0);
  assert.deepEqual(one.filter(value => other.includes(value)), []);
});

test('wrong values are refused, and named', async () => {
  for (const [value, complaint] of [
    ['image.repository=', /set image\.repository/],
    ['replicas=3', /replicas/],
    ['cluster.nodes=10', /nodes/],
    ['access.keys.Shop_1=x', /Shop_1/],
    ['access.keys.ops=null,access.keys.prometheus=null', /at least one key/],
    ['access.operatorKey=nobody', /operatorKey/],
    ['tls.extraNames={broker.example:8081}', /extraNames/],
    ['tls.extraNames={192.0.2.700}', /192\.0\.2\.700/],
    ['clusterDomain=cluster.local #', /clusterDomain/],
    ['settings.data-dir=/tmp', /data-dir/],
    ['podMonitor.enabled=true,access.existingSecret=mine', /podMonitor needs/],
  ]) {
    await new Process(['helm', 'template', 'escrow', CHART, IMAGE, `--set=${value}`]).fails(1, complaint);
  }
});
