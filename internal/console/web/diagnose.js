// Reads a status as an operator would: what is wrong, why, and what to do. docs/operations.md has the long form.

/** @import {Forward, Reload, Roster, Status, Table, Wait} from "./types.js" */
import { count, counted, duration } from "./format.js";
import { forwardName } from "./history.js";
import { isAdmin } from "./live.js";
import { link } from "./routes.js";

/** @typedef {"bad" | "warn" | "info"} Severity */
/** @typedef {{name: string, href: string}} Subject */
/**
 * @typedef {object} Finding
 * @property {Severity} severity
 * @property {string} title
 * @property {Subject[]} subjects
 * @property {string} advice
 * @property {string} [cause] In the node's words.
 * @property {string} [since]
 * @property {boolean} [resumable] Resuming the subjects is the next step.
 */

/** A table that reads records older than this is behind. */
const behindSeconds = 30;

const inTime = "Nothing is dropped, and tarn goes on by itself, as long as the source keeps the records until then.";

/** @type {[cause: RegExp, title: string, advice: string][]} */
const dependencies = [
  [/^an admin can see/, "Waiting for something outside tarn", "Ask an admin. Queries still answer, with the rows that have been read."],
  [/^no topic matches/, "A topic is missing", "Create the topic, or correct its name in the configuration."],
  [/^(catalog|store): /, "Commits cannot be written", "Free disk space, or restore access. Reading goes on until memory is full."],
  [/\bregistry\b/, "Waiting for the schema registry", `Restore the registry. ${inTime}`],
  [/\bKafka\b/, "Waiting for Kafka", `Restore the brokers, or correct kafka.brokers. ${inTime}`],
];

/**
 * @param {Wait[] | null} waits
 * @param {Subject} subject
 * @returns {Finding[]}
 */
function ofWaits(waits, subject) {
  return (waits ?? []).map((wait) => {
    const general = `Waiting for ${/^(partition|topic) /.test(wait.for) ? "the source" : wait.for}`;
    const [, title = general, advice = `Remove the cause. ${inTime}`] = dependencies.find(([cause]) => cause.test(wait.cause)) ?? [];
    return { severity: "warn", title, advice, subjects: [subject], cause: wait.cause, since: wait.since };
  });
}

/**
 * @param {Table | Forward} flow
 * @param {Subject} subject
 * @returns {Finding[]}
 */
function ofState(flow, subject) {
  const subjects = [subject];
  if (flow.state === "failed") {
    const advice = `It has kept all that came before the failure. ${isAdmin() ? "Remove the cause, and then resume it." : "Ask an admin to look at it."}`;
    return [
      {
        severity: "bad",
        title: "table" in flow ? "A table has stopped" : "Forwarding has stopped",
        subjects,
        cause: flow.error,
        advice,
        resumable: true,
      },
    ];
  }
  if (flow.state === "paused") {
    const advice = "Nothing is read until an admin resumes it, or the node restarts.";
    return [{ severity: "warn", title: "Reading is paused", subjects, advice, resumable: true }];
  }
  if (flow.state === "loading" || flow.state === "starting") {
    return [{ severity: "info", title: "Starting", subjects, advice: "It is finding where it left off, and then goes on by itself." }];
  }
  return [];
}

/** @param {Table} t */
export function ofTable(t) {
  const subjects = [{ name: t.table, href: link("tables", t.table) }];
  const found = subjects.flatMap((subject) => [...ofState(t, subject), ...ofWaits(t.waits, subject)]);
  if (t.state === "offline" && t.error) {
    found.push({
      severity: "bad",
      title: "A table cannot be read",
      subjects,
      cause: t.error,
      advice: "Restore its files or its catalog.",
    });
  }
  if (t.state === "running" && t.lag > 0 && t.delay_seconds > behindSeconds) {
    const behind = subjects.map(({ name, href }) => ({ name: `${name} (${duration(t.delay_seconds)} behind)`, href }));
    const advice = "That is usual in a backfill. If the lag keeps growing, give the node more cores or the table more shards.";
    found.push({ severity: "info", title: "Catching up", subjects: behind, advice });
  }
  if (t.upkeep.error) {
    const advice = "Ingest goes on, but small files gather and queries slow down. Remove the cause; the next round tries again.";
    found.push({ severity: "warn", title: "Upkeep fails", subjects, cause: t.upkeep.error, advice });
  }
  if (t.outcomes.dead_lettered > 0) {
    found.push({
      severity: "info",
      title: "Records are set aside as dead letters",
      subjects: [{ name: `${t.table} (${count(t.outcomes.dead_lettered)})`, href: link(isAdmin() ? "letters" : "ledger") }],
      advice: "They could not be read, and are kept whole while the rest flows. An admin can see why, and replay them.",
    });
  }
  return found;
}

/**
 * A sink behind the active one is not tried, so its last error says nothing of the present.
 * @param {Forward} f
 */
export function sinksDown(f) {
  const sinks = f.sinks ?? [];
  const active = sinks.findIndex((sink) => sink.name === f.active_sink);
  return (active < 0 ? sinks : sinks.slice(0, active)).filter((sink) => sink.error);
}

