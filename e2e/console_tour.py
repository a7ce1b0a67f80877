"""Takes the demo's tour as a newcomer would. Usage: console_tour.py URL NODES"""

import re
import sys

from playwright.sync_api import expect

from browser import Console, open_console

SOME = r"[1-9][\d,.]*"


def registry_outage(c: Console) -> None:
    verdict = c.page.get_by_role("heading", level=1)
    expect(verdict).to_have_text("Everything is flowing")
    expect(c.page.locator(".chart.rate strong")).to_have_text(re.compile(f"^{SOME}"))
    c.click("Take the registry down")
    expect(verdict).to_have_text("Not everything is flowing")
    finding = c.page.get_by_role("listitem").filter(
        has_text="Waiting for the schema registry"
    )
    expect(finding).to_contain_text("503")
    expect(finding).to_contain_text("Restore the registry")
    expect(c.row("Tables", "orders")).to_contain_text("waiting")
    expect(c.page.locator(".chart.lag strong")).to_have_text(re.compile(f"^{SOME}"))
    c.click("Bring the registry back")
    expect(verdict).to_have_text("Everything is flowing")


def sink_outage(c: Console) -> None:
    c.click("Next: sink outage")
    c.click("Take the sinks down")
    expect(c.page.get_by_role("heading", name="Every sink is down")).to_be_visible()
    expect(c.row("Sinks of audit", "standby")).to_contain_text("benched")
    expect(c.table("Spool of audit")).to_contain_text("KiB")
    c.click("Bring the sinks back")
    expect(
        c.page.get_by_text(re.compile(f"The spool has drained. {SOME} events went"))
    ).to_be_visible()
    expect(c.page.get_by_label("Findings")).to_have_count(0)


def bad_record(c: Console) -> None:
    c.click("Next: bad record")
    expect(c.page.get_by_text("No dead letters")).to_be_visible()
    c.click("Send a bad record")
    expect(c.row("Causes", "customers")).to_contain_text("not found")
    expect(c.page.locator(".payload").last).to_contain_text("framed with schema id")
    c.click("Replay this letter")
    expect(c.page.get_by_text("Still failing: 1")).to_be_visible()
    c.click("Register its schema and replay")
    expect(c.page.get_by_text("No dead letters")).to_be_visible()
    c.page.get_by_label("Status").select_option("true")
    expect(c.row("Causes", "customers")).to_contain_text("resolved")


def node_outage(c: Console) -> None:
    c.click("Next: node outage")
    c.click("Stop node3")
    expect(c.page.get_by_text("9 of 9 shards run, on 2 nodes.")).to_be_visible()
    expect(c.row("Members", "node3")).to_have_count(0)
    c.click("Start node3")
    expect(c.row("Members", "node3")).to_contain_text("up")
    expect(c.table("Shards").locator("td:last-child .shard.ok")).to_have_count(3)


def verify(c: Console) -> None:
    c.click("Next: verify")
    expect(
        c.page.get_by_role("img", name=re.compile(f"Applied: {SOME}, Control: {SOME}$"))
    ).to_be_visible()
    c.click("Run verify")
    expect(c.page.get_by_label("Tour")).to_contain_text(
        re.compile(f"No difference: {SOME} rows in 3 tables")
    )
    expect(c.row("Verification", "matches")).to_have_count(3)


with open_console(sys.argv[1]) as console:
    registry_outage(console)
    sink_outage(console)
    bad_record(console)
    if int(sys.argv[2]) > 1:
        node_outage(console)
    verify(console)
