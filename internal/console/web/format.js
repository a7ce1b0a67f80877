// Writes numbers, sizes and times for people.

import { nodeNow } from "./clock.js";

const grouped = new Intl.NumberFormat("en-US");
const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

export const unknown = "–";

/** @param {number} n Negative if it is unknown. */
export const count = (n) => (n < 0 ? unknown : grouped.format(n));

/** @param {number} n */
export const brief = (n) => compact.format(n);

/** @param {number | undefined} n */
export const rate = (n) => (n === undefined ? unknown : brief(n < 10 ? Math.round(n * 10) / 10 : Math.round(n)));

/**
 * @param {number} n
 * @param {string} noun
 */
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} n */
export function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), units.length - 1);
  const scaled = n / 1024 ** power;
  return `${scaled.toFixed(power > 0 && scaled < 10 ? 1 : 0)} ${units[power]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds <= 0) return "0 s";
  if (seconds < 1) return `${Math.ceil(seconds * 1000)} ms`;
  if (seconds < 120) return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172_800) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86_400)} days`;
}

/** @param {string} time */
export const since = (time) => duration(Math.max(1, Math.round((nodeNow() - Date.parse(time)) / 1000)));

/** @param {string | undefined} time */
export const ago = (time) => (time ? `${since(time)} ago` : unknown);

/** @param {string} time */
export const utc = (time) => `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  const share = whole > 0 ? (100 * part) / whole : 0;
  if (share > 0 && share < 0.1) return "<0.1%";
  return share > 99.9 && part < whole ? ">99.9%" : `${Number(share.toFixed(1))}%`;
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => number} of
 */
export const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
