// Runs SQL. Results come as a stream, so that the first rows of a large one cost no more than those rows.

import { call, Failure, lines } from "./api.js";

export const maxRows = 1000;

/** @typedef {{text: string, kind: "null" | "number" | "text"}} Cell */
/** @typedef {{name: string, type: string}} Column */
/** @typedef {{columns: Column[], rows: Cell[][], cut: boolean, committedOnly: string[], seconds: number}} Result */

/**
 * Returns the JSON text of each key and value of an object, in turn.
 * JSON.parse would round a BIGINT, and move the columns whose names are numbers to the front.
 * @param {string} line
 */
function split(line) {
  const parts = [];
  for (let i = 1, start = 1, depth = 0, quoted = false; i < line.length; i++) {
    const c = line[i];
    if (quoted) {
      if (c === "\\") i++;
      else if (c === '"') quoted = false;
    } else if (c === '"') quoted = true;
    else if (c === "{" || c === "[") depth++;
    else if (depth > 0) depth -= c === "}" || c === "]" ? 1 : 0;
    else if (c === ":" || c === "," || c === "}") {
      parts.push(line.slice(start, i));
      start = i + 1;
    }
  }
  return parts;
}

/**
 * @param {string} json
 * @param {string} type
 * @returns {Cell}
 */
function cellOf(json, type) {
  if (json === "null") return { text: "NULL", kind: "null" };
  const isNumber = /^-?\d/.test(json) || /^(DECIMAL\([\d, ]+\)|U?HUGEINT|U?BIGINT|FLOAT|DOUBLE)$/.test(type);
  return { text: json.startsWith('"') ? JSON.parse(json) : json, kind: isNumber ? "number" : "text" };
}

/**
 * @param {string} sql
 * @param {AbortSignal} signal
 * @returns {Promise<Result>}
 */
export async function runQuery(sql, signal) {
  const started = performance.now();
  const response = await call("query/stream?format=jsonl", { body: { sql }, signal });
  /** @param {string} name */
  const header = (name) => JSON.parse(response.headers.get(name) ?? "[]");
  /** @type {[string, string][]} It is left out if there are very many. */
  const typed = header("X-Tarn-Columns");
  let columns = typed.map(([name, type]) => ({ name, type }));
  /** @type {Cell[][]} */
  const rows = [];
  let cut = false;
  try {
    for await (const line of lines(response)) {
      cut = rows.length === maxRows;
      if (cut) break;
      const parts = split(line);
      if (columns.length === 0) columns = parts.filter((_, i) => i % 2 === 0).map((key) => ({ name: JSON.parse(key), type: "" }));
      rows.push(columns.map(({ type }, i) => cellOf(parts[2 * i + 1] ?? "null", type)));
    }
  } catch {
    throw brokenOff();
  }
  const committedOnly = [...header("X-Tarn-Committed-Only"), ...header("X-Tarn-Committed-Shards")];
  return { columns, rows, cut, committedOnly, seconds: (performance.now() - started) / 1000 };
}

const brokenOff = () => new Failure("The query failed after its first rows, where a browser is told no cause. tarn sql shows it.", 0);

/**
 * Runs a query again, and saves all its rows as the node writes them.
 * @param {string} sql
 */
export async function downloadCSV(sql) {
  const response = await call("query/stream?format=csv", { body: { sql } });
  const file = await response.blob().catch(() => Promise.reject(brokenOff()));
  const anchor = Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: "result.csv" });
  anchor.click();
  setTimeout(() => URL.revokeObjectURL(anchor.href), 60_000);
  return file.size;
}

/** @param {string} name */
export const quoteName = (name) => `"${name.replaceAll('"', '""')}"`;
