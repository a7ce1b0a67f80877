"""Uses the console of a node with users, whose data is full of markup. Usage: console_users.py URL MARKUP PID CONFIG"""

import csv
import os
import signal
import sys
from pathlib import Path

from playwright.sync_api import Locator, expect

from browser import Console, open_console

MARKUP = sys.argv[2]


def tab_to(c: Console, target: Locator) -> None:
    expect(target).to_be_visible()
    for _ in range(40):
        if target.and_(c.page.locator(":focus")).count():
            return
        c.page.keyboard.press("Tab")
    raise AssertionError(f"the Tab key does not reach {target}")


def query(c: Console, sql: str) -> None:
    tab_to(c, c.page.get_by_role("textbox", name="SQL"))
    c.page.keyboard.press("ControlOrMeta+A")
    c.page.keyboard.insert_text(sql)
    c.page.keyboard.press("Control+Enter")


def stranger(c: Console) -> None:
    expect(c.page.get_by_role("heading", level=1)).to_have_text("Sign in to tarn")
    expect(c.page.locator("body")).not_to_contain_text("notes")
    c.click("Use a token")
    c.page.get_by_label("Token").fill("not-the-token-0123456789")
    c.click("Sign in")
    expect(c.page.get_by_role("status")).to_have_text("The token is wrong.")


def reader(c: Console) -> None:
    """Uses no pointer."""
    page, keyboard = c.page, c.page.keyboard
    page.get_by_label("Token").fill("reader-token-0123456789")
    keyboard.press("Enter")
    expect(c.table("Tables").get_by_role("link")).to_have_text(["notes"])
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(
        ["Overview", "Tables", "Ledger", "SQL"]
    )
    tab_to(c, c.table("Tables").get_by_role("link"))
    keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_be_focused()
    expect(page.get_by_role("main").get_by_role("button")).to_have_text(["Query"])
    tab_to(c, page.get_by_role("button", name="Query"))
    keyboard.press("Enter")
    expect(
        c.table("Result").get_by_role("cell", name=MARKUP, exact=True)
    ).to_be_visible()
    expect(
        c.table("Result").get_by_role("cell", name="9007199254740993", exact=True)
    ).to_be_visible()

    with c.expecting("status of 404"):
        query(c, "SELECT * FROM wages")
        expect(page.get_by_role("alert")).to_contain_text("does not exist")
    query(
        c,
        """SELECT 'a,"b"}:' AS "2", {'x': [1, 2]} AS "1", NULL AS "1", range FROM range(1e9::BIGINT)""",
    )
    expect(page.get_by_text("The first 1,000 rows")).to_be_visible()
    expect(page.locator("tbody tr").first.locator("td")).to_have_text(
        ['a,"b"}:', '{"x":[1,2]}', "NULL", "0"]
    )

    query(c, f'SELECT text AS "{MARKUP}", length(text) AS n FROM notes ORDER BY n DESC')
    expect(c.table("Result").get_by_role("columnheader").first).to_contain_text(MARKUP)
    tab_to(c, page.get_by_role("button", name="Chart"))
    keyboard.press("Space")
    expect(page.locator(".bars .label")).to_have_text([MARKUP, "=1+1"])
    tab_to(c, page.get_by_role("button", name="Download CSV"))
    with page.expect_download() as download:
        keyboard.press("Enter")
    rows = list(csv.reader(download.value.path().read_text().splitlines()))
    assert rows == [[MARKUP, "n"], [MARKUP, str(len(MARKUP))], ["'=1+1", "4"]], rows

    for address, says in (
        ("letters", "This page is for admins"),
        ("tables/wages", "There is no such table"),
    ):
        page.goto(f"{c.url}/console/#/{address}")
        expect(page.get_by_text(says)).to_be_visible()
    c.click("Sign out")


def admin(c: Console) -> None:
    page = c.page
    page.get_by_label("User").fill("ops")
    page.get_by_label("Password").fill("pässword: 1")
    c.click("Sign in")
    expect(page.get_by_role("heading", level=1)).to_contain_text("wages")
    expect(page.get_by_label("Tour")).to_have_count(0)
    c.click("Pause")
    expect(page.get_by_role("heading", name="Reading is paused")).to_be_visible()
    c.visit("Overview")
    expect(page.get_by_role("heading", level=1)).to_have_text(
        "Not everything is flowing"
    )
    c.click("Resume")
    expect(page.get_by_role("heading", level=1)).to_have_text("Everything is flowing")

    c.visit("Dead letters")
    c.click("Commit now")
    expect(page.locator(".payload pre")).to_have_text([MARKUP, "{" + MARKUP])
    for tab, label, text in (
        ("files", "Files", ".parquet"),
        ("commits", "Commits", "append"),
    ):
        page.goto(f"{c.url}/console/#/tables/notes/{tab}")
        expect(c.row(label, text)).to_have_count(1)


def narrow(c: Console) -> None:
    c.page.set_viewport_size({"width": 360, "height": 700})
    for label in (
        "Tables",
        "Ledger",
        "SQL",
        "Dead letters",
        "Sinks",
        "Cluster",
        "Overview",
    ):
        c.visit(label)
        expect(c.page).to_have_title(f"{label} · tarn")
        expect(c.page.locator(".loading")).to_have_count(0)
        assert c.page.evaluate("document.documentElement.scrollWidth") <= 360, (
            f"{label} is wider than its window"
        )
    for theme, colour in ("dark", "rgb(15, 20, 23)"), ("light", "rgb(246, 247, 248)"):
        c.page.get_by_label("Theme").select_option(theme)
        expect(c.page.locator("html")).to_have_css("background-color", colour)


def outage(c: Console) -> None:
    with c.expecting("ERR_INTERNET_DISCONNECTED"):
        c.page.context.set_offline(True)
        expect(c.page.get_by_role("alert")).to_have_text("The node does not answer.")
        expect(c.page.get_by_role("heading", level=1)).to_have_text("Not connected")
        c.page.context.set_offline(False)
        expect(c.page.get_by_role("heading", level=1)).to_have_text(
            "Everything is flowing"
        )


def reloads(c: Console) -> None:
    pid, config = int(sys.argv[3]), Path(sys.argv[4])
    good, findings = config.read_text(), c.page.get_by_label("Findings")
    for added, title, cause in (
        ("pipelnes: []", "A reload was refused", "pipelnes"),
        ("log: {level: debug}", "A restart is needed", "log.level"),
    ):
        config.write_text(good + added)
        os.kill(pid, signal.SIGHUP)
        expect(findings.get_by_role("listitem").first).to_contain_text(title)
        expect(findings).to_contain_text(cause)
    expect(findings).not_to_contain_text("refused")


with open_console(sys.argv[1]) as console:
    stranger(console)
    reader(console)
    admin(console)
    narrow(console)
    outage(console)
    reloads(console)
