// The ledger as a picture: a band from each table to each outcome, as wide as its records are many.

/** @import {Outcomes, Table} from "../types.js" */
import { h } from "../dom.js";
import { count, percent, sum } from "../format.js";
import { offsetsOf } from "../history.js";

/** @type {{id: keyof Outcomes, label: string, meaning: string}[]} */
export const outcomes = [
  { id: "applied", label: "Applied", meaning: "It inserted, updated or deleted a row." },
  { id: "stale", label: "Stale", meaning: "Its key already had a newer change." },
  { id: "filtered", label: "Filtered", meaning: "A transform left it out." },
  { id: "control", label: "Control", meaning: "It changes nothing: a transaction marker, or the tombstone after a delete." },
  { id: "dead_lettered", label: "Dead letter", meaning: "It could not be read, and is kept for a replay." },
  { id: "absent", label: "Absent", meaning: "The log has no record there: it was aborted, or compacted away." },
  { id: "skipped", label: "Skipped", meaning: "An operator moved the offsets past it." },
];

// In pixels. A band is never too thin to see, and an end never too low for its label.
const bandsHeight = 220;
const thinnest = 1.5;
const labelHeight = 38;
const gap = 8;
const maxSources = 8;

/** @typedef {{label: string, id: string, total: number, size: number, top: number}} End */

/**
 * Spreads the ends over a height, and sets the top of each.
 * @param {End[]} ends
 * @param {number} height
 */
function spread(ends, height) {
  const spare = (height - roomFor(ends)) / ends.length;
  let y = spare / 2;
  for (const end of ends) {
    const slot = Math.max(end.size, labelHeight) + gap;
    end.top = y + (slot - end.size) / 2;
    y += slot + spare;
  }
}

/** @param {End[]} ends */
const roomFor = (ends) => sum(ends, (end) => Math.max(end.size, labelHeight) + gap);

/**
 * @param {End[]} ends
 * @param {(end: End) => string} figure
 */
const labels = (ends, figure) =>
  h(
    "div.ends",
    {},
    ends.map((end) =>
      h(
        "div.end",
        { class: end.id, style: { top: `${end.top}px`, height: `${end.size}px` } },
        h("div", {}, h("strong", {}, end.label), h("span", {}, figure(end))),
      ),
    ),
  );

/** @param {Table[]} tables Each has read something. */
export function flowPicture(tables) {
  const all = sum(tables, (t) => offsetsOf(t.outcomes));
  let groups = tables.map((t) => ({ label: t.table, tables: [t] }));
  if (groups.length > maxSources) {
    groups.sort((a, b) => sum(b.tables, (t) => offsetsOf(t.outcomes)) - sum(a.tables, (t) => offsetsOf(t.outcomes)));
    const rest = groups.slice(maxSources - 1).flatMap((group) => group.tables);
    groups = [...groups.slice(0, maxSources - 1), { label: `${rest.length} other tables`, tables: rest }];
  }
  const sources = groups.map((group) => ({ ...group, id: "source", total: 0, size: 0, top: 0 }));
  const targets = outcomes.map((outcome) => ({ ...outcome, total: 0, size: 0, top: 0 }));
  const bands = sources.flatMap((source) =>
    targets.flatMap((target) => {
      const records = sum(source.tables, (t) => t.outcomes[target.id]);
      if (records === 0) return [];
      const band = { source, target, from: source.size, to: target.size, size: Math.max(thinnest, (bandsHeight * records) / all) };
      for (const end of [source, target]) Object.assign(end, { total: end.total + records, size: end.size + band.size });
      return [band];
    }),
  );
  const reached = targets.filter((target) => target.total > 0);
  const height = Math.max(roomFor(sources), roomFor(reached));
  spread(sources, height);
  spread(reached, height);
  const paths = bands.map(({ source, target, from, to, size }) => {
    const [a, b] = [source.top + from, target.top + to];
    return h("path", { class: target.id, d: `M0 ${a}C50 ${a} 50 ${b} 100 ${b}v${size}C50 ${b + size} 50 ${a + size} 0 ${a + size}Z` });
  });
  const summary = reached.map((end) => `${end.label}: ${count(end.total)}`).join(", ");
  return h(
    "div.flow",
    { role: "img", "aria-label": `Of ${count(all)} records. ${summary}` },
    labels(sources, (end) => count(end.total)),
    h("svg", { viewBox: `0 0 100 ${height}`, height, preserveAspectRatio: "none" }, paths),
    labels(reached, (end) => `${count(end.total)} · ${percent(end.total, all)}`),
  );
}
