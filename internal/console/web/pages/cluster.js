// The cluster's members, and which of them holds each shard.

/** @import {View} from "../dom.js" */
/** @import {Member, Roster, Status, Table} from "../types.js" */
import { merge, ofCluster } from "../diagnose.js";
import { h } from "../dom.js";
import { count, counted, sum, unknown } from "../format.js";
import { findingList } from "../parts/findings.js";
import { badge, card, code, empty, grid, heading, quiet, toneOf } from "../parts/widgets.js";
import { link } from "../routes.js";

/** @param {Member} m */
const stateOf = (m) => (m.error ? "silent" : m.kafka_reached ? "up" : "no Kafka");

/**
 * @param {Roster} roster
 * @param {Table[]} tables
 */
function members(roster, tables) {
  /** @param {Member} m */
  const held = (m) => tables.flatMap((t) => t.shards ?? []).filter((s) => s.node === m.name);
  return grid(
    "Members",
    [
      ["Node", (m) => [h("span.name", {}, m.name), m.name === roster.node && quiet(" this one")]],
      ["State", (m) => badge(stateOf(m))],
      ["Shards", (m) => count(m.shards), "num"],
      ["Rows", (m) => count(sum(held(m), (s) => s.rows)), "num"],
      ["Address", (m) => code(m.address), "wide"],
      ["HTTP", (m) => code(m.http ?? unknown), "wide"],
      ["Version", (m) => m.version, "wide"],
      ["Pipelines", (m) => (m.pipelines_differ?.length ? `differ: ${m.pipelines_differ.join(", ")}` : quiet("the same")), "wide"],
    ],
    roster.members,
  );
}

/**
 * @param {Roster} roster
 * @param {Table[]} tables
 */
function placement(roster, tables) {
  const holders = tables.flatMap((t) => t.shards ?? []).map((s) => s.node ?? "");
  /** @type {[View, (t: Table) => View][]} */
  const byNode = [...new Set([...roster.members.map((m) => m.name), ...holders])].map((node) => [
    node || "No node",
    (t) =>
      t.shards
        ?.filter((s) => (s.node ?? "") === node)
        .map((s) => h("span.shard", { class: toneOf(s.state) }, `#${s.shard}`, s.state !== "running" && ` ${s.state}`)),
  ]);
  return grid("Shards", [["Table", (t) => h("a.name", { href: link("tables", t.table, "partitions") }, t.table)], ...byNode], tables);
}

/** @param {Status} status */
export function clusterPage({ cluster, tables }) {
  if (!cluster) {
    const advice = ["Nodes with the same ", code("cluster.name"), " share the work. To see that, run ", code("tarn demo --nodes 3"), "."];
    return [heading("Cluster"), empty("This node runs alone", advice)];
  }
  const sharded = tables.filter((t) => t.shards?.length);
  return [
    heading(["Cluster ", cluster.name], `${counted(cluster.members.length, "member")} · ${counted(cluster.generation, "rebalance")}`),
    findingList(merge(ofCluster(cluster))),
    card("Members", undefined, members(cluster, sharded)),
    sharded.length > 0 && card("Who holds each shard", undefined, placement(cluster, sharded)),
  ];
}
