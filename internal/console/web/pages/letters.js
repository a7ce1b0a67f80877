// Dead letters: their causes, their payloads, and the replay.

/** @import {Letter, LetterGroup, Status} from "../types.js" */
import { get, post } from "../api.js";
import { h } from "../dom.js";
import { ago, count, counted, sum, utc } from "../format.js";
import { forwardName } from "../history.js";
import { payload } from "../parts/payload.js";
import { replay, replaying } from "../parts/replay.js";
import { badge, button, card, empty, fetched, grid, heading, outcome, quiet } from "../parts/widgets.js";
import { Remote } from "../remote.js";
import { redraw } from "../screen.js";

const maxLetters = 100;

/** Listing reads every letter, so it is done this often at most, unless the status shows a change. */
const staleMs = 30_000;

const filter = { table: "", all: "false" };
let actions = 0;

/** @typedef {{groups: LetterGroup[], letters: Letter[], matched: number}} Listing */

/** @returns {Promise<Listing>} */
async function list() {
  /** @type {[Pick<Listing, "groups">, Omit<Listing, "groups">]} */
  const [causes, letters] = await Promise.all([get("errors", filter), get("errors/letters", { ...filter, limit: String(maxLetters) })]);
  return { ...causes, ...letters };
}

let listing = new Remote(list);

/** @param {() => Promise<string>} work */
const act = (work) => replaying.run(() => work().finally(() => actions++));

/** @param {Partial<typeof filter>} change */
function narrow(change) {
  Object.assign(filter, change);
  listing = new Remote(list);
  replaying.message = "";
  redraw();
}

/** @param {LetterGroup[]} groups */
const causes = (groups) =>
  grid(
    "Causes",
    [
      ["Table", (g) => h("span.name", {}, g.table)],
      ["Cause", (g) => g.cause, "wrap"],
      ["Stage", (g) => g.stage, "wide"],
      ["Status", (g) => badge(g.status), "wide"],
      ["Letters", (g) => count(g.count), "num"],
      ["Latest", (g) => ago(g.last_failed_at), "num wide"],
    ],
    groups,
  );

/**
 * @param {Letter} l
 * @param {number} index
 */
function letter(l, index) {
  const alone = { table: l.table, partition: l.partition, from_offset: l.offset, to_offset: l.offset };
  return h(
    "details.letter",
    { key: `${l.table} ${l.topic} ${l.partition} ${l.offset}`, open: index === 0 },
    h("summary", {}, h("span.name", {}, l.table), quiet(`partition ${l.partition}, offset ${l.offset}`), badge(l.status)),
    h(
      "div",
      {},
      h("p.cause", {}, l.cause),
      h(
        "p.quiet",
        {},
        `Failed at ${utc(l.failed_at)}, in stage ${l.stage}, from ${l.topic}.`,
        l.outcome && ` Its outcome is ${l.outcome}.`,
      ),
      payload("Key", l.key_preview, l.key_bytes),
      payload("Value", l.value_preview, l.value_bytes),
      l.status === "open" && button("Replay this letter", () => act(() => replay(alone)), { busy: replaying.busy }),
    ),
  );
}

/**
 * @param {Listing} found
 * @param {number} pending How many the tables count, and have yet to commit.
 * @param {string[]} names The tables that have letters.
 */
function letters({ groups, letters, matched }, pending, names) {
  const commit = () => act(() => post("commit", { names, timeout: "1m" }).then(() => ""));
  return [
    pending > 0 &&
      h(
        "div.notice",
        {},
        `${counted(pending, "new dead letter")} will be listed after the next commit.`,
        button("Commit now", commit, { busy: replaying.busy }),
      ),
    matched === 0
      ? pending <= 0 && empty("No dead letters", "A record that can never be read is kept here, whole, while the rest flow on.")
      : [
          card("Causes", undefined, causes(groups)),
          card("Letters", quiet(matched > letters.length && `The first ${letters.length} of ${count(matched)}`), letters.map(letter)),
        ],
  ];
}

/** @param {Status} status */
export function lettersPage(status) {
  const tables = status.tables.filter((t) => t.outcomes.dead_lettered > 0 && (!filter.table || t.table === filter.table));
  const open = sum(tables, (t) => t.outcomes.dead_lettered);
  const listed = (listing.value?.groups ?? []).filter((g) => g.status === "open");
  const pending = open - sum(listed, (g) => (status.tables.some((t) => t.table === g.table) ? g.count : 0));
  // Letters that the list lacks come with a commit, and those that it has too many were closed by someone else.
  const awaited = pending > 0 ? tables.map((t) => t.last_commit) : pending < 0 && open;
  listing.at(JSON.stringify([actions, awaited, Math.floor(Date.now() / staleMs)]));
  /** @typedef {Event & {target: HTMLSelectElement}} Choice */
  const names = [...status.tables.filter((t) => t.topic).map((t) => t.table), ...status.forwards.map((f) => forwardName(f.pipeline))];
  return [
    heading("Dead letters", "Records that could not be read. A replay gives each its original place in the log.", [
      h(
        "select",
        { "aria-label": "Table", value: filter.table, onchange: (/** @type {Choice} */ e) => narrow({ table: e.target.value }) },
        h("option", { value: "" }, "All tables"),
        names.map((name) => h("option", { value: name }, name)),
      ),
      h(
        "select",
        { "aria-label": "Status", value: filter.all, onchange: (/** @type {Choice} */ e) => narrow({ all: e.target.value }) },
        h("option", { value: "false" }, "Open"),
        h("option", { value: "true" }, "Open and closed"),
      ),
      listed.length > 0 && button("Replay all", () => act(() => replay({ table: filter.table })), { primary: true, busy: replaying.busy }),
    ]),
    outcome(replaying),
    fetched(listing, (found) =>
      letters(
        found,
        pending,
        tables.map((t) => t.table),
      ),
    ),
  ];
}