/** @param {Forward} f */
export function ofForward(f) {
  const subjects = [{ name: forwardName(f.pipeline), href: link("sinks") }];
  const found = subjects.flatMap((subject) => [...ofState(f, subject), ...ofWaits(f.waits, subject)]);
  const down = sinksDown(f);
  const cause = down.map((sink) => sink.error).join("\n");
  if (f.state === "spooling") {
    const advice = "Events are going to disk, in order. Restore a sink before the spool is full, and it drains by itself.";
    found.push({ severity: "warn", title: "Every sink is down", subjects, cause, advice, since: f.spool?.oldest });
  } else if (f.state === "draining") {
    found.push({ severity: "info", title: "The spool is draining", subjects, advice: "A sink is back. New events queue behind the old." });
  } else if (f.state === "running" && down.length > 0) {
    found.push({ severity: "info", title: "A sink is down", subjects, cause, advice: "Another takes its events until it answers again." });
  }
  if (f.lost > 0) {
    const advice = "The spool was damaged, and the source no longer had them. Check the disk.";
    found.push({ severity: "bad", title: `${counted(f.lost, "offset")} could not be forwarded`, subjects, advice });
  }
  return found;
}

/**
 * @param {Roster | undefined} roster
 * @returns {Finding[]}
 */
export function ofCluster(roster) {
  if (!roster) return [];
  const href = link("cluster");
  /** @type {Finding[]} */
  const found = (roster.problems ?? []).map((cause) => {
    const subjects = [{ name: roster.name, href }];
    return { severity: "warn", title: "The cluster has a problem", subjects, cause, advice: "Commits stay safe meanwhile." };
  });
  for (const m of roster.members.filter((member) => member.error)) {
    const advice = "If it stays away, the others take its shards.";
    found.push({ severity: "warn", title: "A member does not answer", subjects: [{ name: m.name, href }], cause: m.error, advice });
  }
  return found;
}

/**
 * Tells of a node whose configuration is not, or not yet, the one in its file.
 * @param {Reload} r
 */
function ofReload(r) {
  const subjects = r.node ? [{ name: r.node, href: link("cluster") }] : [];
  /** @type {Finding[]} */
  const found = [];
  if (r.state === "refused") {
    const advice = "The pipelines run on as they were. Remove the cause, and reload again.";
    found.push({ severity: "warn", title: "A reload was refused", subjects, cause: r.error, advice });
  } else if (r.state === "applying" && (r.restarted || r.stopped)) {
    const advice = "The pipelines that it stops must commit first. If this lasts, check the catalog and the store.";
    found.push({ severity: "info", title: "A reload is waiting", subjects, advice, since: r.time });
  }
  if (r.needs_restart) {
    const advice = "These keys have changed in the file, and keep their old values until the node restarts.";
    found.push({ severity: "warn", title: "A restart is needed", subjects, cause: r.needs_restart.join(", "), advice });
  }
  return found;
}

/**
 * Joins like findings, and puts the gravest first. The waits of one outage differ in their details, but it is told once.
 * @param {Finding[]} findings
 */
export function merge(findings) {
  /** @type {Map<string, Finding>} */
  const byKind = new Map();
  for (const finding of findings) {
    const kind = finding.since ? finding.title : `${finding.title} ${finding.cause}`;
    const first = byKind.get(kind);
    if (!first) {
      byKind.set(kind, { ...finding });
      continue;
    }
    first.subjects = [...first.subjects, ...finding.subjects.filter((s) => !first.subjects.some(({ name }) => name === s.name))];
    if (first.since && finding.since && Date.parse(finding.since) < Date.parse(first.since)) first.since = finding.since;
  }
  const order = ["bad", "warn", "info"];
  return [...byKind.values()].sort((a, b) => order.indexOf(a.severity) - order.indexOf(b.severity));
}

/** @param {Status} status */
export function diagnose(status) {
  const ofPipelines = status.pipelines.flatMap((p) => {
    const subject = { name: p.name, href: link("tables") };
    const found = ofWaits(p.waits, subject);
    const advice = "Remove the cause, and then reload the node with SIGHUP, or restart it.";
    if (p.error) found.push({ severity: "bad", title: "A pipeline has stopped", subjects: [subject], cause: p.error, advice });
    return found;
  });
  const ofNodes = [...ofCluster(status.cluster), ...(status.reloads ?? []).flatMap(ofReload)];
  return merge([...ofPipelines, ...status.tables.flatMap(ofTable), ...status.forwards.flatMap(ofForward), ...ofNodes]);
}

/** @param {Table} t */
export const isFed = (t) => t.state !== "offline" && t.state !== "ignored";

/**
 * @param {Status} status
 * @param {Finding[]} findings
 * @returns {{tone: Severity | "ok" | "idle", title: string}}
 */
export function verdict(status, findings) {
  const flows = [...status.tables.filter(isFed), ...status.forwards];
  if (findings.some((f) => f.severity === "bad")) return { tone: "bad", title: "Something needs attention" };
  if (findings.some((f) => f.severity === "warn")) {
    const stuck = flows.length === 0 || flows.some((flow) => flow.state !== "running") || status.pipelines.some((p) => p.waits.length > 0);
    return { tone: "warn", title: stuck ? "Not everything is flowing" : "Flowing, with a warning" };
  }
  if (flows.some((flow) => flow.state === "loading" || flow.state === "starting")) return { tone: "info", title: "Starting" };
  if (!flows.some((flow) => flow.state === "running" || flow.state === "draining")) return { tone: "idle", title: "Nothing is being read" };
  return { tone: "ok", title: "Everything is flowing" };
}
