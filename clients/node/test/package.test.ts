// The package as a user gets it: packed, and installed outside the checkout.
import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { cp, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, before, test } from 'node:test';
import { type TestBroker, startBroker } from 'escrow-client/testing';
import { PACKAGE, PATIENCE_MS, run, urlOf } from './support';

let project: string;
let broker: TestBroker;

/** Fails unless the program exits by itself. */
async function runProgram(name: string, source: string) {
  await writeFile(join(project, name), source);
  const env = { ...process.env, ESCROW_BROKER: broker.address, DATABASE_URL: urlOf('postgres') };
  return run(process.execPath, [name], { cwd: project, env, timeout: PATIENCE_MS });
}

/** With the library's own lock file, so that npm takes the same versions, and from its cache. */
async function install(tarball: string): Promise<void> {
  const { devDependencies } = JSON.parse(await readFile(join(PACKAGE, 'package.json'), 'utf8')) as {
    devDependencies: Record<string, string>;
  };
  const dependencies = Object.fromEntries(
    ['pg', '@types/pg', '@types/node'].map((name) => [name, devDependencies[name]]),
  );
  await writeFile(join(project, 'package.json'), JSON.stringify({ private: true, dependencies }));
  await cp(join(PACKAGE, 'package-lock.json'), join(project, 'package-lock.json'));
  await run('npm', ['install', '--prefer-offline', '--ignore-scripts', '--no-audit', '--omit=peer', tarball], {
    cwd: project,
  });
}

before(async () => {
  broker = await startBroker();
  project = await mkdtemp(join(tmpdir(), 'escrow-user-'));
  const packed = await run('npm', ['pack', '--ignore-scripts', '--silent', '--pack-destination', project], {
    cwd: PACKAGE,
  });
  await install(join(project, packed.stdout.trim()));
});

after(async () => {
  await broker.close();
  await rm(project, { recursive: true });
});

test('no optional dependency comes along', () => {
  assert.deepEqual(
    ['mysql2', 'knex', 'typeorm', '@opentelemetry/api'].filter((name) =>
      existsSync(join(project, 'node_modules', name)),
    ),
    [],
  );
});

test("the README's example runs, and exits", async () => {
  const [, example] = /```js\n(.*?)```/s.exec(await readFile(join(PACKAGE, 'README.md'), 'utf8'))!;
  assert.equal((await runProgram('example.mjs', example!)).stdout, 'invoiced a teapot\n');
});

test('require gives the same classes as import, and a test broker ends with its process', async () => {
  const { stdout } = await runProgram(
    'test.cjs',
    `
    const { Consumer, Producer } = require('escrow-client');
    require('escrow-client/testing').startBroker().then(async (broker) => {
      const options = { brokers: broker.address, group: 'shop', onError() {} };
      const [producer, consumer] = [new Producer(options), new Consumer(options)];
      await producer.send({ topic: 'orders', body: 'a' });
      await new Promise((resolve) => consumer.subscribe('orders', resolve));
      await consumer.close({ timeoutMs: ${PATIENCE_MS} });
      await broker.kill();
      const unsent = producer.send({ topic: 'orders', body: 'b' }).catch((error) => error.code);
      await producer.close({ timeoutMs: 0 });
      await broker.restart();
      console.log(Producer === (await import('escrow-client')).Producer, await unsent);
    });`,
  );
  assert.equal(stdout, 'true CLOSED\n');
});

test('the types are complete, and catch a mistake', async () => {
  await cp(join(PACKAGE, 'examples/bank.ts'), join(project, 'bank.mts'));
  await writeFile(
    join(project, 'mistake.cts'),
    `
    import { Producer } from 'escrow-client';
    export { startBroker } from 'escrow-client/testing';
    // @ts-expect-error A body is text or bytes.
    new Producer({ brokers: '', group: '' }).send({ topic: 'orders', body: {} });`,
  );
  const flags = [
    '--noEmit',
    '--strict',
    '--module',
    'node16',
    '--lib',
    'es2022',
    '--skipDefaultLibCheck',
    'bank.mts',
    'mistake.cts',
  ];
  const checked = await run(join(PACKAGE, 'node_modules/.bin/tsc'), flags, { cwd: project }).catch(
    (error: { stdout: string }) => error,
  );
  assert.equal(checked.stdout, '');
  assert.ok(!(checked instanceof Error));
});
