// Live charts of the last minutes. Pointing at one shows that moment in all of them.

/** @import {Measure, Point} from "../history.js" */
import { h } from "../dom.js";
import { brief, bytes, duration, rate, unknown } from "../format.js";
import { keptMs, series } from "../history.js";
import { redraw } from "../screen.js";

const shortestMs = 60_000;

/** Where the pointer is, from 0 at the left to 1 at the right. @type {number | undefined} */
let pointed;

/** @type {Record<Measure, {title: string, unit: string, write: (n: number) => string, least: number}>} */
const measures = {
  rate: { title: "Throughput", unit: "records/s", write: rate, least: 10 },
  delay: { title: "Delay", unit: "behind the source", write: duration, least: 1 },
  lag: { title: "Lag", unit: "records to read", write: brief, least: 10 },
  spool: { title: "Spool", unit: "on disk", write: bytes, least: 1024 },
};

/**
 * Returns the round number at or above a value.
 * @param {number} value
 */
export function ceiling(value) {
  if (value <= 0) return 0;
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/**
 * Draws lines in a box of 100 by 100, stretched to fit. A gap ends a line.
 * @param {([x: number, y: number] | undefined)[]} points
 */
export function plot(points) {
  /** @type {[number, number][][]} */
  const runs = [[]];
  for (const point of points) {
    if (point) runs.at(-1)?.push(point);
    else runs.push([]);
  }
  const drawn = runs.filter((run) => run.length > 1);
  const along = (/** @type {[number, number][]} */ run) => run.map(([x, y]) => `${x.toFixed(2)} ${(100 - y).toFixed(2)}`).join("L");
  return h(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
    h("path.area", { d: drawn.map((run) => `M${run[0]?.[0]} 100L${along(run)}V100Z`).join("") }),
    h("path.line", { d: drawn.map((run) => `M${along(run)}`).join("") }),
  );
}

/**
 * @param {Point[]} points
 * @param {Measure} measure
 */
function scale(points, measure) {
  const end = points.at(-1)?.time ?? 0;
  const spanMs = Math.min(keptMs, Math.max(shortestMs, end - (points[0]?.time ?? 0)));
  const highest = Math.max(measures[measure].least, ...points.map((p) => p.value ?? 0));
  const top = measure === "spool" ? 2 ** Math.ceil(Math.log2(highest)) : ceiling(highest);
  const x = (/** @type {Point} */ p) => 100 - (100 * (end - p.time)) / spanMs;
  const drawing = plot(points.map((p) => (p.value === undefined ? undefined : [x(p), (100 * p.value) / top])));
  return { end, spanMs, top, x, drawing };
}

/** @param {PointerEvent & {currentTarget: Element}} event */
function point(event) {
  const box = event.currentTarget.getBoundingClientRect();
  pointed = event.type === "pointerleave" ? undefined : (event.clientX - box.left) / box.width;
  redraw();
}

/**
 * @param {string[]} names
 * @param {Measure} measure
 */
function chart(names, measure) {
  const { title, unit, write } = measures[measure];
  const points = series(names, measure);
  const { end, spanMs, top, x, drawing } = scale(points, measure);
  const at = pointed;
  const past = at === undefined ? undefined : points.find((p) => x(p) >= 100 * at);
  const value = (past ?? points.at(-1))?.value;
  return h(
    "figure.chart",
    { class: measure },
    h(
      "figcaption",
      {},
      h("span.title", {}, title, past && past.time < end && `, ${duration(Math.round((end - past.time) / 1000))} ago`),
      h("span.reading", {}, h("strong", {}, value === undefined ? unknown : write(value)), ` ${unit}`),
    ),
    h(
      "div.plot",
      { onpointermove: point, onpointerleave: point, "aria-hidden": "true" },
      h("span.top", {}, write(top)),
      drawing,
      past && h("span.cursor", { style: { left: `${x(past)}%` } }),
    ),
    h("div.axis", { "aria-hidden": "true" }, h("span", {}, `${duration(Math.round(spanMs / 1000))} ago`), h("span", {}, "now")),
  );
}

/**
 * @param {string[]} names Tables, or forwardNames.
 * @param {Measure[]} [shown]
 */
export const charts = (names, shown = ["rate", "delay", "lag"]) =>
  h(
    "div.charts",
    {},
    shown.map((measure) => chart(names, measure)),
  );

/**
 * The present throughput, after its last minute as a small line.
 * @param {string} name
 */
export function sparkline(name) {
  const points = series([name], "rate", shortestMs);
  return h("span.spark", {}, scale(points, "rate").drawing, h("span", {}, rate(points.at(-1)?.value)));
}
