// Finds the characters that would hide in a text, or reorder it.

// Control codes, and characters that reorder text or take no room.
const UNSEEN = String.raw`[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]`;

/** @param {string[]} scripts */
const letterOf = (...scripts) => `[${scripts.map(script => String.raw`\p{sc=${script}}`).join('')}]\\p{M}{0,3}`;

const PICTURE = String.raw`\p{Extended_Pictographic}`;
const RIGHT_TO_LEFT = letterOf('Arabic', 'Hebrew', 'Syriac', 'Thaana', 'Nko');
const JOINING = letterOf('Arabic', 'Syriac', 'Nko', 'Mongolian', 'Devanagari', 'Bengali', 'Gurmukhi', 'Gujarati',
  'Oriya', 'Tamil', 'Telugu', 'Kannada', 'Malayalam', 'Sinhala', 'Myanmar', 'Khmer');

/** @param {string} name */
const flag = name => String.fromCodePoint(0x1f3f4, ...[...name].map(letter => 0xe0000 + letter.charCodeAt(0)), 0xe007f);

// Where one of them is part of ordinary writing. Each stands once, next to what it shapes.
const SPELLING = [
  String.raw`\u200d(?<=${PICTURE}[\ufe0f\p{Emoji_Modifier}]?.)(?=${PICTURE})`,
  String.raw`[\ufe0e\ufe0f](?<=${PICTURE}.)`,
  String.raw`\ufe0f(?<=[\d#*].)(?=\u20e3)`,
  ...['gbeng', 'gbsct', 'gbwls'].map(flag),
  String.raw`[\u200c\u200d](?<=${JOINING}.)`,
  String.raw`[\u200e\u200f\u061c](?:(?<=${RIGHT_TO_LEFT}.)|(?=${RIGHT_TO_LEFT}))`,
  String.raw`[\u{e0100}-\u{e01ef}](?<=\p{sc=Han}.)`,
  // Arabic signs that span the digits after them.
  String.raw`[\u0600-\u0605\u06dd]`,
].join('|');

const IN_A_LINE = new RegExp(`${SPELLING}|(${UNSEEN})`, 'gu');
const IN_LINES = new RegExp(String.raw`\r?\n|\t|${SPELLING}|(${UNSEEN})`, 'gu');

// An element for each of a million marks would stop the browser.
const MOST_MARKS = 500;

/** @param {string} character */
const nameOf = character => `U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')}`;

/** @param {string} character */
function mark(character) {
  const element = document.createElement('span');
  element.className = 'unseen';
  element.textContent = nameOf(character);
  return element;
}

/**
 * The text, with a mark in the place of each.
 * @param {string} text
 * @param {boolean} keepsLines
 * @returns {(string | Node)[]}
 */
export function visible(text, keepsLines) {
  if (text && !(keepsLines ? /[^\n -~]/ : /[^ -~]/).test(text)) return [text];
  const pattern = keepsLines ? IN_LINES : IN_A_LINE;
  const pieces = [];
  let end = 0;
  for (const { 1: unseen, index } of text.matchAll(pattern)) {
    if (!unseen) continue;
    if (pieces.length > 2 * MOST_MARKS) return [text.replace(pattern, (kept, each) => each ? `‹${nameOf(each)}›` : kept)];
    pieces.push(text.slice(end, index), mark(unseen));
    end = index + unseen.length;
  }
  return [...pieces, text.slice(end)].filter(piece => piece !== '');
}
