// The SQL editor and its result. Both outlast a change of page, and the text a reload.

/** @import {View} from "../dom.js" */
/** @import {Result} from "../query.js" */
/** @import {Status, Table} from "../types.js" */
import { messageOf } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, counted, duration } from "../format.js";
import { live } from "../live.js";
import { editor } from "../parts/editor.js";
import { chartable, resultChart } from "../parts/resultchart.js";
import { button, card, empty, failure, grid, heading, loading, outcome, quiet } from "../parts/widgets.js";
import { downloadCSV, maxRows, quoteName, runQuery } from "../query.js";
import { Task } from "../remote.js";
import { link } from "../routes.js";
import { redraw } from "../screen.js";

const storageKey = "tarn.sql";
const maxCellLength = 1000;
const shopQuery = "SELECT status, count(*) AS orders, sum(total) AS value\nFROM orders\nGROUP BY status\nORDER BY orders DESC";

const saving = new Task();
let draft = sessionStorage.getItem(storageKey);
/** @type {AbortController | undefined} */
let running;
/** @type {{sql: string, result: Result, table: View} | {error: string} | undefined} */
let last;
let charted = false;
let column = 0;

/** @param {string} sql */
function edit(sql) {
  draft = sql;
  redraw();
  sessionStorage.setItem(storageKey, sql);
}

/** @param {string} sql */
async function run(sql) {
  if (!sql.trim()) return;
  running?.abort();
  const own = new AbortController();
  running = own;
  saving.message = "";
  redraw();
  const answer = await runQuery(sql, own.signal).then(
    // The table is described once, so that each second's drawing passes over it.
    (result) => ({ sql, result, table: resultGrid(result) }),
    (error) => ({ error: own.signal.aborted ? "The query was cancelled." : messageOf(error) }),
  );
  if (running !== own) return;
  [running, last] = [undefined, answer];
  redraw();
}

/** @param {string} sql */
export function openQuery(sql) {
  charted = false;
  edit(sql);
  location.hash = link("sql");
  void run(sql);
}

/** @param {Result} result */
function resultGrid({ columns, rows }) {
  return grid(
    "Result",
    columns.map(({ name, type }, i) => [
      [h("span", {}, name), h("small", {}, type.toLowerCase())],
      (/** @type {Result["rows"][number]} */ row) => {
        const { text = "", kind } = row[i] ?? {};
        if (kind === "null") return h("em.quiet", {}, text);
        return text.length > maxCellLength ? [text.slice(0, maxCellLength), quiet(" … the CSV has all of it")] : text;
      },
      rows.some((row) => row[i]?.kind === "number") ? "num" : "value",
    ]),
    rows,
  );
}

/**
 * @param {string} label
 * @param {boolean} chart
 */
function viewButton(label, chart) {
  const onclick = () => {
    charted = chart;
    redraw();
  };
  return h("button", { type: "button", "aria-pressed": String(charted === chart), onclick }, label);
}

/**
 * @param {Result} result
 * @param {number[]} choices
 */
function columnChooser(result, choices) {
  const onchange = (/** @type {Event & {target: HTMLSelectElement}} */ event) => {
    column = Number(event.target.value);
    redraw();
  };
  const options = choices.map((i) => h("option", { value: String(i) }, result.columns[i]?.name));
  return h("select", { "aria-label": "Column to chart", value: String(column), onchange }, options);
}

function answer() {
  if (!last) return running ? loading("Running") : empty("No result yet", "A query sees each row milliseconds after it arrives.");
  if ("error" in last) return failure(last.error);
  const { sql, result, table } = last;
  const choices = chartable(result);
  if (!choices.includes(column)) column = choices[0] ?? 0;
  const chart = charted && choices.length > 0;
  const save = () => saving.run(async () => `Saved ${bytes(await downloadCSV(sql))}.`);
  const extent = result.cut ? `The first ${count(maxRows)} rows` : counted(result.rows.length, "row");
  return h(
    "div.result",
    { "aria-busy": running && "true" },
    card(
      h("span", { role: "status" }, extent, quiet(` in ${duration(result.seconds)}`)),
      [
        outcome(saving),
        chart && choices.length > 1 && columnChooser(result, choices),
        choices.length > 0 &&
          h("div.switch", { role: "group", "aria-label": "View" }, viewButton("Table", false), viewButton("Chart", true)),
        button("Download CSV", save, { busy: saving.busy }),
      ],
      result.committedOnly.length > 0 && h("p.note", {}, `As last committed, since no node feeds it: ${result.committedOnly.join(", ")}`),
      chart ? resultChart(result, column) : table,
    ),
  );
}

/** @param {Table} t */
function reference(t) {
  const columns = (t.columns ?? []).map((c) => h("li", {}, h("span", {}, c.name), h("small", { title: c.type }, c.type)));
  return h("details", { key: t.table }, h("summary", {}, t.table), h("ul", {}, columns));
}

/** @param {Status} status */
export function sqlPage(status) {
  const tables = status.tables.filter((t) => t.state !== "ignored");
  draft ??= live.caller?.demo ? shopQuery : tables[0] ? `SELECT *\nFROM ${quoteName(tables[0].table)}\nLIMIT 100` : "";
  const sql = draft;
  const submit = () => run(sql);
  return [
    heading("SQL", "One read-only statement, in DuckDB's dialect."),
    h(
      "div.workbench",
      {},
      h(
        "div.group",
        {},
        h(
          "section.card",
          {},
          editor(sql, edit, submit),
          h(
            "footer",
            {},
            button(running ? "Running…" : "Run", submit, { primary: true, busy: Boolean(running) }),
            running ? button("Cancel", () => running?.abort()) : quiet([h("kbd", {}, "Ctrl"), " ", h("kbd", {}, "Enter")]),
          ),
        ),
        answer(),
      ),
      h("aside.reference", {}, card("Tables", undefined, tables.length > 0 ? tables.map(reference) : h("p.note", {}, "There are none."))),
    ),
  ];
}
