// The manual's links lead to files and headings that exist, in the source tree and once installed.
// So do the mentions of its pages in other files, and its mentions of source files. The README lists
// every page, and CONTRIBUTING.md quotes the code as it is.
//
// Usage: links_test.js CMAKE BUILD_DIR_OF_DOCS
'use strict';

const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');

const [cmake, buildDir] = process.argv.slice(2);
const SOURCE_FOLDERS = [
  'broker', 'cmake', 'common', 'consumer-sdk', 'clients', 'deploy', 'producer-sdk', 'protos',
  'sdk-common', 'storage', 'test-kit', 'tests', 'tools',
];

const BUILD_OUTPUT = /^(\..*|node_modules|target|build|dist|__pycache__)$/;

const textOf = file => fs.readFileSync(file, 'utf8');
const proseOf = page => textOf(page).replace(/```.*?```/gs, '');
const captures = (text, pattern) => [...text.matchAll(pattern)].map(match => match[1]);
const isPage = file => file.endsWith('.md');
const withoutCode = prose => prose.replace(/`[^`]*`/g, '');
const linksOf = page => captures(withoutCode(proseOf(page)), /\]\((?!https?:)([^)]+)\)/g);

function filesIn(folder) {
  return fs.readdirSync(folder, { withFileTypes: true }).flatMap(entry => {
    if (BUILD_OUTPUT.test(entry.name)) return [];
    const file = path.join(folder, entry.name);
    return entry.isDirectory() ? filesIn(file) : [file];
  });
}

// As GitHub makes them from headings.
function anchorsOf(page) {
  return captures(proseOf(page), /^#+ (.*)$/gm).map(
    heading => heading.toLowerCase().replace(/[^\w -]/g, '').replaceAll(' ', '-'));
}

function exists(target) {
  const [file, anchor] = target.split('#');
  return fs.existsSync(file) && (anchor === undefined || anchorsOf(file).includes(anchor));
}

// Checks the manual whose README is in the working directory.
function checkManual() {
  const pages = filesIn('docs').filter(isPage);
  const libraryPages = filesIn('clients').filter(isPage);
  const links = ['README.md', 'CHANGELOG.md', 'CONTRIBUTING.md', ...pages, ...libraryPages].flatMap(
    from => linksOf(from).map(link => (
      { from, to: link.startsWith('#') ? from + link : path.join(path.dirname(from), link) })));
  assert.ok(links.length > pages.length, 'the pattern finds too few links');
  assert.deepEqual(links.filter(({ to }) => !exists(to)), []);
  assert.deepEqual(pages.filter(page => !linksOf('README.md').includes(page)), []);
}

// Comments, errors and alert rules name a page with or without its folder.
function checkMentions() {
  const mentions = SOURCE_FOLDERS.flatMap(filesIn).flatMap(
    from => captures(textOf(from), /\b([a-z][a-z-]*\.md\b(#[\w-]+)?)/g).map(
      page => ({ from, to: `docs/${page}` })));
  assert.ok(mentions.length > 0, 'the pattern finds no mention');
  assert.deepEqual(mentions.filter(({ to }) => !exists(to)), []);
}

function checkSourcePaths() {
  const pattern = new RegExp(`\`((?:${SOURCE_FOLDERS.join('|')})/[\\w./-]*)\``, 'g');
  const pages = ['README.md', 'CONTRIBUTING.md', ...filesIn('docs').filter(isPage)];
  const named = pages.flatMap(from => captures(proseOf(from), pattern).map(to => ({ from, to })));
  assert.ok(named.length > 0, 'the pattern finds no path');
  // The page on testing names the folders of tests/ without that prefix.
  const isSuite = ({ from, to }) => from === 'docs/testing.md' && exists(`tests/${to}`);
  assert.deepEqual(named.filter(each => !exists(each.to) && !isSuite(each)), []);
}

// Each block of code is from the last file that is named before it.
function checkQuotes() {
  const quotes = [...textOf('CONTRIBUTING.md').matchAll(
    /`([\w/]+\.(?:cc|proto))`[^`]*```(?:cpp|proto)\n(.*?)\n```/gs)];
  assert.equal(quotes.length, captures(textOf('CONTRIBUTING.md'), /```(cpp|proto)/g).length);
  for (const [, file, code] of quotes) {
    const lines = code.split('\n').filter(line => line.trim() !== '// ...');
    assert.deepEqual(lines.filter(line => !textOf(file).includes(line)), [], `not in ${file}`);
  }
}

function checkInstalledManual() {
  const root = fs.mkdtempSync(path.join(os.tmpdir(), 'escrow-manual-'));
  process.on('exit', () => fs.rmSync(root, { recursive: true }));
  execFileSync(cmake, ['--install', buildDir, '--component', 'tools'],
    { env: { ...process.env, DESTDIR: root } });
  process.chdir(path.dirname(filesIn(root).find(file => path.basename(file) === 'CHANGELOG.md')));
  checkManual();
}

process.chdir(path.join(path.dirname(require.resolve('./links_test')), '../..'));
checkManual();
checkMentions();
checkSourcePaths();
checkQuotes();
checkInstalledManual();
