// Turns successive statuses into series. They cover the time since the page was opened, up to five minutes.

/** @import {Outcomes, Status} from "./types.js" */
import { sum } from "./format.js";

/** @typedef {"rate" | "lag" | "delay" | "spool"} Measure */
/** @typedef {{total: number, rate?: number, lag?: number, delay?: number, spool?: number}} Reading */
/** @typedef {{time: number, value: number | undefined}} Point */

export const keptMs = 300_000;

/** A rate is over this many samples, which evens out batches. */
const rateSamples = 3;

/** @type {{time: number, readings: Map<string, Reading>}[]} */
const samples = [];

/** @param {string} pipeline */
export const forwardName = (pipeline) => `${pipeline}.forward`;

/** @param {Outcomes} outcomes */
export const offsetsOf = (outcomes) => sum(Object.values(outcomes), Number);

/** @param {Status} status */
export function record(status) {
  const time = Date.now();
  /** @type {Map<string, Reading>} */
  const readings = new Map();
  /** @param {number} lag */
  const known = (lag) => (lag < 0 ? undefined : lag);
  for (const t of status.tables) {
    // A topic that was refused a table's name is listed after the one that has it.
    if (t.state !== "loading" && !readings.has(t.table))
      readings.set(t.table, { total: offsetsOf(t.outcomes), lag: known(t.lag), delay: t.delay_seconds });
  }
  for (const f of status.forwards) readings.set(forwardName(f.pipeline), { total: f.sent, lag: known(f.lag), spool: f.spool?.size_bytes });
  const recent = samples.slice(-rateSamples);
  for (const [name, reading] of readings) {
    const then = recent.find((sample) => sample.readings.has(name) && sample.time < time);
    const before = then?.readings.get(name);
    // A total falls when uncommitted work is dropped, to be read again.
    if (then && before) reading.rate = (Math.max(0, reading.total - before.total) * 1000) / (time - then.time);
  }
  samples.push({ time, readings });
  while (samples[0] && samples[0].time < time - keptMs) samples.shift();
}

/** Breaks the lines, since nothing is known of this moment. */
export function recordSilence() {
  if (samples.at(-1)?.readings.size) samples.push({ time: Date.now(), readings: new Map() });
}

/**
 * Delay is the worst among the names, and the other measures are their sum.
 * @param {string[]} names Tables, or forwardNames.
 * @param {Measure} measure
 * @param {number} [spanMs]
 * @returns {Point[]}
 */
export function series(names, measure, spanMs = keptMs) {
  const from = (samples.at(-1)?.time ?? 0) - spanMs;
  return samples
    .filter(({ time }) => time >= from)
    .map(({ time, readings }) => {
      const values = names.flatMap((name) => readings.get(name)?.[measure] ?? []);
      if (values.length === 0) return { time, value: undefined };
      return { time, value: measure === "delay" ? Math.max(...values) : sum(values, Number) };
    });
}
