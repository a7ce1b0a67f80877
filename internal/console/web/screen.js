// Draws the whole screen again after any change. State lives in the modules that own it.

/** @import {View} from "./dom.js" */
import { render } from "./dom.js";

let draw = () => {};
let due = false;

/**
 * @param {Element} root
 * @param {() => View} view
 */
export function mount(root, view) {
  draw = () => render(root, view());
  draw();
}

/** Draws once the present task has made all its changes. */
export function redraw() {
  if (due) return;
  due = true;
  queueMicrotask(() => {
    due = false;
    draw();
  });
}

/**
 * Moves the keyboard's focus to an element, once the changes so far are drawn.
 * @param {string} selector
 */
export function focus(selector) {
  redraw();
  queueMicrotask(() => /** @type {HTMLElement | null} */ (document.querySelector(selector))?.focus({ preventScroll: true }));
}
