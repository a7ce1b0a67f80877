// Each pipeline, with its charts and its tables.

/** @import {Pipeline, Status, Table} from "../types.js" */
import { isFed } from "../diagnose.js";
import { h } from "../dom.js";
import { bytes, counted, sum } from "../format.js";
import { isAdmin } from "../live.js";
import { charts } from "../parts/charts.js";
import { tableGrid } from "../parts/tablegrid.js";
import { card, code, empty, heading, quiet } from "../parts/widgets.js";
import { redraw } from "../screen.js";

let wanted = "";

/** @param {Status} status */
export function noTables(status) {
  if (!isAdmin()) return empty("No tables for you", "None of this node's tables is granted to you. Ask an admin.");
  if (status.pipelines.length > 0) return empty("No tables yet", "A table appears as soon as its pipeline finds a topic.");
  return empty("No pipelines", "Add one to tarn.yaml, or start the node with ", code("tarn run --brokers HOST:PORT --topic NAME"), ".");
}

/** @param {Event & {target: HTMLInputElement}} event */
function filter(event) {
  wanted = event.target.value;
  redraw();
}

/** @param {Pipeline} p */
const idleCause = (p) => `It has no tables yet. ${p.error ?? p.waits[0]?.cause ?? ""}`;

/** @param {Table[]} tables */
function extent(tables) {
  const size = sum(tables, (t) => t.size_bytes);
  return `${counted(tables.length, "table")} · ${bytes(size)}`;
}

/** @param {Status} status */
export function tablesPage(status) {
  if (status.tables.length + status.pipelines.length === 0) return [heading("Tables"), noTables(status)];
  const matching = status.tables.filter((t) => `${t.table} ${t.pipeline} ${t.topic}`.toLowerCase().includes(wanted.trim().toLowerCase()));
  const fed = matching.filter(isFed);
  const others = matching.filter((t) => !isFed(t));
  const pipelines = [...new Set(fed.map((t) => t.pipeline))].sort().map((name) => {
    const tables = fed.filter((t) => t.pipeline === name);
    return card(
      [quiet("Pipeline "), name],
      quiet(extent(tables)),
      charts(tables.map((t) => t.table)),
      tableGrid(`Tables of ${name}`, tables),
    );
  });
  return [
    heading(
      "Tables",
      extent(status.tables),
      h("input", { type: "search", placeholder: "Filter", "aria-label": "Filter the tables", value: wanted, oninput: filter }),
    ),
    wanted && matching.length === 0 && empty("No table matches", "The filter looks at the names of tables, pipelines and topics."),
    pipelines,
    !wanted &&
      status.pipelines
        .filter((p) => p.topics === 0)
        .map((p) => card([quiet("Pipeline "), p.name], undefined, h("p.note", {}, idleCause(p)))),
    others.length > 0 && card("Not fed from a source here", quiet(extent(others)), tableGrid("Other tables", others)),
  ];
}
