// Shows findings: what is wrong, why, and what to do.

/** @import {Finding} from "../diagnose.js" */
import { post } from "../api.js";
import { h } from "../dom.js";
import { since } from "../format.js";
import { isAdmin } from "../live.js";
import { Task } from "../remote.js";
import { icon } from "./icons.js";
import { button, failure } from "./widgets.js";

const maxSubjects = 8;
const resuming = new Task();

/** @param {Finding} finding */
function resume(finding) {
  return resuming.run(async () => {
    await post("resume", { names: finding.subjects.map((s) => s.name), timeout: "1m" });
    return "";
  });
}

/** @param {Finding} f */
function item(f) {
  const more = f.subjects.length - maxSubjects;
  const links = f.subjects.slice(0, maxSubjects).map((s) => h("a", { href: s.href }, s.name));
  return h(
    "li.finding",
    { key: `${f.title} ${f.resumable && f.cause}`, class: f.severity },
    h("span.mark", {}, icon(f.severity)),
    h(
      "div",
      {},
      h("h2", {}, f.title, f.since && h("small", {}, ` for ${since(f.since)}`)),
      links.length > 0 && h("p.subjects", {}, links, more > 0 && `and ${more} more`),
      f.cause && h("p.cause", {}, f.cause),
      h("p.advice", {}, f.advice),
      f.resumable && isAdmin() && button("Resume", () => resume(f), { busy: resuming.busy }),
    ),
  );
}

/** @param {Finding[]} findings */
export const findingList = (findings) =>
  findings.length > 0 &&
  h("ul.findings", { "aria-label": "Findings" }, findings.map(item), resuming.failed && h("li", {}, failure(resuming.message)));
