import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import type { TestContext } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import type { TestBroker } from 'escrow-client/testing';
import { createConnection } from 'mysql2/promise';
import { Client } from 'pg';

export const PATIENCE_MS = 120_000;
export const PATIENT = { connectTimeoutMs: PATIENCE_MS, requestTimeoutMs: PATIENCE_MS };
export const PACKAGE = join(__dirname, '../..');

export const run = promisify(execFile);

/** A name for a topic, a group or a table that no other test has. */
export const fresh = (prefix: string) => `${prefix}_${randomUUID().slice(0, 8)}`;

export function urlOf(server: 'postgres' | 'mysql'): string {
  const url = process.env[`TEST_${server.toUpperCase()}_URL`];
  assert.ok(url, 'run this under with-databases');
  return url;
}

export async function eventually(probe: () => unknown): Promise<void> {
  for (const deadline = Date.now() + PATIENCE_MS; !(await probe()); await sleep(20)) {
    assert.ok(Date.now() < deadline, `never came true: ${String(probe)}`);
  }
}

export function closing<T extends { close(options: { timeoutMs: number }): Promise<void> }>(
  t: TestContext,
  client: T,
): T {
  t.after(() => client.close({ timeoutMs: PATIENCE_MS }));
  return client;
}

export const bodiesOn = async (broker: TestBroker, topic: string) =>
  (await broker.messages(topic)).map((message) => message.text());

/** Ends a connection from the server's side, and waits until it is gone. */
export async function killConnection(server: 'postgres' | 'mysql', id: number): Promise<void> {
  if (server === 'postgres') {
    const client = new Client(urlOf(server));
    await client.connect();
    await client.query(`SELECT pg_terminate_backend(${id}, ${PATIENCE_MS})`).finally(() => client.end());
  } else {
    const client = await createConnection(urlOf(server));
    const find = `SELECT 1 FROM information_schema.PROCESSLIST WHERE id = ${id}`;
    await client.query(`KILL ${id}`);
    await eventually(async () => ((await client.query(find))[0] as unknown[]).length === 0).finally(() => client.end());
  }
}
