// The demo's tour. Each step breaks something for real, and then reports what the node's status says of it.

/** @import {View} from "../dom.js" */
/** @import {Status, Tour} from "../types.js" */
import { post } from "../api.js";
import { isFed } from "../diagnose.js";
import { h } from "../dom.js";
import { bytes, count, counted, sum } from "../format.js";
import { live } from "../live.js";
import { Task } from "../remote.js";
import { link } from "../routes.js";
import { redraw } from "../screen.js";
import { icon } from "./icons.js";
import { replay, replaying } from "./replay.js";
import { isVerified, verify, verifying, verifyLine } from "./verify.js";
import { button, failure } from "./widgets.js";

/**
 * @typedef {object} Scene
 * @property {string} text What to know.
 * @property {string} [seen] What is happening now.
 * @property {[label: string, run: () => unknown]} [action]
 * @property {boolean} [broken]
 * @property {boolean} [done]
 */
/** @typedef {{label: string, page: string, scene: (status: Status, tour: Tour) => Scene}} Step */

const acting = new Task();
/** The actions that this page has taken, each with its node if it has one. @type {Map<string, string | undefined>} */
const taken = new Map();
/** @type {string | undefined} */
let chosen;
let folded = false;

/**
 * @param {string} action
 * @param {{node?: string, after?: () => Promise<unknown>}} [options]
 */
const act = (action, { node, after } = {}) =>
  acting.run(async () => {
    live.tour = /** @type {Tour} */ (await post("demo", { action, node }));
    await after?.();
    taken.set(action, node);
    return "";
  });

const commit = () => post("commit", { timeout: "1m" });

/** A node remembers for a second that a schema is missing. */
const forgotten = () => new Promise((resolve) => setTimeout(resolve, 1100));

/** A dead letter is listed once it is committed. If this fails, the next timed commit does it. */
const commitLatest = () =>
  post("query/sql", { sql: "SET waitForLatest = true; SET timeoutMs = 5000; SELECT 1 FROM customers LIMIT 1" }).then(commit);

/** @type {Step["scene"]} */
function registry(status, tour) {
  const tables = status.tables.filter(isFed);
  const waiting = tables.filter((t) => t.state === "waiting").length;
  const lag = counted(
    sum(tables, (t) => Math.max(0, t.lag)),
    "record",
  );
  if (tour.registry_down) {
    return {
      text: "tarn cannot read the new records, so it keeps its place and retries. It skips none, and queries still answer.",
      seen: `${waiting} of ${tables.length} tables wait, with ${lag} to read.`,
      action: ["Bring the registry back", () => act("start-registry")],
      broken: true,
    };
  }
  if (!taken.has("start-registry")) {
    return {
      text: "A made-up shop streams its changes into three tables. Stop its registry, just as it moves to a new schema.",
      action: ["Take the registry down", () => act("stop-registry")],
    };
  }
  return {
    text: "The tables go on from the very record at which they stopped. Watch the throughput jump, and the lag fall.",
    seen: waiting > 0 ? `Catching up, with ${lag} to read.` : "Every table has caught up.",
    action: ["Take the registry down", () => act("stop-registry")],
    done: waiting === 0,
  };
}

/** @type {Step["scene"]} */
function sinks(status, tour) {
  const [f] = status.forwards;
  const size = f?.spool?.size_bytes ?? 0;
  /** @type {Scene["action"]} */
  const stop = ["Take the sinks down", () => act("stop-sinks")];
  if (tour.sinks_down) {
    return {
      text: "With nowhere to send the orders, tarn writes them to a spool on disk, and tries the sinks again. The tables are not held up.",
      seen: f?.state === "spooling" ? `The spool holds ${bytes(size)}.` : "Trying each sink in turn.",
      action: ["Bring the sinks back", () => act("start-sinks")],
      broken: true,
    };
  }
  if (!taken.has("start-sinks"))
    return { text: "The orders are also forwarded, to a primary sink or else a standby. Stop both.", action: stop };
  const done = f?.state === "running";
  return {
    text: "The first sink that answers gets the spool, oldest event first. New events queue behind it, so their order holds.",
    seen: done ? `The spool has drained. ${counted(f.spooled, "event")} went through it.` : `The spool holds ${bytes(size)}.`,
    action: stop,
    done,
  };
}

