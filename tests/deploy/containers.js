// As much of a container engine as the tests need: an image's files as a read-only root, volumes, a
// user without privileges, and a program that is process 1 on a host of network.js.
'use strict';

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { RESOLV_CONF } = require('./network');
const { PACKED, Process, ROOT, folderWith, run } = require('./support');

const CHROOT = run('sh', '-c', 'command -v chroot').trim();
const ETC_FILES = { 'etc/resolv.conf': RESOLV_CONF, 'etc/hosts': '127.0.0.1 localhost\n' };
// Takes the root, pairs of a folder and its place with ":ro" or ":rw", "--" and the command.
const ENTER = `
  root=$1; shift
  mount --bind -o ro "$root" "$root"
  while [ "$1" != -- ]; do mount --bind -o "\${2##*:}" "$1" "$root\${2%:*}"; shift 2; done; shift
  exec "$@"`;

// Follows the last stage of the Containerfile, and fails on an instruction that it does not know.
function buildEscrowImage() {
  const image = { root: folderWith(), env: {} };
  const instructions = {
    COPY(text) {
      const [, owner, from, to] = /^--from=build (?:--chown=(\S+) )?(\S+) (\S+)$/.exec(text);
      const target = path.join(image.root, to);
      run('cp', '--archive', '--no-target-directory', path.join(PACKED, 'stage', from), target);
      if (owner) run('chown', '--recursive', owner, target);
    },
    ENV: text => Object.assign(image.env, Object.fromEntries(text.split(' ').map(pair => pair.split('=')))),
    USER: user => Object.assign(image, { user }),
    VOLUME: volume => Object.assign(image, { volume }),
    EXPOSE: port => Object.assign(image, { port }),
    ENTRYPOINT: text => Object.assign(image, { entrypoint: JSON.parse(text) }),
    CMD: text => Object.assign(image, { command: JSON.parse(text) }),
  };
  const stage = fs.readFileSync(path.join(ROOT, 'deploy/Containerfile'), 'utf8').split(/^FROM scratch\n/m)[1];
  for (const [, name, text] of stage.matchAll(/^([^#\s]+) (.*)$/gm)) instructions[name](text);
  return image;
}

// Debian's etcd stands in for its image, which runs as root and has the program at this path.
function buildEtcdImage() {
  const root = folderWith();
  const program = run('sh', '-c', 'command -v etcd').trim();
  run('cp', '--parents', '--dereference', ...run('ldd', program).match(/\/\S+/g), root);
  run('install', '-D', program, path.join(root, 'usr/local/bin/etcd'));
  return { root, env: {}, user: '0:0' };
}

const images = {};
function imageNamed(name) {
  const [, known] = /(?:^|\/)(escrow|etcd)(?::|$)/.exec(name);
  return images[known] ??= known === 'etcd' ? buildEtcdImage() : buildEscrowImage();
}

// As in Docker, it starts with the owner that the image gives its place.
function newVolume(image, place) {
  const volume = folderWith();
  if (fs.existsSync(image.root + place)) run('chown', `--reference=${image.root}${place}`, volume);
  return volume;
}

class Container {
  // Each of `mounts` is { source, target, readOnly }. With `bare`, the root gets no other files.
  constructor({ image, host, entrypoint, command, env, user, mounts = [], bare = false }) {
    this.host = host;
    this.user = user ?? image.user;
    this.env = { ...image.env, ...env };
    this.command = [...entrypoint ?? image.entrypoint ?? [], ...command ?? (entrypoint ? [] : image.command) ?? []];
    this.mounts = mounts.flatMap(each => [each.source, `${each.target}:${each.readOnly ? 'ro' : 'rw'}`]);
    this.root = folderWith(bare ? {} : ETC_FILES);
    run('cp', '--archive', '--link', '--no-target-directory', image.root, this.root);
    for (const { target } of mounts) fs.mkdirSync(this.root + target, { recursive: true });
  }

  start() {
    this.main = this.exec(...this.command);
    return this.main;
  }

  exec(...command) {
    return new Process([
      'nsenter', `--net=/run/netns/${this.host.namespace}`,
      'unshare', '--mount', '--pid', '--fork', '--kill-child',
      'sh', '-ec', ENTER, 'enter', this.root, ...this.mounts, '--',
      'setpriv', '--no-new-privs', '--bounding-set=-all,+setuid,+setgid,+sys_chroot',
      'env', '-i', ...Object.entries(this.env).map(pair => pair.join('=')),
      CHROOT, `--userspec=${this.user}`, '--groups=', this.root, ...command]);
  }

  // The main program's, as this test sees it.
  get pid() {
    const { pid } = this.main.child;
    return Number(fs.readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8'));
  }

  signal(name) {
    assert.ok(this.pid > 1, `it has ended: ${this.main.output}`);
    process.kill(this.pid, name);
  }

  async stop() {
    this.signal('SIGTERM');
    await this.main.succeeds();
  }

  expectUnprivileged() {
    const status = fs.readFileSync(`/proc/${this.pid}/status`, 'utf8');
    assert.match(status, /^Name:\tescrow-broker$/m);
    assert.match(status, /^Uid:(\t65532){4}$/m);
    assert.match(status, /^CapEff:\t0+$/m);
  }
}

module.exports = { Container, imageNamed, newVolume };
