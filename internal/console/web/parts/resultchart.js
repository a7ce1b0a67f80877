// Charts a query's result: one column of numbers against the first column, as a line over time, and else as bars.

/** @import {Result} from "../query.js" */
import { h } from "../dom.js";
import { brief } from "../format.js";
import { ceiling, plot } from "./charts.js";

const maxBars = 40;

/** @typedef {{label: string, text: string, value: number}} Datum */

/**
 * Returns the places of the columns that can be charted.
 * @param {Result} result
 */
export function chartable({ columns, rows }) {
  return [...columns.keys()].filter((i) => (i > 0 || columns.length === 1) && rows.some((row) => row[i]?.kind === "number"));
}

/**
 * @param {Result} result
 * @param {number} column
 */
export function resultChart({ columns, rows }, column) {
  const data = rows.map((row) => ({ label: row[0]?.text ?? "", text: row[column]?.text ?? "", value: Number(row[column]?.text) }));
  const overTime = /^(DATE|TIMESTAMP)/.test(columns[0]?.type ?? "") && line(data);
  return h("figure.result-chart", { "aria-label": `${columns[column]?.name} by ${columns[0]?.name}` }, overTime || bars(data));
}

/** @param {Datum[]} data */
function range(data) {
  const values = data.map((d) => d.value).filter(Number.isFinite);
  return { low: Math.min(0, ...values), high: Math.max(0, ...values) };
}

/** @param {Datum[]} data */
function bars(data) {
  const shown = data.slice(0, maxBars);
  const { low, high } = range(shown);
  const share = (/** @type {number} */ n) => `${Number.isFinite(n) ? (100 * n) / (high - low || 1) : 0}%`;
  const items = shown.map(({ label, text, value }) => [
    h("span.label", { title: label }, label),
    h("span.track", {}, h("span", { style: { "margin-left": share(Math.min(0, value) - low), width: share(Math.abs(value)) } })),
    h("span.num", {}, text),
  ]);
  return [h("div.bars", {}, items), data.length > maxBars && h("p.quiet", {}, `The first ${maxBars} rows.`)];
}

/** @param {Datum[]} data */
function line(data) {
  // A timestamp without a zone is read as UTC, so that the browser's daylight saving does not bend the axis.
  const timed = data
    .map((d) => ({ ...d, time: Date.parse(/T[\d:.]+$/.test(d.label) ? `${d.label}Z` : d.label) }))
    .filter((d) => Number.isFinite(d.time + d.value))
    .sort((a, b) => a.time - b.time);
  const [first, last] = [timed[0], timed.at(-1)];
  if (!first || !last || first.time === last.time) return undefined;
  const { low, high } = range(timed);
  const [bottom, top] = [-ceiling(-low) || 0, ceiling(high)];
  const points = timed.map(
    /** @returns {[number, number]} */
    (d) => [(100 * (d.time - first.time)) / (last.time - first.time), (100 * (d.value - bottom)) / (top - bottom || 1)],
  );
  return [
    h("div.plot.tall", {}, h("span.top", {}, brief(top)), plot(points), h("span.bottom", {}, brief(bottom))),
    h("div.axis", {}, h("span", {}, first.label), h("span", {}, last.label)),
  ];
}
