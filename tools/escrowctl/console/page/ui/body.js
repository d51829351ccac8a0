// A message's body, whatever bytes it holds.

import { size } from '../format.js';
import { openDialog } from './dialog.js';
import { h } from './dom.js';

const SHOWN_TEXT = 4096;
const SHOWN_BINARY = 256;
const SHOWN_EXCERPT = 120;
const BYTES_PER_LINE = 16;
// The browser lays out only the blocks of a long body that are in sight.
const BLOCK = 16_384;

const HEX = Array.from({ length: 256 }, (_, byte) => `${byte.toString(16).padStart(2, '0')} `);

/** @param {string} binary As `atob` gives it. */
function bytesOf(binary) {
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; ++at) bytes[at] = binary.charCodeAt(at);
  return bytes;
}

/** @param {string} binary */
function hexDump(binary) {
  const printable = new TextDecoder().decode(bytesOf(binary).map(byte => byte < 0x20 || byte > 0x7e ? 0x2e : byte));
  const lines = [];
  for (let start = 0; start < binary.length; start += BYTES_PER_LINE) {
    const end = Math.min(start + BYTES_PER_LINE, binary.length);
    let hex = '';
    for (let at = start; at < end; ++at) hex += HEX[binary.charCodeAt(at)];
    lines.push(`${start.toString(16).padStart(4, '0')}  ${hex.padEnd(3 * BYTES_PER_LINE)} ${printable.slice(start, end)}`);
  }
  return lines.join('\n');
}

/**
 * Gives nothing unless the first `most` bytes are UTF-8.
 * @param {string} binary
 * @param {number} most
 */
function asText(binary, most) {
  const stream = binary.length > most;
  try {
    const text = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(bytesOf(binary.slice(0, most)), { stream });
    // What the cut has parted from the next character would get a mark.
    return stream ? text.replace(/[\r\u200d]$/, '') : text;
  } catch {
    return undefined;
  }
}

/**
 * Cuts after a line if it can, and never within a character.
 * @param {string} text
 */
function blocksOf(text) {
  const blocks = [];
  for (let start = 0; start < text.length;) {
    const most = text.slice(start, start + BLOCK);
    const block = start + BLOCK >= text.length ? most
      : most.slice(0, most.lastIndexOf('\n') + 1) || most.replace(/[\r\ud800-\udbff]$/, '');
    blocks.push(block);
    start += block.length;
  }
  return blocks;
}

/**
 * @param {string} id
 * @param {string} binary
 */
function showWhole(id, binary) {
  const text = asText(binary, Infinity);
  const dialog = openDialog('dialog.wide');
  dialog.append(h('section', {},
    h('h2', { id: 'question' }, 'The body of ', h('code', {}, id)),
    h(text === undefined ? 'pre.whole.hex' : 'pre.whole', { tabindex: '0' },
      blocksOf(text ?? hexDump(binary)).map(block => h('samp', {}, block))),
    h('div.buttons', {},
      h('button', { onclick: () => download(id, binary) }, 'Download'),
      h('button.primary', { onclick: () => dialog.close() }, 'Close'))));
  dialog.showModal();
}

/**
 * @param {string} id
 * @param {string} binary
 */
function download(id, binary) {
  const href = URL.createObjectURL(new Blob([bytesOf(binary)], { type: 'application/octet-stream' }));
  h('a', { href, download: `${id}.bin` }).click();
  URL.revokeObjectURL(href);
}

/**
 * @param {string} id Of the message.
 * @param {string} base64
 */
export function body(id, base64) {
  const binary = atob(base64);
  if (!binary) return h('p.muted', {}, 'The body is empty.');
  const text = asText(binary, SHOWN_TEXT);
  const shown = text === undefined ? SHOWN_BINARY : SHOWN_TEXT;
  return h('div', {},
    h(text === undefined ? 'pre.hex' : 'pre', {}, text ?? hexDump(binary.slice(0, shown))),
    h('p.muted', {}, `${text === undefined ? 'Binary' : 'Text'}, ${size(binary.length)}`,
      binary.length > shown && [`, of which the first ${size(shown)} are shown · `,
        h('button.link', { onclick: () => showWhole(id, binary) }, 'Show the whole body')],
      ' · ', h('button.link', { onclick: () => download(id, binary) }, 'Download')));
}

/**
 * The start of a body on one line, to know a message by.
 * @param {string} base64
 */
export function excerpt(base64) {
  const binary = atob(base64);
  const text = asText(binary, SHOWN_EXCERPT);
  return text === undefined ? 'binary' : `${text.replace(/(?:\r?\n|[\t ])+/g, ' ')}${binary.length > SHOWN_EXCERPT ? '…' : ''}`;
}
