// A SQL editor: a plain text area, over a coloured copy of its text.

import { h } from "../dom.js";

const keywords =
  "all analyze and as asc between by case cast cross desc describe distinct else end except exists explain false filter from full group " +
  "having ilike in inner intersect interval is join left like limit not null offset on or order over partition qualify right select set " +
  "show summarize then true union using values when where with";

const token = new RegExp(`(--.*|'[^']*'?|"[^"]*"?|\\b\\d[\\d.]*\\b|\\b(?:${keywords.replaceAll(" ", "|")})\\b)`, "i");

/** @param {string} text A token. */
function kindOf(text) {
  if (text.startsWith("--")) return "comment";
  if (text.startsWith('"')) return "quoted";
  return /^['\d]/.test(text) ? "literal" : "keyword";
}

/**
 * Tab is left to move the focus.
 * @param {string} sql
 * @param {(sql: string) => void} change
 * @param {() => void} run
 */
export function editor(sql, change, run) {
  const coloured = sql.split(token).map((text, i) => (i % 2 === 0 ? text : h("span", { class: kindOf(text) }, text)));
  return h(
    "div.editor",
    {},
    h("pre", { "aria-hidden": "true" }, coloured, "\n"),
    h("textarea", {
      "aria-label": "SQL",
      placeholder: "SELECT …",
      spellcheck: "false",
      autocapitalize: "off",
      autocomplete: "off",
      value: sql,
      oninput: (/** @type {Event & {target: HTMLTextAreaElement}} */ event) => change(event.target.value),
      onkeydown: (/** @type {KeyboardEvent} */ event) => {
        if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
        event.preventDefault();
        run();
      },
    }),
  );
}
