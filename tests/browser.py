"""Drives the explorer in a real browser, found on PATH or named by PELLUCID_CHROMIUM or PELLUCID_FIREFOX."""

import os
import shutil
from contextlib import contextmanager
from urllib.parse import urlencode

from playwright.sync_api import expect, sync_playwright

NAMES = [os.environ.get("PELLUCID_CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
CHROMIUM = next(filter(None, map(shutil.which, NAMES)), None)
FIREFOX = shutil.which(os.environ.get("PELLUCID_FIREFOX", "firefox-esr")) or shutil.which("firefox")
# Chromium is to call no host of its own accord.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# This only keeps a broken test from hanging.
PATIENCE_MS = 60_000

expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def chromium():
    assert CHROMIUM, "these tests need Chromium: install it, or name it in PELLUCID_CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@contextmanager
def firefox():
    """The system's own, over WebDriver BiDi."""
    assert FIREFOX, "this test needs Firefox: install it, or name it in PELLUCID_FIREFOX"
    with sync_playwright() as playwright:
        yield playwright.firefox.launch(channel="moz-firefox", executable_path=FIREFOX)


class Explorer:
    """One tab on a server's explorer. It notes every console error, and every request to another host."""

    def __init__(self, browser, server, width=1360, height=900, **options):
        self.server = server
        self.page = browser.new_page(viewport={"width": width, "height": height}, **options)
        self.page.set_default_timeout(PATIENCE_MS)
        self.faults = []
        self._expected = []
        self.page.on("console", lambda line: line.type == "error" and self._note(line.text))
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("request", self._check_host)

    def _note(self, fault):
        if not any(text in fault for text in self._expected):
            self.faults.append(fault)

    def expect_fault(self, text):
        """Passes over console errors with `text`, later ones too: a request may still be under way."""
        self._expected.append(text)
        self.faults[:] = [fault for fault in self.faults if text not in fault]

    def _check_host(self, request):
        if not request.url.startswith(self.server.url + "/"):
            self.faults.append(f"a request to {request.url}")

    def open(self, **state):
        self.page.goto(f"{self.server.url}/#{urlencode(state)}")
        self.settle()

    def settle(self):
        """Waits until every answer has come and no reply is being written."""
        expect(self.page.locator(".view")).to_be_visible()
        expect(self.page.locator('[aria-busy="true"], [data-writing="true"]')).to_have_count(0)

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()
        self.settle()

    def paste(self, request):
        self.press("Open")
        self.page.get_by_role("textbox", name="Request").fill(request)
        self.page.get_by_role("button", name="Open it", exact=True).click()
        expect(self.page.get_by_role("dialog")).to_have_count(0)
        self.settle()

    def card(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def tokens(self, name="Tokens"):
        return self.page.get_by_role("listbox", name=name, exact=True).get_by_role("option")

    def ids(self, name="Tokens"):
        return self.tokens(name).evaluate_all("tokens => tokens.map(token => Number(token.dataset.id))")

    def rows(self, table):
        """The text of each cell of the table with this class."""
        cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
        return self.page.locator(f"table.{table} tbody tr").evaluate_all(cells)
