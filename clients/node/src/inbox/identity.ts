// How the inbox recognizes a message. Databases keep these keys, so the key of a given message must never change.
import { xxhash128 } from 'hash-wasm';
import { invalid } from '../base/errors';
import type { StoredMessage } from '../protocol/message';

/**
 * Two names and an identity then fit the table's 400 bytes, the spaces between them are clear, and none looks like a
 * note.
 */
export const fitsKey = (text: unknown) => typeof text === 'string' && /^[$-~][!-~]{0,131}$/.test(text);

function digestOf(fields: readonly (string | Buffer)[]): Promise<string> {
  return xxhash128(
    Buffer.concat(fields.flatMap((field) => [Buffer.from(`${Buffer.byteLength(field)}:`), Buffer.from(field)])),
  );
}

async function identityOf({ id, event, origin, tag = '', body, keys }: StoredMessage): Promise<string> {
  const fingerprint = event?.fingerprint ? [String(event.fingerprint)] : [];
  if (event) return `event:${await digestOf([event.source, event.id, ...fingerprint])}`;
  // RocketMQ's clients make this id from their MAC address, process id and clock, which containers share.
  return origin?.messageId ? `origin:${await digestOf([origin.messageId, tag, body, ...keys])}` : id;
}

export async function keyOf(group: string, message: StoredMessage): Promise<string> {
  const identity = await identityOf(message);
  if (!fitsKey(message.topic) || !fitsKey(identity))
    throw invalid('the message lacks a topic or an id; pass one that a consumer gave you');
  return `${group} ${message.topic} ${identity}`;
}
