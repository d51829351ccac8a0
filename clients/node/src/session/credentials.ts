import { createHmac } from 'node:crypto';
import { readFileSync } from 'node:fs';
import * as grpc from '@grpc/grpc-js';
import { invalid, textOf } from '../base/errors';
import { quote } from '../base/validate';
import type { ConnectionOptions, TlsOptions } from './options';

function read(what: string, path: string): Buffer {
  try {
    return readFileSync(path);
  } catch (error) {
    throw invalid(`cannot read the ${what} ${quote(path)}: ${textOf(error)}`);
  }
}

function readPem(what: string, path: string | undefined, label: string): Buffer | null {
  if (path === undefined) return null;
  const pem = read(what, path);
  if (pem.includes(`${label}-----`) && !pem.includes('ENCRYPTED ')) return pem;
  throw invalid(`the ${what} ${quote(path)} holds no unencrypted PEM ${label.toLowerCase()}`);
}

function loadTls({ caFile, certFile, keyFile }: TlsOptions): grpc.ChannelCredentials {
  if (!certFile !== !keyFile) throw invalid('give a client certificate together with its private key');
  return grpc.credentials.createSsl(
    readPem('CA file', caFile, 'CERTIFICATE'),
    readPem('key file', keyFile, 'PRIVATE KEY'),
    readPem('certificate file', certFile, 'CERTIFICATE'),
  );
}

/** The certificates and the access key, as their files were when this was made. */
export class Credentials {
  readonly channel: grpc.ChannelCredentials;
  readonly serverName: string | undefined;
  readonly #accessKey: string | undefined;
  readonly #secret: string;

  constructor({ tls, accessKey, secret, secretFile }: ConnectionOptions) {
    if (secret && secretFile) throw invalid('give a secret or a secret file, not both');
    this.#accessKey = accessKey;
    this.#secret = secretFile ? read('secret file', secretFile).toString().trimEnd() : (secret ?? '');
    if (!accessKey !== !this.#secret) throw invalid('give an access key together with its secret');
    if (accessKey && !/^[\w.-]{1,64}$/.test(accessKey)) {
      throw invalid("an access key is a name of up to 64 letters, digits, '_', '-' and '.'");
    }
    this.channel = tls ? loadTls(tls === true ? {} : tls) : grpc.credentials.createInsecure();
    this.serverName = typeof tls === 'object' ? tls.serverName : undefined;
  }

  sign(): grpc.Metadata {
    const metadata = new grpc.Metadata();
    if (!this.#accessKey) return metadata;
    const text = `${this.#accessKey}:${Math.floor(Date.now() / 1000)}`;
    const mac = createHmac('sha256', this.#secret).update(text).digest('hex');
    metadata.set('authorization', `Escrow-HMAC-SHA256 ${text}:${mac}`);
    return metadata;
  }
}
