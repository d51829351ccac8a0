// Checks messages against the broker's limits and encodes them, so that a bad one never harms those that travel with
// it.
import { EscrowError, invalid } from '../base/errors';
import { activeTrace } from '../base/trace';
import {
  DAY_MS,
  KIB,
  MIB,
  TEMPORARY_PREFIX,
  checkDate,
  checkInteger,
  checkName,
  checkText,
  quote,
} from '../base/validate';
import { type Fields, wireMessage } from './codec';
import type * as wire from './generated';
import type { Event, Message, Messages } from './message';

const MAX_BODY_BYTES = 4 * MIB;
const MAX_ATTRIBUTE_BYTES = 32 * KIB;
const MAX_ORDERING_KEY_BYTES = 256;
const MAX_KEYS = 128;
const MAX_PROPERTIES = 128;
const MAX_DELAY_MS = 366 * DAY_MS;
const MAX_TTL_MS = 36_525 * DAY_MS;
const EARLIEST_EXPIRY_MS = 1e11;
const MAX_BATCH_MESSAGES = 1024;
export const MAX_BATCH_BYTES = 8 * MIB;

export interface EncodedMessage {
  topic: string;
  orderingKey: string;
  bytes: Buffer;
  /** What it counts against a request's limit. */
  size: number;
}

function checkBytes(what: string, bytes: number, limit: number, remedy: string): void {
  if (bytes > limit)
    throw new EscrowError('TOO_LARGE', `${what} ${bytes} bytes, over the limit of ${limit}; ${remedy}`);
}

const bytesOf = (what: string, text: unknown) => Buffer.byteLength(checkText(what, text));

function propertyBytes(properties: object): number {
  return Object.entries(properties).reduce(
    (sum, [name, value]) => sum + bytesOf("a property's name", name) + bytesOf(`the property ${name}`, value),
    0,
  );
}

function checkTopic(topic: string): string {
  if (!/^(RMQ_SYS_|%)/i.test(checkName('topic', topic)) || topic.startsWith(TEMPORARY_PREFIX)) return topic;
  throw invalid(`the topic ${quote(topic)} is reserved; choose a name that begins with neither RMQ_SYS_ nor %`);
}

function checkBody(body: unknown): Buffer {
  const bytes = typeof body === 'string' ? Buffer.from(body) : body;
  if (!(bytes instanceof Uint8Array)) {
    throw invalid(`the body must be a string or a Uint8Array, not ${quote(body)}; try JSON.stringify`);
  }
  checkBytes('the body has', bytes.length, MAX_BODY_BYTES, 'store it elsewhere and send a reference');
  return bytes as Buffer;
}

function checkDelay(deliverAt: Date): number {
  const atMs = checkDate('deliverAt', deliverAt);
  if (atMs > Date.now() + MAX_DELAY_MS) throw invalid(`deliverAt is ${quote(deliverAt)}, over 366 days ahead`);
  return Math.max(atMs, 0);
}

function checkExpiry({ expiresAt, ttlMs }: Message): number | undefined {
  const atMs = Math.min(
    expiresAt === undefined ? Infinity : checkDate('expiresAt', expiresAt),
    ttlMs === undefined ? Infinity : Date.now() + checkInteger('ttlMs', ttlMs, 1, MAX_TTL_MS),
  );
  if (atMs < EARLIEST_EXPIRY_MS) throw invalid(`expiresAt is ${quote(expiresAt)}; for a duration, use ttlMs`);
  return atMs === Infinity ? undefined : atMs;
}

function checkEvent(event: Event): { fields: Fields<wire.Event>; bytes: number } {
  const { source, id, type, subject, time, dataContentType, dataSchema, fingerprint = 0n } = event;
  if (!source || !id || !type) throw invalid('an event needs a source, an id and a type');
  if (typeof fingerprint !== 'bigint' || BigInt.asUintN(64, fingerprint) !== fingerprint) {
    throw invalid(`the event's fingerprint must be an unsigned 64-bit BigInt, not ${quote(fingerprint)}`);
  }
  const texts = { source, id, type, subject, time, dataContentType, dataSchema };
  const bytes = Object.entries(texts).reduce(
    (sum, [name, text]) => sum + bytesOf(`the event's ${name}`, text ?? ''),
    0,
  );
  return { fields: { ...texts, fingerprint: fingerprint === 0n ? undefined : fingerprint.toString() }, bytes };
}

/** A message as the wire has it, with the sizes that the limits are about. */
function check(message: Message) {
  if (typeof message !== 'object' || message === null)
    throw invalid(`a message must be an object, not ${quote(message)}`);
  const { tag, keys = [], properties = {}, orderingKey, deliverAt } = message;
  if (!Array.isArray(keys)) throw invalid(`keys must be an array of strings, not ${quote(keys)}`);
  if (Object.prototype.toString.call(properties) !== '[object Object]') {
    throw invalid(`properties must be a plain object, not ${quote(properties)}`);
  }
  checkInteger('the number of keys', keys.length, 0, MAX_KEYS);
  checkInteger('the number of properties', Object.keys(properties).length, 0, MAX_PROPERTIES);
  const event = message.event && checkEvent(message.event);
  let attributeBytes = bytesOf('the tag', tag ?? '') + propertyBytes(properties) + (event?.bytes ?? 0);
  attributeBytes += Buffer.byteLength(checkText('the ordering key', orderingKey ?? '', MAX_ORDERING_KEY_BYTES));
  for (const key of keys) attributeBytes += bytesOf('a key', key);
  checkBytes(
    'tag, keys, properties and event have',
    attributeBytes,
    MAX_ATTRIBUTE_BYTES,
    'move large values to the body',
  );

  const [topic, body] = [checkTopic(message.topic), checkBody(message.body)];
  const deliverAtMs = deliverAt === undefined ? undefined : checkDelay(deliverAt);
  const expiresAtMs = checkExpiry(message);
  const fields = { topic, body, tag, keys, properties, orderingKey, deliverAtMs, expiresAtMs, event: event?.fields };
  return { fields, attributeBytes, size: body.length + attributeBytes };
}

export const sizeOf = (messages: readonly { size: number }[]) => messages.reduce((sum, { size }) => sum + size, 0);

export function checkBatch(messages: readonly { size: number }[]): void {
  checkInteger('the number of messages', messages.length, 1, MAX_BATCH_MESSAGES);
  checkBytes('the messages have', sizeOf(messages), MAX_BATCH_BYTES, 'send fewer at once');
}

/** Adds the active trace context where it fits. `earlier` are those that will travel in the same request. */
export function encodeMessages(messages: Messages, earlier: readonly EncodedMessage[] = []): EncodedMessage[] {
  const checked = (Array.isArray(messages) ? messages : [messages]).map(check);
  const all = [...earlier, ...checked];
  checkBatch(all);
  const trace = activeTrace();
  const traceBytes = trace ? propertyBytes(trace) : 0;
  let room = MAX_BATCH_BYTES - sizeOf(all);
  return checked.map(({ fields, attributeBytes, size }) => {
    if (
      trace &&
      !('traceparent' in fields.properties) &&
      traceBytes <= Math.min(room, MAX_ATTRIBUTE_BYTES - attributeBytes)
    ) {
      const properties = { ...fields.properties, ...trace };
      if (Object.keys(properties).length <= MAX_PROPERTIES) {
        fields.properties = properties;
        size += traceBytes;
        room -= traceBytes;
      }
    }
    return { topic: fields.topic, orderingKey: fields.orderingKey ?? '', bytes: wireMessage.encode(fields), size };
  });
}
