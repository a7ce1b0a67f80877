// Each pipeline's forwarding: its sinks and its spool.

/** @import {Forward, Sink, Spool, Status} from "../types.js" */
import { get } from "../api.js";
import { nodeNow } from "../clock.js";
import { merge, ofForward, sinksDown } from "../diagnose.js";
import { h } from "../dom.js";
import { ago, bytes, count, duration, unknown, utc } from "../format.js";
import { forwardName } from "../history.js";
import { charts } from "../parts/charts.js";
import { findingList } from "../parts/findings.js";
import { badge, card, code, empty, facts, failure, grid, heading, quiet } from "../parts/widgets.js";
import { Remote } from "../remote.js";

const maxSpoolFiles = 20;

/** @type {Remote<{spools: Spool[]}>} */
const spools = new Remote(() => get("spools"));

/** @param {Sink} sink */
function nextTry(sink) {
  if (!sink.benched_until) return unknown;
  const seconds = Math.ceil((Date.parse(sink.benched_until) - nodeNow()) / 1000);
  return seconds > 0 ? `in ${duration(seconds)}` : "now";
}

/** @param {Forward} f */
const sinkGrid = (f) =>
  grid(
    `Sinks of ${f.pipeline}`,
    [
      ["Sink", (s) => h("span.name", {}, s.name)],
      ["State", (s) => badge(sinksDown(f).includes(s) ? "benched" : s.name === f.active_sink ? "active" : "not in use")],
      ["Priority", (s) => String(s.priority), "num wide"],
      ["Sent", (s) => count(s.sent), "num"],
      ["Failures", (s) => count(s.failures), "num"],
      ["Next try", (s) => (sinksDown(f).includes(s) ? nextTry(s) : unknown), "num wide"],
    ],
    f.sinks ?? [],
  );

/** @param {Forward} f */
function spoolCard(f) {
  if (!f.spool) return undefined;
  const spool = spools.value?.spools.find((s) => s.pipeline === f.pipeline);
  const files = spool?.files ?? [];
  const error = spool?.error || spools.error;
  return card(
    "Spool",
    spool && quiet(code(spool.dir)),
    error && failure(error),
    files.length === 0
      ? h("p.note", {}, f.spool.files === 0 ? "It is empty. Events go to disk only while every sink is down." : "Listing its files…")
      : grid(
          `Spool of ${f.pipeline}`,
          [
            ["File", (file) => [code(file.name), " ", file.damaged && badge("damaged")], "wrap"],
            ["Size", (file) => bytes(file.size_bytes), "num"],
            ["Begun", (file) => ago(file.time), "num"],
          ],
          files.slice(0, maxSpoolFiles),
        ),
    files.length > maxSpoolFiles && h("p.note", {}, `The oldest ${maxSpoolFiles} of ${count(files.length)} files.`),
  );
}

/** @param {Forward} f */
const gapCard = (f) =>
  f.gaps?.[0] &&
  card(
    "Offsets that the spool lacked",
    undefined,
    grid(
      `Gaps of ${f.pipeline}`,
      [
        ["Topic", (gap) => `${gap.topic}, partition ${gap.partition}`],
        ["Offsets", (gap) => `${gap.first_offset}–${gap.last_offset}`],
        ["Found", (gap) => utc(gap.time)],
        ["Outcome", (gap) => badge(gap.lost ? "lost" : "fetched again")],
      ],
      f.gaps,
    ),
  );

/** @param {Forward} f */
const group = (f) =>
  h(
    "section.group",
    { key: f.pipeline },
    h("h2", {}, quiet("Pipeline "), f.pipeline, " ", badge(f.state), f.node && quiet(` on ${f.node}`)),
    findingList(merge(ofForward(f))),
    charts([forwardName(f.pipeline)], f.spool ? ["rate", "spool", "lag"] : ["rate", "lag"]),
    facts([
      ["Sent", count(f.sent)],
      ["Went through the spool", count(f.spooled)],
      ["Oldest in the spool", ago(f.spool?.oldest)],
      ["Dead letters", count(f.dead_lettered)],
    ]),
    h("div.pair", {}, card("Sinks", undefined, sinkGrid(f)), spoolCard(f)),
    gapCard(f),
  );

/** @param {Status} status */
export function sinksPage(status) {
  const title = heading("Sinks", "Events go to the first sink that answers, and else to a spool on disk. Counts begin with the process.");
  if (status.forwards.length === 0) {
    return [title, empty("Nothing is forwarded", "Give a pipeline ", code("forward.sinks"), " to send its events to other systems.")];
  }
  spools.at(JSON.stringify(status.forwards.map((f) => f.spool)));
  return [title, status.forwards.map(group)];
}
