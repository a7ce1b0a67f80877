// Where every record went, and the check that the tables agree.

/** @import {View} from "../dom.js" */
/** @import {Status, Table} from "../types.js" */
import { h } from "../dom.js";
import { count, counted, sum } from "../format.js";
import { offsetsOf } from "../history.js";
import { isAdmin } from "../live.js";
import { flowPicture, outcomes } from "../parts/flow.js";
import { verify, verifying, verifyLine, verifyReports } from "../parts/verify.js";
import { button, card, empty, grid, heading, quiet } from "../parts/widgets.js";
import { link } from "../routes.js";

/** @param {number} n */
const figure = (n) => (n === 0 ? quiet("0") : count(n));

/** @param {Table[]} tables */
function counts(tables) {
  /** @type {[View, (t: Table) => View, string][]} */
  const byOutcome = outcomes.map(({ id, label }) => [label, (t) => figure(t.outcomes[id]), "num"]);
  return grid(
    "Outcomes",
    [
      ["Table", (t) => h("a.name", { href: link("tables", t.table, "ledger") }, t.table)],
      ["Read", (t) => h("strong", {}, count(offsetsOf(t.outcomes))), "num"],
      ...byOutcome,
    ],
    tables,
  );
}

const legend = () =>
  h(
    "dl.legend",
    {},
    outcomes.map(({ id, label, meaning }) => h("div", { class: id }, h("dt", {}, label), h("dd", {}, meaning))),
  );

const verification = () =>
  card(
    "Verify",
    button("Verify all tables", () => verify(), { busy: verifying.busy }),
    h(
      "p.note",
      { role: "status", class: verifying.failed && "failure" },
      verifyLine() || "Reads the topics again up to the last commit, and compares every row with them. It changes nothing.",
    ),
    verifyReports(),
  );

/** @param {Status} status */
export function ledgerPage(status) {
  const tables = status.tables.filter((t) => offsetsOf(t.outcomes) > 0);
  const title = heading("Ledger", "Every offset of a source has exactly one outcome, which is committed with the rows.");
  if (tables.length === 0) return [title, empty("No records yet", "Each one will be counted here, by what became of it.")];
  const read = sum(tables, (t) => offsetsOf(t.outcomes));
  const lag = sum(tables, (t) => Math.max(0, t.lag));
  return [
    title,
    card(`Where ${counted(read, "record")} went`, quiet(lag > 0 && `${count(lag)} more to read`), flowPicture(tables)),
    isAdmin() && verification(),
    card("By table", undefined, counts(tables), legend()),
  ];
}