/** @type {Step["scene"]} */
function badRecord(status, tour) {
  const letters = sum(status.tables, (t) => t.outcomes.dead_lettered);
  /** @type {Scene["action"]} */
  const send = ["Send a bad record", () => act("send-bad-record", { after: commitLatest })];
  if (tour.registry_down)
    return { text: "While the registry is down, tarn cannot tell a bad record from a good one. Bring it back in step 1." };
  if (letters > 0) {
    const after = () => replaying.run(() => Promise.all([commit(), forgotten()]).then(() => replay({})));
    return {
      text: "Waiting would not help this record, so it is kept whole as a dead letter, and the rest flow on.",
      seen: `${counted(letters, "dead letter")} in the ledger.`,
      action: ["Register its schema and replay", () => act("register-schema", { after })],
      broken: true,
    };
  }
  if (tour.schema_missing) return { text: "A record with an unknown schema is on its way.", broken: true };
  if (!taken.has("register-schema")) return { text: "Send a new customer, with a schema that nobody has registered.", action: send };
  return {
    text: "A replayed record takes its original place in the log, so it never overwrites a newer change.",
    seen: "The dead letter is resolved.",
    action: send,
    done: true,
  };
}

/** @type {Step["scene"]} */
function member(status, tour) {
  const members = status.cluster?.members ?? [];
  const shards = status.tables.filter(isFed).flatMap((t) => t.shards ?? []);
  const running = shards.filter((s) => s.state === "running");
  const holders = new Set(running.map((s) => s.node)).size;
  const seen = `${count(running.length)} of ${counted(shards.length, "shard")} run, on ${counted(holders, "node")}.`;
  const [down] = tour.nodes_down;
  if (down) {
    const text = `${down} has committed and left. The others take its shards, and go on from its last commit.`;
    return { text, seen, action: [`Start ${down}`, () => act("start-node", { node: down })], broken: true };
  }
  const node = members.findLast((m) => m.name !== status.cluster?.node)?.name;
  return {
    text: "The nodes share each table's shards, and move them when one leaves or joins.",
    seen,
    action: node ? [`Stop ${node}`, () => act("stop-node", { node })] : undefined,
    done: taken.has("start-node") && running.length === shards.length && running.some((s) => s.node === taken.get("start-node")),
  };
}

/** Where a commit fails, as while shards move, the one before it is verified. @type {Step["scene"]} */
const check = () => ({
  text: "Was anything lost or doubled on the way? Verify reads the topics again, and compares every row of the tables' files with them.",
  seen: verifyLine(),
  action: ["Run verify", () => verify(() => commit().catch(() => {}))],
  done: isVerified(),
});

/** @type {Step[]} */
const allSteps = [
  { label: "Registry outage", page: "", scene: registry },
  { label: "Sink outage", page: "sinks", scene: sinks },
  { label: "Bad record", page: "letters", scene: badRecord },
  { label: "Node outage", page: "cluster", scene: member },
  { label: "Verify", page: "ledger", scene: check },
];

/** @param {Step} step */
function go(step) {
  chosen = step.label;
  folded = false;
  location.hash = link(step.page);
  redraw();
}

function fold() {
  folded = !folded;
  redraw();
}

/**
 * @param {Status} status
 * @param {Tour} tour
 * @returns {View}
 */
export function tourPanel(status, tour) {
  const steps = allSteps
    .filter((step) => step.scene !== member || status.cluster)
    .map((step) => ({ ...step, ...step.scene(status, tour) }));
  chosen ??= (steps.find((step) => step.broken) ?? steps[0])?.label;
  const at = steps.findIndex((step) => step.label === chosen);
  const [step, next] = [steps[at], steps[at + 1]];
  if (!step) return undefined;
  const tabs = steps.map((s, i) =>
    h(
      "button",
      { type: "button", "aria-current": s === step && "step", onclick: () => go(s) },
      h("span.mark", { class: s.broken ? "warn" : s.done ? "ok" : "idle", "aria-hidden": "true" }, s.done ? icon("ok") : String(i + 1)),
      h("span.label", {}, s.label),
    ),
  );
  const busy = step.scene === check ? verifying.busy : acting.busy;
  return h(
    "section.tour",
    { "aria-label": "Tour" },
    h(
      "header",
      {},
      h("h2", {}, "Tour"),
      h("div.steps", {}, tabs),
      h("button.fold", { type: "button", "aria-expanded": String(!folded), onclick: fold }, folded ? "Show" : "Hide"),
    ),
    !folded &&
      h(
        "div.scene",
        {},
        h("div", {}, h("p", {}, step.text), h("p.seen", {}, step.seen), acting.failed && failure(acting.message)),
        h(
          "div.actions",
          {},
          step.action && button(step.action[0], step.action[1], { primary: !step.done, busy }),
          step.done && next && button(`Next: ${next.label.toLowerCase()}`, () => go(next), { primary: true }),
        ),
      ),
  );
}
