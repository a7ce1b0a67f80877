"""A page in the system's Chromium, which fails its test on any error that it logs or request that leaves its node."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import (
    ConsoleMessage,
    Locator,
    Page,
    Request,
    expect,
    sync_playwright,
)

# It only matters when something is broken.
PATIENCE_MS = 90_000


class Console:
    """The console of one node."""

    def __init__(self, page: Page, url: str) -> None:
        self.page, self.url = page, url
        self.faults: list[str] = []
        self._expected: str | None = None
        page.on("console", self._logged)
        page.on("request", self._requested)
        page.on(
            "pageerror", lambda error: self.faults.append(f"uncaught: {error.stack}")
        )
        page.on(
            "dialog", lambda dialog: self.faults.append(f"a dialog: {dialog.message}")
        )

    def _logged(self, message: ConsoleMessage) -> None:
        # The tour goes on without a commit that meets a moving shard.
        if "status of 503" in message.text and message.location["url"].endswith(
            "/commit"
        ):
            return
        if message.type in ("error", "warning") and not (
            self._expected and self._expected in message.text
        ):
            self.faults.append(f"logged: {message.text} at {message.location['url']}")

    def _requested(self, request: Request) -> None:
        if not request.url.removeprefix("blob:").startswith(self.url + "/"):
            self.faults.append(f"a request to {request.url}")

    @contextmanager
    def expecting(self, error: str) -> Iterator[None]:
        """Lets the browser log an error that the test causes on purpose."""
        self._expected = error
        yield
        self.page.request.get(
            self.url + "/health/live"
        )  # A round trip, which the last such message precedes.
        self._expected = None

    def click(self, label: str) -> None:
        self.page.get_by_role("button", name=label, exact=True).click()

    def visit(self, label: str) -> None:
        self.page.get_by_role("navigation", name="Pages").get_by_role(
            "link", name=label
        ).click()

    def table(self, label: str) -> Locator:
        return self.page.get_by_role("table", name=label, exact=True)

    def row(self, label: str, text: str) -> Locator:
        return self.table(label).get_by_role("row").filter(has_text=text)


@contextmanager
def open_console(url: str) -> Iterator[Console]:
    chromium = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    if not chromium:
        raise SystemExit("chromium is not on PATH; the console's tests need it")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        # Playwright adds the flags that keep the browser from calling home.
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-quic"]
        )
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.set_default_timeout(PATIENCE_MS)
        console = Console(page, url)
        try:
            page.goto(url)
            yield console
        except Exception as error:
            error.add_note(
                f"faults: {console.faults}\nthe page says:\n{page.locator('body').inner_text()}"
            )
            raise
        finally:
            browser.close()
        assert not console.faults, console.faults
