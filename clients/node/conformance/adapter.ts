// Lets the conformance suite drive this library. clients/conformance/README.md has the protocol.
import { createInterface } from 'node:readline';
import { createPool } from 'mysql2/promise';
import { Pool } from 'pg';
import {
  type ConnectionOptions,
  Consumer,
  type Database,
  type Delivery,
  type EscrowError,
  Guard,
  Inbox,
  type Isolation,
  Producer,
  type Subscription,
  type TraceContext,
  type Transaction,
  isOutcomeUnknown,
  temporaryTopic,
} from '../src';
import { mysql } from '../src/drivers/mysql2';
import { postgres } from '../src/drivers/pg';
import { type JsonMessage, currentTrace, fromJson, toJson, withTrace } from './messages';

interface Client {
  query(sql: string): Promise<unknown>;
}

type Step = Partial<{ sql: string; try_sql: string; send: JsonMessage; hold: true; fail: string }>;

/** The fields of all commands. */
interface Command {
  ref: number;
  op: keyof typeof OPS;
  client: string;
  group: string;
  database: string;
  token: number;
  brokers: string[];
  request_timeout_ms: number;
  access_key?: string;
  secret?: string;
  ca_file?: string;
  guard?: {
    database: string;
    table: string;
    create_table: boolean;
    prepare_timeout_ms: number;
    lock_timeout_ms: number;
    horizon_ms: number;
    max_outbox_messages: number;
    max_outbox_bytes: number;
  };
  messages: JsonMessage[];
  steps: Step[];
  isolation?: string;
  trace?: TraceContext;
  horizon_ms: number;
  topic?: string;
  concurrency: number;
  lease_ms: number;
  tags?: string;
  sql?: string;
  jms?: string;
  leave_unmatched?: boolean;
  return_on_disconnect?: boolean;
  exclusive?: boolean;
  temporary?: boolean;
  linger_ms?: number;
  then?: 'ack' | 'retry' | 'reject' | 'throw';
  delay_ms?: number;
  reason?: string;
}

const clients = new Map<string, { producer?: Producer; guard?: Guard<Client>; close(): Promise<void> }>();
const holds = new Map<number, { delivery?: Delivery; resume(command: Command): void }>();
const subscriptions = new Map<string, Subscription>();
let lastToken = 0;

const write = (line: object) => process.stdout.write(`${JSON.stringify(line)}\n`);

function hold(event: object, delivery?: Delivery): Promise<Command[]> {
  return new Promise((resolve) => {
    // In a list, since a promise would take a command's `then` for a method.
    holds.set(++lastToken, { delivery, resume: (command) => resolve([command]) });
    write({ ...event, token: lastToken });
  });
}

function poolAt(url: string): { database: Database<Client>; end(): Promise<void> } {
  if (url.startsWith('mysql:')) {
    const pool = createPool(url);
    return { database: mysql(pool), end: () => pool.end() };
  }
  const pool = new Pool({ connectionString: url }).on('error', () => {});
  return { database: postgres(pool), end: () => pool.end() };
}

async function withDatabase<T>(url: string, job: (database: Database<Client>) => Promise<T>): Promise<T> {
  const pool = poolAt(url);
  return job(pool.database).finally(() => pool.end().catch(() => {}));
}

function withClient<T>(url: string, job: (client: Client) => Promise<T>): Promise<T> {
  return withDatabase(url, async (database) => {
    const connection = await database.borrow();
    return job(connection.client!).finally(() => connection.release(true));
  });
}

function withInbox<T>({ database, group, horizon_ms }: Command, job: (inbox: Inbox<Client>) => Promise<T>): Promise<T> {
  return withDatabase(database, async (opened) => job(await Inbox.open(opened, { group, horizonMs: horizon_ms })));
}

async function runSteps({ ref, steps }: Command, { db, send }: Partial<Transaction<Client>>): Promise<void> {
  for (const step of steps) {
    if (step.sql) await db!.query(step.sql);
    if (step.try_sql) await db!.query(step.try_sql).catch(() => {});
    if (step.send) send!(fromJson(step.send));
    if (step.hold) await hold({ ref });
    if (step.fail !== undefined) throw new Error(step.fail);
  }
}

function connectionOf(command: Command): ConnectionOptions & { group: string } {
  const { brokers, group, request_timeout_ms, access_key, secret, ca_file } = command;
  return {
    brokers,
    group,
    requestTimeoutMs: request_timeout_ms,
    accessKey: access_key,
    secret,
    tls: ca_file ? { caFile: ca_file } : false,
  };
}

