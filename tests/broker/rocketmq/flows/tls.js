// TLS on the port that also takes plaintext.
'use strict';

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { expectBodies, order, sendHalf, startConsumer, startProducer } = require('../clients');

// This client verifies certificates, and reads the file of those to trust at its first use of TLS.
const trust = file => fs.copyFileSync(file, process.env.GRPC_DEFAULT_SSL_ROOTS_FILE_PATH);

async function sendOverTlsAndReceiveInPlain(broker) {
  const endpoints = `localhost:${broker.port}`;
  const producer = await startProducer(broker, { endpoints, sslEnabled: true });
  await (await sendHalf(producer, order('sealed'))).transaction.commit();
  await expectBodies(await startConsumer(broker), ['sealed']);
}

exports.WorksWithTheGeneratedCertificateAcrossRestarts = async broker => {
  await broker.start();
  trust(path.join(broker.dataDir, 'tls/certificate.pem'));
  assert.equal(fs.statSync(path.join(broker.dataDir, 'tls/key.pem')).mode & 0o077, 0);
  await broker.stop();
  await broker.start();
  await sendOverTlsAndReceiveInPlain(broker);
};

exports.WorksWithAConfiguredCertificate = async broker => {
  await broker.start();
  await broker.stop();
  const elsewhere = `${broker.dataDir}-tls`;
  fs.renameSync(path.join(broker.dataDir, 'tls'), elsewhere);
  const [certificate, key] = ['certificate.pem', 'key.pem'].map(name => path.join(elsewhere, name));
  trust(certificate);

  await assert.rejects(broker.start(['--tls-cert', key, '--tls-key', key]));
  assert.match(broker.log, /key\.pem holds no PEM certificate/);
  await broker.start(['--tls-cert', certificate, '--tls-key', key]);
  await sendOverTlsAndReceiveInPlain(broker);
};
