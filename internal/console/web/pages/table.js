// One table: how it flows, and its schema, partitions, files and commits.

/** @import {View} from "../dom.js" */
/** @import {Status, Storage, Table} from "../types.js" */
import { get, post } from "../api.js";
import { isFed, merge, ofTable } from "../diagnose.js";
import { h } from "../dom.js";
import { ago, bytes, count, duration, unknown, utc } from "../format.js";
import { offsetsOf } from "../history.js";
import { isAdmin } from "../live.js";
import { charts } from "../parts/charts.js";
import { findingList } from "../parts/findings.js";
import { flowPicture } from "../parts/flow.js";
import { badge, button, code, empty, facts, fetched, grid, heading, outcome, quiet } from "../parts/widgets.js";
import { quoteName } from "../query.js";
import { Remote, Task } from "../remote.js";
import { link } from "../routes.js";
import { openQuery } from "./sql.js";

/** @typedef {{name: string, task: Task, storage: Remote<Storage>}} Opened */

/** @type {Opened | undefined} */
let opened;

const uncommitted = () => empty("Nothing is committed yet", "Rows can be queried at once, and are written to files at the next commit.");

/** @param {Table} t */
function schema(t) {
  if (!t.columns?.length) return empty("No columns yet", "The first record gives the table its schema.");
  return grid(
    "Schema",
    [
      ["Column", (c) => h("span.name", { class: c.name.startsWith("_") && "quiet" }, c.name)],
      ["Type", (c) => code(c.type), "wrap"],
      ["Key", (c) => t.key?.includes(c.name) && h("span.badge.info", {}, "key")],
    ],
    t.columns,
  );
}

/** @param {Table} t */
function partitions(t) {
  if (t.partitions.length === 0) return empty("No partitions", "Nothing has been read from a source into this table.");
  /** @param {number} partition */
  const holder = (partition) => t.shards?.[partition % t.shards.length]?.node ?? "this one";
  return grid(
    "Partitions",
    [
      ["Partition", (p) => String(p.partition)],
      ["Node", (p) => holder(p.partition), "wide"],
      ["Committed to", (p) => count(p.committed_offset), "num"],
      ["Read to", (p) => count(p.next_offset), "num"],
      ["End", (p) => count(p.end_offset), "num wide"],
      ["Lag", (p) => count(p.lag), "num"],
      ["Delay", (p) => duration(p.delay_seconds), "num wide"],
      ["Last read", (p) => ago(p.last_read), "num wide"],
    ],
    t.partitions,
  );
}

/** @param {Storage} storage */
function files({ files, total_files }) {
  if (files.length === 0) return uncommitted();
  return [
    grid(
      "Files",
      [
        ["File", (f) => h("code", { title: f.location }, f.location.split("/").at(-1)), "wrap"],
        ["Holds", (f) => (f.deletes ? quiet("deletes") : "data")],
        ["Rows", (f) => count(f.rows), "num"],
        ["Size", (f) => bytes(f.size_bytes), "num"],
      ],
      files,
    ),
    total_files > files.length && h("p.note", {}, `The largest ${count(files.length)} of ${count(total_files)} files.`),
  ];
}

/** @param {Storage} storage */
function commits({ commits }) {
  if (commits.length === 0) return uncommitted();
  /**
   * @param {string} key
   * @param {(n: number) => string} write
   */
  const figure = (key, write) => (/** @type {Storage["commits"][number]} */ c) => (c.summary ? write(c.summary[key] ?? 0) : unknown);
  return grid(
    "Commits",
    [
      ["Time", (c) => utc(c.time)],
      ["Snapshot", (c) => code(c.id), "wide"],
      ["Operation", (c) => [c.operation ?? unknown, c.foreign && quiet(" by another engine")]],
      ["Rows written", figure("added-records", count), "num"],
      ["Bytes written", figure("added-files-size", bytes), "num wide"],
      ["Data files after", figure("total-data-files", count), "num wide"],
    ],
    commits,
  );
}

/**
 * @param {Table} t
 * @param {Task} task
 */
function controls(t, task) {
  /** @type {(label: string, route: string, done: string) => View} */
  const control = (label, route, done) =>
    button(label, () => task.run(() => post(route, { names: [t.table], timeout: "10m" }).then(() => done)), { busy: task.busy });
  return [
    t.paused || t.state === "paused" || t.state === "failed"
      ? control("Resume", "resume", "Resumed.")
      : control("Pause", "pause", "Paused."),
    control("Commit", "commit", "Committed."),
    control("Compact", "compact", "Compacted."),
  ];
}

/**
 * @param {Status} status
 * @param {string} name
 * @param {string} [tab]
 */
export function tablePage(status, name, tab = "schema") {
  const t = status.tables.find((table) => table.table === name);
  if (!t) return [heading(name), empty("There is no such table", h("a", { href: link("tables") }, "See the tables"))];
  if (opened?.name !== name) opened = { name, task: new Task(), storage: new Remote(() => get("storage", { table: name })) };
  const { task, storage } = opened;
  const stored = () => storage.at(`${t.last_commit} ${t.snapshots} ${t.files}`);
  /** @type {[id: string, label: string, view: () => View][]} */
  const tabs = [
    ["schema", "Schema", () => schema(t)],
    ["partitions", "Partitions", () => partitions(t)],
    ["ledger", "Ledger", () => (offsetsOf(t.outcomes) > 0 ? flowPicture([t]) : empty("No records yet", "Each one will be counted here."))],
    ["files", "Files", () => fetched(stored(), files)],
    ["commits", "Commits", () => fetched(stored(), commits)],
  ];
  const current = tabs.find(([id]) => id === tab) ?? tabs[0];
  return [
    heading([name, " ", badge(t.state)], t.topic && ["From ", code(t.topic), ` by pipeline ${t.pipeline}`], [
      outcome(task),
      isAdmin() && isFed(t) && controls(t, task),
      button("Query", () => openQuery(`SELECT *\nFROM ${quoteName(name)}\nLIMIT 100`), { primary: true }),
    ]),
    findingList(merge(ofTable(t))),
    facts([
      ["Rows", count(t.rows)],
      ["Not yet committed", count(t.hot_rows)],
      ["Size", bytes(t.size_bytes)],
      ["Data files", count(t.files)],
      ["Snapshots", count(t.snapshots)],
      ["Last commit", ago(t.last_commit)],
    ]),
    isFed(t) && charts([name]),
    h(
      "section.card",
      {},
      h(
        "nav.tabs",
        { "aria-label": "Details" },
        tabs.map(([id, label]) => h("a", { href: link("tables", name, id), "aria-current": id === current?.[0] && "true" }, label)),
      ),
      current?.[2](),
    ),
  ];
}
