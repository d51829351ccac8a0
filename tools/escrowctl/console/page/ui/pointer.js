// A button that a refresh moves under the pointer takes no click until the pointer has left it.

import { byId } from './dom.js';
import { toast } from './widgets.js';

/** @type {{x: number, y: number} | undefined} */
let pointer;
/** @type {Element | undefined} */
let shifted;

/** By its place alone, since a dialog may cover it. */
const buttonAtPointer = () => [...byId('view').querySelectorAll('button[data-key]')].find(button => {
  const { left, right, top, bottom } = button.getBoundingClientRect();
  return pointer && pointer.x >= left && pointer.x <= right && pointer.y >= top && pointer.y <= bottom;
});

/** @param {Element | undefined} button */
function setShifted(button) {
  shifted?.classList.remove('shifted');
  button?.classList.add('shifted');
  shifted = button;
}

/** @param {() => void} redraw */
export function guardPointer(redraw) {
  const before = buttonAtPointer();
  redraw();
  const after = buttonAtPointer();
  setShifted(after === before && after !== shifted ? undefined : after);
}

/** @param {PointerEvent} event */
function follow({ clientX, clientY }) {
  pointer = { x: clientX, y: clientY };
  if (shifted && buttonAtPointer() !== shifted) setShifted(undefined);
}

/** @param {PointerEvent} event */
function explainIgnoredClick(event) {
  if (shifted && event.pointerType !== 'touch' && !document.querySelector('dialog')) {
    toast('The list has changed under the pointer. Move it off this button and back.');
  }
}

function forget() {
  pointer = undefined;
  setShifted(undefined);
}

addEventListener('pointermove', follow);
addEventListener('pointerdown', follow);
addEventListener('pointerup', explainIgnoredClick);
// The pointer has left the window, or the finger the screen.
document.documentElement.addEventListener('pointerleave', forget);
