// Line icons, each a path on a grid of 16.

import { h } from "../dom.js";

/** @type {Record<string, string>} */
const paths = {
  overview: "M1.5 8.5h3l2-5.5 3 10 2-4.5h3",
  tables: "M2 3h12v10H2zM2 6.5h12M6 6.5V13",
  ledger: "M1.5 8H5c4 0 3-4.5 7-4.5h2.5M5 8h9.5M5 8c4 0 3 4.5 7 4.5h2.5",
  sql: "M2.5 4l4 4-4 4M8.5 12.5h5",
  letters: "M2 3.5h12v9H2zM2 4.5l6 4.5 6-4.5",
  sinks: "M6 3H2.5v10H6M6 8h8M11 5l3 3-3 3",
  cluster: "M6 2h4v3.5H6zM1.5 10.5h4V14h-4zM10.5 10.5h4V14h-4zM8 5.5V8M3.5 10.5V8h9v2.5",
  ok: "M3.5 8.5l3 3 6-7",
  warn: "M6 4v8M10 4v8",
  bad: "M8 3.5V9M8 12.2v.3",
  info: "M8 7v5.5M8 3.7V4",
  idle: "M4 8h8",
};

/** @param {string} name */
export const icon = (name) => h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, h("path", { d: paths[name] }));
