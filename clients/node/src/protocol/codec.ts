import { Root } from 'protobufjs/light';
import * as wire from './generated';

/** What may be given for a message of the protocol: any of its fields. */
export type Fields<T> = T extends Buffer | wire.Int64 ? T : { [Name in keyof T]?: Fields<T[Name]> };

const root = Root.fromJSON(wire.DESCRIPTOR);

function codecOf<T>(name: string) {
  const type = root.lookupType(name);
  return {
    encode: (value: Fields<T>) => type.encode(value as object).finish() as Buffer,
    decode: (bytes: Buffer) => type.decode(bytes) as T,
  };
}

export const clientFrame = codecOf<wire.ClientFrame>('ClientFrame');
export const serverFrame = codecOf<wire.ServerFrame>('ServerFrame');
export const wireMessage = codecOf<wire.Message>('Message');

/** For times, offsets and request ids, which stay far below 2^53. */
export function toNumber(value: wire.Int64): number {
  return typeof value === 'object' ? value.toNumber() : Number(value);
}
