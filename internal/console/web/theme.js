// Light or dark: the system's, unless the user has chosen.

import { h } from "./dom.js";
import { redraw } from "./screen.js";

const storageKey = "tarn.theme";
const root = document.documentElement;
root.dataset.theme = localStorage.getItem(storageKey) ?? "system";

/** @param {Event & {target: HTMLSelectElement}} event */
function choose(event) {
  root.dataset.theme = event.target.value;
  localStorage.setItem(storageKey, event.target.value);
  redraw();
}

export const themeChooser = () =>
  h(
    "select",
    { "aria-label": "Theme", value: root.dataset.theme, onchange: choose },
    h("option", { value: "system" }, "Auto theme"),
    h("option", { value: "light" }, "Light"),
    h("option", { value: "dark" }, "Dark"),
  );