function attach(producer: Producer, options: NonNullable<Command['guard']>): Promise<Guard<Client>> {
  // Each transaction brings its own connection, so this pool stays empty.
  return Guard.attach(producer, poolAt(options.database).database, {
    table: options.table,
    createTable: options.create_table,
    horizonMs: options.horizon_ms,
    prepareTimeoutMs: options.prepare_timeout_ms,
    lockTimeoutMs: options.lock_timeout_ms,
    maxOutboxMessages: options.max_outbox_messages,
    maxOutboxBytes: options.max_outbox_bytes,
  });
}

async function handle(ref: number, delivery: Delivery): Promise<void> {
  const [resumed] = await hold(
    {
      ref,
      id: delivery.id,
      attempt: delivery.attempt,
      delivery_count: delivery.deliveryCount,
      message: toJson(delivery),
      trace: currentTrace(),
    },
    delivery,
  );
  if (resumed?.then === 'retry') await delivery.retry(resumed.delay_ms);
  if (resumed?.then === 'reject') await delivery.reject(resumed.reason);
  if (resumed?.then === 'throw') throw new Error(resumed.reason);
}

const guardOf = ({ client }: Command) => clients.get(client)!.guard!;

const OPS = {
  async open(command: Command) {
    const producer = new Producer(connectionOf(command));
    try {
      await producer.ready().catch((error: EscrowError) => error.code === 'UNAVAILABLE' || Promise.reject(error));
      clients.set(command.client, {
        producer,
        guard: command.guard && (await attach(producer, command.guard)),
        close: () => producer.close(),
      });
    } catch (error) {
      await producer.close();
      throw error;
    }
  },
  send: async ({ client, messages }: Command) => ({
    id: (await clients.get(client)!.producer!.send(messages.map(fromJson))).id,
  }),
  async transact(command: Command) {
    const isolation = command.isolation?.replace('_', ' ') as Isolation | undefined;
    const work = (transaction: Transaction<Client>) => runSteps(command, transaction).then(() => transaction.id);
    return {
      id: await withClient(command.database, (client) => guardOf(command).transaction(work, { client, isolation })),
    };
  },
  backlog: (command: Command) => guardOf(command).backlog(),
  prune: async (command: Command) => ({ pruned: await guardOf(command).prune() }),
  async subscribe(command: Command) {
    const { ref, topic = temporaryTopic(), concurrency, tags, sql, jms, exclusive, temporary } = command;
    const consumer = new Consumer(connectionOf(command));
    const options = {
      concurrency,
      leaseMs: command.lease_ms,
      filter: tags ? { tags } : sql ? { sql } : jms ? { jms } : undefined,
      leaveUnmatched: command.leave_unmatched,
      returnOnDisconnect: command.return_on_disconnect,
      exclusive,
      temporary,
      lingerMs: command.linger_ms,
    };
    clients.set(command.client, consumer);
    const subscription = await consumer
      .subscribe(topic, (delivery) => handle(ref, delivery), options)
      .catch(async (error) => {
        await consumer.close();
        throw error;
      });
    subscriptions.set(command.client, subscription);
    return { topic };
  },
  wait: ({ client }: Command) => subscriptions.get(client)!.closed,
  inbox: (command: Command) =>
    withInbox(command, (inbox) => {
      const delivery = holds.get(command.token)!.delivery!;
      const work = (transaction: Partial<Transaction<Client>>) => runSteps(command, transaction);
      return command.client
        ? inbox.transaction(delivery, work, { guard: guardOf(command) })
        : inbox.transaction(delivery, work);
    }),
  prune_inbox: (command: Command) => withInbox(command, async (inbox) => ({ pruned: await inbox.prune() })),
  resume(command: Command) {
    holds.get(command.token)!.resume(command);
    holds.delete(command.token);
  },
  close: ({ client }: Command) =>
    clients
      .get(client)!
      .close()
      .finally(() => clients.delete(client)),
};

async function serve(command: Command): Promise<void> {
  try {
    const reply = await withTrace<Promise<object | void> | void>(command.trace, () => OPS[command.op](command));
    write({ ...(reply as object), ref: command.ref, outcome: 'ok' });
  } catch (error) {
    write({ ref: command.ref, outcome: isOutcomeUnknown(error) ? 'unknown' : 'not_done', error: String(error) });
  }
}

write({ databases: ['postgresql', 'mysql'] });
createInterface(process.stdin)
  .on('line', (line) => void serve(JSON.parse(line) as Command))
  .on('close', () => process.exit());
