// Writes src/protocol/generated.ts: the types and the descriptor of the part of the protocol that this library speaks.
import { writeFileSync } from 'node:fs';
import { URL, fileURLToPath } from 'node:url';
import protobuf from 'protobufjs';

const PROTOS = new URL('../../../protos/', import.meta.url);
const OUTPUT = new URL('../src/protocol/generated.ts', import.meta.url);

const SPOKEN = new Set([
  'requestId',
  'after',
  'error',
  'registerProducer',
  'send',
  'prepare',
  'decide',
  'answer',
  'pull',
  'ack',
  'nack',
  'extend',
  'read',
  'cancel',
  'recall',
  'findUndecided',
  'attach',
  'detach',
]);
// A message is encoded once, when the application sends it. On the wire, its bytes are the same as the message.
const ENCODED_AHEAD = new Set(['SendRequest.messages', 'PrepareRequest.messages']);

const root = new protobuf.Root();
root.resolvePath = (_, target) => fileURLToPath(new URL(target, PROTOS));
root.loadSync('escrow/v1/broker.proto').resolveAll();

const descriptors = {};
const declarations = [];

function scalarOf(type) {
  if (type.endsWith('64')) return 'Int64';
  return { bool: 'boolean', bytes: 'Buffer', string: 'string' }[type] ?? 'number';
}

function declarationOf(field, type) {
  const value = type in descriptors ? type : scalarOf(type);
  if (field.map) return `Record<string, ${value}>`;
  if (field.repeated) return `${value}[]`;
  return field.resolvedType instanceof protobuf.Type ? `${value} | null` : value;
}

/** Declares a type with all that it refers to, and gives its name. */
function declare(type) {
  const name = type.fullName.replace('.escrow.v1.', '').replaceAll('.', '');
  if (name in descriptors) return name;
  if (type instanceof protobuf.Enum) {
    descriptors[name] = { values: type.values };
    const values = Object.entries(type.values).map(([label, number]) => `  ${label} = ${number},\n`);
    declarations.push(`export enum ${name} {\n${values.join('')}}`);
    return name;
  }
  const { fields, oneofs } = (descriptors[name] = { fields: {}, oneofs: {} });
  const lines = [];
  for (const field of type.fieldsArray) {
    if ((name === 'Command' || name === 'Reply') && !SPOKEN.has(field.name)) continue;
    const declared = field.resolvedType ? declare(field.resolvedType) : field.type;
    const ahead = ENCODED_AHEAD.has(`${name}.${field.name}`);
    fields[field.name] = { ...field.toJSON(), type: ahead ? 'bytes' : declared };
    if (field.partOf) (oneofs[field.partOf.name] ??= { oneof: [] }).oneof.push(field.name);
    lines.push(`  ${field.name}: ${declarationOf(field, fields[field.name].type)};\n`);
  }
  declarations.push(`export interface ${name} {\n${lines.join('')}}`);
  return name;
}

for (const name of ['ClientFrame', 'ServerFrame']) declare(root.lookupType(`escrow.v1.${name}`));

writeFileSync(
  OUTPUT,
  `// Generated from protos/ by scripts/generate-protocol.mjs.
export type Int64 = number | string | { toNumber(): number; toString(): string };

${declarations.join('\n\n')}

export const DESCRIPTOR: object = ${JSON.stringify({ nested: descriptors })};
`,
);
