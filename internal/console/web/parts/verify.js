// Runs tarn verify, and shows its verdict. There is one for the whole console, which outlasts a change of page.

/** @import {Report, VerifyLine} from "../types.js" */
import { call, lines } from "../api.js";
import { h } from "../dom.js";
import { count, counted, percent, sum } from "../format.js";
import { Task } from "../remote.js";
import { redraw } from "../screen.js";
import { badge, failure, grid } from "./widgets.js";

export const verifying = new Task();

/** @type {VerifyLine} */
let latest = {};

export const isVerified = () => latest.result?.ok === true;

/** @param {() => Promise<unknown>} [prepare] */
export const verify = (prepare) =>
  verifying.run(async () => {
    latest = {};
    await prepare?.();
    for await (const line of lines(await call("verify", { body: {} }))) {
      latest = JSON.parse(line);
      redraw();
    }
    if (!latest.result) throw new Error(latest.error ?? "The node stopped answering before its verdict. Verify again.");
    const { ok, tables } = latest.result;
    if (!ok) return `${counted(tables.filter((t) => !t.ok).length, "table")} of ${tables.length} did not pass.`;
    const rows = sum(tables, (t) => t.verified);
    return `No difference: ${counted(rows, "row")} in ${counted(tables.length, "table")} equal their source.`;
  });

/** One line on how it is going, or how it went. */
export function verifyLine() {
  const { progress } = latest;
  if (!verifying.busy) return verifying.message;
  if (progress?.waiting) return `Waiting: ${progress.waiting}`;
  if (!progress?.table) return "Verifying…";
  return `Verifying ${progress.table}: ${progress.stage}${progress.total > 0 ? `, ${percent(progress.done, progress.total)}` : ""}`;
}

/** @param {Report} r */
function troubles(r) {
  const differences = (r.differences ?? []).map((d) => {
    const detail = d.column ? `${d.column} is ${d.found}, and should be ${d.expected}` : d.detail;
    return [d.kind, d.key, detail].filter(Boolean).join(": ");
  });
  return [r.error ?? [], r.problems ?? [], differences].flat().map((text) => failure(`${r.table}: ${text}`));
}

export function verifyReports() {
  const reports = latest.result?.tables;
  return (
    reports &&
    h(
      "div",
      {},
      grid(
        "Verification",
        [
          ["Table", (r) => r.table],
          ["Verdict", (r) => badge(r.error ? "not verified" : r.ok ? "matches" : "differs")],
          ["Rows", (r) => count(r.rows), "num wide"],
          ["Verified", (r) => count(r.verified), "num"],
          ["No longer in the source", (r) => count(r.unverifiable), "num wide"],
          ["Differences", (r) => count(sum(Object.values(r.totals), Number)), "num"],
        ],
        reports,
      ),
      reports.map(troubles),
    )
  );
}
