// Tables side by side, with their live figures.

/** @import {Table} from "../types.js" */
import { isFed } from "../diagnose.js";
import { h } from "../dom.js";
import { ago, bytes, count, duration, unknown } from "../format.js";
import { link } from "../routes.js";
import { sparkline } from "./charts.js";
import { badge, grid } from "./widgets.js";

/**
 * @param {string} label
 * @param {Table[]} tables
 */
export const tableGrid = (label, tables) =>
  grid(
    label,
    [
      ["Table", (t) => h("a.name", { href: link("tables", t.table) }, t.table)],
      ["State", (t) => badge(t.state)],
      ["Records/s", (t) => (isFed(t) ? sparkline(t.table) : unknown), "num wide"],
      ["Delay", (t) => (isFed(t) ? duration(t.delay_seconds) : unknown), "num wide"],
      ["Lag", (t) => count(t.lag), "num"],
      ["Rows", (t) => count(t.rows), "num"],
      ["Size", (t) => bytes(t.size_bytes), "num wide"],
      ["Committed", (t) => ago(t.last_commit), "num wide"],
    ],
    tables,
  );
