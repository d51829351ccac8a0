// Runs the pods that Kubernetes would make of rendered manifests, with their Secrets, volumes, names
// and probes.
'use strict';

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { Container, imageNamed } = require('./containers');
const { addHost } = require('./network');
const { folderWith } = require('./support');

const selects = (selector, labels) => Object.entries(selector).every(([name, value]) => labels[name] === value);

class Release {
  constructor(manifests) { this.manifests = manifests; }

  all(kind) { return this.manifests.filter(each => each.kind === kind); }

  get(kind, name) {
    return this.all(kind).find(each => each.metadata.name === name) ?? assert.fail(`no ${kind} ${name}`);
  }

  secret(name, key) { return Buffer.from(this.get('Secret', name).data[key], 'base64').toString(); }

  // Owned by root and the pod's fsGroup, as the kubelet leaves it.
  mountSecret({ secretName, defaultMode = 0o644, items }, group = 0) {
    const files = items ?? Object.keys(this.get('Secret', secretName).data).map(key => ({ key, path: key }));
    const folder = folderWith(Object.fromEntries(files.map(item => [item.path, this.secret(secretName, item.key)])));
    for (const item of files) {
      fs.chownSync(path.join(folder, item.path), 0, group);
      fs.chmodSync(path.join(folder, item.path), defaultMode);
    }
    return folder;
  }

  // Starts every pod, and gives their containers by name.
  start() {
    const pods = new Map(this.all('StatefulSet').flatMap(set => Array.from({ length: set.spec.replicas }, (_, i) => {
      const name = `${set.metadata.name}-${i}`;
      return [name, this.#pod(set, name)];
    })));
    for (const pod of pods.values()) pod.start();
    return pods;
  }

  // Starts the pod of the one Job, and gives its process.
  runJob() {
    const [job] = this.all('Job');
    return this.#pod(job, job.metadata.name).start();
  }

  // A pod has a name before it is ready only if its Service says so. An ordinary Service's name
  // leads to the last of its pods.
  #namesOf(set, pod) {
    const domain = `${set.metadata.namespace}.svc.cluster.local`;
    return this.all('Service').filter(({ spec }) => selects(spec.selector, set.spec.template.metadata.labels))
      .flatMap(({ metadata: { name }, spec }) => {
        if (spec.clusterIP !== 'None') return [`${name}.${domain}`];
        return name === set.spec.serviceName && spec.publishNotReadyAddresses ? [`${pod}.${name}.${domain}`] : [];
      });
  }

  #pod(set, name) {
    const { containers: [container], securityContext, volumes } = set.spec.template.spec;
    const { runAsUser, runAsGroup, fsGroup } = securityContext;
    assert.equal(runAsGroup, fsGroup, 'these containers have only one group');
    const env = Object.fromEntries(container.env.map(each => (
      [each.name, each.value ?? { 'metadata.name': name }[each.valueFrom.fieldRef.fieldPath]])));
    const mounts = container.volumeMounts.map(({ name: volume, mountPath: target, readOnly }) => {
      const isClaim = set.spec.volumeClaimTemplates?.some(claim => claim.metadata.name === volume);
      if (isClaim) return { source: newClaim(fsGroup), target, readOnly };
      const { secret } = volumes.find(each => each.name === volume);
      return { source: this.mountSecret(secret, fsGroup), target, readOnly };
    });
    const pod = new Container({
      image: imageNamed(container.image),
      host: addHost(...this.#namesOf(set, name)),
      entrypoint: container.command,
      command: container.args.map(arg => arg.replace(/\$\((\w+)\)/g, (whole, variable) => env[variable] ?? whole)),
      user: `${runAsUser}:${runAsGroup}`,
      env,
      mounts,
    });
    pod.portNamed = wanted => container.ports.find(port => port.name === wanted).containerPort;
    // Gives the HTTP status of 'livenessProbe' or 'readinessProbe'.
    pod.probe = async kind => {
      const { port, path: resource } = container[kind].httpGet;
      return (await fetch(`http://${pod.host.address}:${pod.portNamed(port)}${resource}`)).status;
    };
    return pod;
  }
}

// A fresh ext4 file system.
function newClaim(group) {
  const folder = folderWith();
  fs.mkdirSync(path.join(folder, 'lost+found'), 0o700);
  fs.chownSync(folder, 0, group);
  fs.chmodSync(folder, 0o2775);
  return folder;
}

module.exports = { Release, selects };
