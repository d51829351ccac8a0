// Every query of the Grafana dashboard returns data from a Prometheus that scrapes a cluster's leader
// and a relay. Runs under with-databases.
'use strict';

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { after, test } = require('node:test');
const { PACKED, PATIENT, Process, deployWithSecrets, eventually, folderWith, killAll, run } = require('./support');

const prefix = path.join(PACKED, 'tarball');
const dashboard = JSON.parse(fs.readFileSync(path.join(prefix, 'share/escrow/dashboard.json'), 'utf8'));
const panels = dashboard.panels.filter(panel => panel.type !== 'row');
const CTL = path.join(prefix, 'bin/escrowctl');
const DATABASE = process.env.TEST_POSTGRES_URL;
const PROMETHEUS_CONFIG = `
global: { scrape_interval: 1s }
scrape_configs:
  - { job_name: escrow, static_configs: [{ targets: ['127.0.0.1:9464'], labels: { namespace: shop } }] }
  - { job_name: escrow-relay, static_configs: [{ targets: ['127.0.0.1:9465'], labels: { namespace: shop } }] }
`;

const ctl = (...args) => run(CTL, PATIENT, ...args);

after(killAll);

async function startServers() {
  const secrets = path.join(deployWithSecrets(), 'secrets/broker');
  const folder = folderWith({ 'prometheus.yml': PROMETHEUS_CONFIG });
  new Process(['prometheus', `--config.file=${folder}/prometheus.yml`, `--storage.tsdb.path=${folder}/tsdb`,
    '--web.listen-address=127.0.0.1:9090']);
  new Process(['etcd', `--data-dir=${folder}/etcd`, '--listen-client-urls=http://127.0.0.1:2379',
    '--advertise-client-urls=http://127.0.0.1:2379', '--listen-peer-urls=http://127.0.0.1:2380']);
  new Process([path.join(prefix, 'bin/escrow-broker'), `--data-dir=${folder}/data`, '--metrics-listen=127.0.0.1:9464',
    '--retention-size=1GiB', `--tls-cert=${secrets}/tls.crt`, `--tls-key=${secrets}/tls.key`, '--node=a',
    '--etcd=127.0.0.1:2379', '--min-in-sync=1', '--leader-lease=1m',
    `--cluster-secret-file=${secrets}/cluster.secret`]);
  await eventually(() => ctl('cluster', 'init'));

  run('psql', DATABASE, '--command', `
    CREATE TABLE outbox (
      id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, aggregateid TEXT, type TEXT, payload TEXT);
    INSERT INTO outbox (aggregateid, type, payload) VALUES ('1007', 'placed', 'samovar')`);
  await new Process([CTL, 'relay', `--database=${DATABASE}`, '--source=/shop', '--topic=events', '--delete',
    '--metrics-listen=127.0.0.1:9465']).prints(/./);
}

// Leaves a dead letter, a backlog, and a transaction both decided and not.
function makeTraffic() {
  const half = () => JSON.parse(ctl('--json', 'send', 'orders', 'kettle', '--half', '--group=shop')).id;
  ctl('group', 'create', 'billing', '--topic=orders');
  ctl('group', 'set', 'billing', '--max-attempts=1');
  ctl('send', 'orders', 'teapot');
  ctl('receive', 'orders', '--group=billing', '--no-ack', '--wait=2m');
  ctl('txn', 'commit', half(), '--yes');
  half();
}

async function ask(resource, parameters) {
  const response = await fetch(`http://127.0.0.1:9090/api/v1/${resource}?${new URLSearchParams(parameters)}`);
  const reply = await response.json();
  assert.equal(reply.status, 'success', `${JSON.stringify(parameters)}: ${reply.error}`);
  return reply.data;
}

const expand = (text, variables) => text.replace(/\$(\w+)/g, (whole, name) => variables[name] ?? assert.fail(whole));

// As Grafana does, it gives each variable the first value that its query finds.
async function chooseVariables() {
  const variables = { __rate_interval: '10m' };
  for (const { name, query } of dashboard.templating.list.filter(each => each.type === 'query')) {
    const [, series, label] = /^label_values\((.*), (\w+)\)$/.exec(expand(query, variables));
    [variables[name]] = await ask(`label/${label}/values`, { 'match[]': series });
    assert.ok(variables[name], `no value for ${name}`);
  }
  return variables;
}

async function expectData({ expr, legendFormat = '' }, variables) {
  const query = expand(expr, variables);
  // An `or` in the query could hide a metric that does not exist.
  for (const [selector] of query.matchAll(/escrow_\w+\{.*?\}/g)) {
    assert.notDeepEqual((await ask('query', { query: selector })).result, [], `no series ${selector}`);
  }
  const numbers = (await ask('query', { query })).result.filter(({ value }) => Number.isFinite(Number(value[1])));
  assert.notDeepEqual(numbers, [], `no data for ${query}`);
  for (const [, label] of legendFormat.matchAll(/\{\{(\w+)\}\}/g)) {
    assert.ok(numbers.every(({ metric }) => label in metric), `${query} has no label ${label}`);
  }
}

test('every query returns data', async () => {
  await startServers();
  makeTraffic();
  const variables = await eventually(chooseVariables);
  // A quantile needs a request between two scrapes.
  await eventually(async () => {
    ctl('send', 'orders', 'cup');
    const { result } = await ask('query', { query: 'rate(escrow_request_duration_seconds_count[10m]) > 0' });
    assert.notDeepEqual(result, []);
  });
  const all = dashboard.templating.list.find(each => each.name === 'namespace').allValue;
  const targets = panels.flatMap(panel => panel.targets);
  assert.ok(targets.length > panels.length);
  for (const target of targets) {
    await eventually(() => expectData(target, variables));
    await eventually(() => expectData(target, { ...variables, namespace: all }));
  }
});

test('each panel has an id and a place of its own, and the data source that the user chooses', () => {
  const ids = dashboard.panels.map(panel => panel.id);
  assert.equal(new Set(ids).size, ids.length);
  const cells = dashboard.panels.flatMap(({ gridPos: { x, y, w, h } }) => {
    assert.ok(x + w <= 24);
    return Array.from({ length: w * h }, (_, i) => `${x + i % w},${y + Math.floor(i / w)}`);
  });
  assert.equal(new Set(cells).size, cells.length);
  for (const panel of panels) assert.equal(panel.datasource.uid, '${datasource}', panel.title);
});
