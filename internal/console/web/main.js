// Starts the console, and puts the page that the address names into its frame.

/** @import {View} from "./dom.js" */
/** @import {Status} from "./types.js" */
import { diagnose, verdict } from "./diagnose.js";
import { h } from "./dom.js";
import { ago, brief, sum } from "./format.js";
import { follow, isAdmin, live, signOut } from "./live.js";
import { clusterPage } from "./pages/cluster.js";
import { ledgerPage } from "./pages/ledger.js";
import { lettersPage } from "./pages/letters.js";
import { overviewPage } from "./pages/overview.js";
import { signInPage } from "./pages/signin.js";
import { sinksPage } from "./pages/sinks.js";
import { sqlPage } from "./pages/sql.js";
import { tablePage } from "./pages/table.js";
import { tablesPage } from "./pages/tables.js";
import { icon } from "./parts/icons.js";
import { tourPanel } from "./parts/tour.js";
import { empty, heading, loading } from "./parts/widgets.js";
import { link, place } from "./routes.js";
import { focus, mount } from "./screen.js";
import { themeChooser } from "./theme.js";

/** @type {{id: string, label: string, view: (status: Status) => View, admin?: boolean}[]} */
const pages = [
  { id: "", label: "Overview", view: overviewPage },
  { id: "tables", label: "Tables", view: tablesPage },
  { id: "ledger", label: "Ledger", view: ledgerPage },
  { id: "sql", label: "SQL", view: sqlPage },
  { id: "letters", label: "Dead letters", view: lettersPage, admin: true },
  { id: "sinks", label: "Sinks", view: sinksPage, admin: true },
  { id: "cluster", label: "Cluster", view: clusterPage, admin: true },
];

/**
 * @param {Status} status
 * @returns {[title: string, View]}
 */
function currentPage(status) {
  const [id, name, tab] = place();
  const page = pages.find((p) => p.id === id);
  if (!page) return ["No such page", [heading("No such page"), empty("This address names nothing", "Choose a page from the menu.")]];
  if (page.admin && !isAdmin()) return [page.label, [heading(page.label), empty("This page is for admins", "Sign in as one to see it.")]];
  return id === "tables" && name ? [name, tablePage(status, name, tab)] : [page.label, page.view(status)];
}

/** @param {Status | undefined} status */
function sidebar(status) {
  const letters = sum(status?.tables ?? [], (t) => t.outcomes.dead_lettered);
  const health = live.trouble ? { tone: "bad", title: "Not connected" } : status && verdict(status, diagnose(status));
  const links = pages
    .filter((page) => !page.admin || isAdmin())
    .map(({ id, label }) =>
      h(
        "a",
        { href: link(id), "aria-current": id === place()[0] && "page" },
        icon(id || "overview"),
        label,
        id === "" && health && h("span.dot", { class: health.tone, title: health.title, "aria-hidden": "true" }),
        id === "letters" && letters > 0 && h("span.tally.warn", {}, brief(letters)),
      ),
    );
  const name = live.caller?.name;
  return h(
    "header.sidebar",
    {},
    h("div.brand", {}, h("img", { src: "icon.svg", alt: "", width: 24, height: 24 }), "tarn", h("small", {}, status?.cluster?.node)),
    h("nav", { "aria-label": "Pages" }, links),
    h(
      "div.account",
      {},
      name && h("span.who", {}, h("strong", {}, name), ` ${live.caller?.role}`),
      themeChooser(),
      name && h("button", { type: "button", onclick: signOut }, "Sign out"),
    ),
  );
}

function troubleBanner() {
  const { trouble, heardAt } = live;
  return (
    trouble &&
    h(
      "div.banner",
      {},
      h("strong", { role: "alert" }, trouble.silent ? "The node does not answer." : `The node gives no status: ${trouble.message}`),
      ` Check that tarn is running at ${location.host}. The console keeps trying`,
      heardAt ? `, and shows what it heard ${ago(heardAt)}.` : ".",
    )
  );
}

function screen() {
  const { caller, status, tour, trouble } = live;
  if (caller && !caller.role) {
    document.title = "Sign in · tarn";
    return signInPage();
  }
  const [title, page] = status ? currentPage(status) : ["Connecting", !trouble && loading("Asking the node")];
  document.title = `${title} · tarn`;
  return h(
    "div.frame",
    {},
    h("button.skip", { type: "button", onclick: () => focus("h1") }, "Skip to the page"),
    sidebar(status),
    h(
      "main",
      {},
      troubleBanner(),
      status && tour && tourPanel(status, tour),
      h("div.page", { key: place().slice(0, 2).join("/"), class: trouble && "outdated" }, page),
    ),
  );
}

addEventListener("hashchange", (event) => {
  // Another tab of the same page leaves the reader where they are.
  const page = (/** @type {string} */ url) => new URL(url).hash.split("/", 3).join("/");
  if (page(event.oldURL) === page(event.newURL)) return focus(".tabs [aria-current]");
  scrollTo(0, 0);
  return focus("h1");
});
mount(/** @type {Element} */ (document.getElementById("app")), screen);
void follow();
