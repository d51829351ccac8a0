// The example of docs/rocketmq.md, as it stands there.
'use strict';

const assert = require('node:assert/strict');
const { spawn } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');
const { eventually } = require('../clients');

exports.TheExampleWorks = async broker => {
  await broker.start(['--check-after', '1h']);
  const here = path.dirname(require.resolve('../clients'));
  const page = fs.readFileSync(path.join(here, '../../../docs/rocketmq.md'), 'utf8');
  const example = page.match(/```js\n(.*?)```/s)[1]
    .replace(":8081'", `:${broker.port}', requestTimeout: 60_000`);
  const program = spawn(process.execPath, ['-e', example], { cwd: here });
  let output = '';
  for (const stream of [program.stdout, program.stderr]) {
    stream.on('data', text => { output += text; });
  }
  process.on('exit', () => program.kill());
  await eventually(() => program.exitCode !== null);
  assert.equal(program.exitCode, 0, output);
  assert.match(output, /^received order 17$/m);
};
