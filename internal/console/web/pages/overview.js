// Says at a glance whether everything is flowing and, if not, why and what to do.

/** @import {Forward, Status} from "../types.js" */
import { diagnose, isFed, verdict } from "../diagnose.js";
import { h } from "../dom.js";
import { bytes, count, counted, sum, unknown } from "../format.js";
import { forwardName } from "../history.js";
import { live } from "../live.js";
import { charts, sparkline } from "../parts/charts.js";
import { findingList } from "../parts/findings.js";
import { icon } from "../parts/icons.js";
import { tableGrid } from "../parts/tablegrid.js";
import { badge, card, grid } from "../parts/widgets.js";
import { link } from "../routes.js";
import { noTables } from "./tables.js";

const maxTables = 12;

/** @param {Forward[]} forwards */
const forwardGrid = (forwards) =>
  grid(
    "Forwarding",
    [
      ["Pipeline", (f) => h("a.name", { href: link("sinks") }, f.pipeline)],
      ["State", (f) => badge(f.state)],
      ["Records/s", (f) => sparkline(forwardName(f.pipeline)), "num wide"],
      ["Sink", (f) => f.active_sink || unknown, "num wide"],
      ["Lag", (f) => count(f.lag), "num"],
      ["Sent", (f) => count(f.sent), "num wide"],
      ["Spool", (f) => (f.spool ? bytes(f.spool.size_bytes) : unknown), "num"],
    ],
    forwards,
  );

/** @param {Status} status */
function summary(status) {
  const fed = status.tables.filter(isFed);
  const rows = sum(fed, (t) => t.rows);
  return [
    fed.length > 0 && `${fed.filter((t) => t.state === "running").length} of ${counted(fed.length, "table")} running`,
    fed.length > 0 && counted(rows, "row"),
    status.forwards.length > 0 && `${counted(status.forwards.length, "pipeline")} forwarding`,
    status.cluster && counted(status.cluster.members.length, "node"),
  ]
    .filter(Boolean)
    .join(" · ");
}

/** @param {Status} status */
export function overviewPage(status) {
  const findings = diagnose(status);
  const { tone, title } = live.trouble ? { tone: "idle", title: "Not connected" } : verdict(status, findings);
  const fed = status.tables.filter(isFed);
  const all = fed.length > 0 ? fed : status.tables;
  const shown = all.length > maxTables ? all.toSorted((a, b) => Number(a.state === "running") - Number(b.state === "running")) : all;
  const flows = fed.length > 0 ? fed.map((t) => t.table) : status.forwards.map((f) => forwardName(f.pipeline));
  return [
    h(
      "div.verdict",
      { class: tone },
      h("span.mark", {}, icon(tone)),
      h("div", {}, h("h1", { tabindex: -1, "aria-live": "polite" }, title), h("p", {}, summary(status))),
    ),
    findingList(findings),
    flows.length > 0 && charts(flows, fed.length > 0 ? undefined : ["rate", "spool", "lag"]),
    all.length > 0
      ? card("Tables", h("a", { href: link("tables") }, `All ${status.tables.length}`), tableGrid("Tables", shown.slice(0, maxTables)))
      : status.forwards.length === 0 && noTables(status),
    status.forwards.length > 0 && card("Forwarding", undefined, forwardGrid(status.forwards)),
  ];
}
