// The small pieces that every page is made of.

/** @import {View} from "../dom.js" */
/** @import {Remote, Task} from "../remote.js" */
import { h } from "../dom.js";

/**
 * @param {View} title
 * @param {View} [note]
 * @param {View} [actions]
 */
export const heading = (title, note, actions) =>
  h("div.heading", {}, h("div", {}, h("h1", { tabindex: -1 }, title), note && h("p", {}, note)), h("div.actions", {}, actions));

/**
 * @param {View} title
 * @param {View} aside What stands at the right of the title.
 * @param {...View} body
 */
export const card = (title, aside, ...body) =>
  h("section.card", {}, h("header", {}, h("h2", {}, title), h("div.actions", {}, aside)), body);

/**
 * @param {string} title
 * @param {...View} advice
 */
export const empty = (title, ...advice) => h("div.empty", {}, h("strong", {}, title), h("p", {}, advice));

/** @param {string} what */
export const loading = (what) => h("div.empty.loading", { role: "status" }, h("span.spinner"), `${what}…`);

/** @param {string} message */
export const failure = (message) => h("p.failure", { role: "alert" }, message);

/** @param {string} text */
export const code = (text) => h("code", {}, text);

/** @param {View} text */
export const quiet = (text) => h("span.quiet", {}, text);

/** @type {Record<string, string[]>} */
const tones = {
  ok: ["running", "active", "resolved", "up", "matches"],
  info: ["loading", "starting", "draining"],
  warn: ["waiting", "paused", "spooling", "unheld", "open", "benched", "no Kafka"],
  bad: ["failed", "damaged", "silent", "differs", "not verified", "lost"],
};

/** @param {string} state */
export const toneOf = (state) => Object.keys(tones).find((tone) => tones[tone]?.includes(state)) ?? "idle";

/** @param {string} state */
export const badge = (state) => h("span.badge", { class: toneOf(state) }, state);

/**
 * A busy button is not disabled, which would take the keyboard's focus from it.
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {{primary?: boolean, busy?: boolean}} [options]
 */
export const button = (label, onclick, { primary, busy } = {}) =>
  h("button", { type: "button", class: primary && "primary", "aria-disabled": busy && "true", onclick: busy ? undefined : onclick }, label);

/** @param {Task} task */
export const outcome = (task) => h("p.outcome", { role: "status", class: task.failed && "failure" }, task.busy ? "Working…" : task.message);

/** @param {[label: string, value: View][]} pairs */
export const facts = (pairs) =>
  h(
    "dl.facts",
    {},
    pairs.map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value))),
  );

/**
 * @template T
 * @param {Remote<T>} remote
 * @param {(value: T) => View} view
 */
export const fetched = (remote, view) => [
  remote.error && failure(remote.error),
  remote.value === undefined ? !remote.error && loading("Loading") : view(remote.value),
];

/**
 * A table that scrolls sideways where it must. A column's classes are "num" for numbers, and "wide" for one that a narrow window drops.
 * @template T
 * @param {string} label
 * @param {[title: View, cell: (row: T) => View, classes?: string][]} columns
 * @param {T[]} rows
 */
export function grid(label, columns, rows) {
  const head = columns.map(([title, , classes]) => h("th", { scope: "col", class: classes }, title));
  const body = rows.map((row) =>
    h(
      "tr",
      {},
      columns.map(([, cell, classes]) => h("td", { class: classes }, cell(row))),
    ),
  );
  const table = h("table", { "aria-label": label }, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body));
  return h("div.scroll", { key: label }, table);
}
