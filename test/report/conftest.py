import shutil
from contextlib import ExitStack, contextmanager

import pytest


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium")
    if not program:
        pytest.fail("the report's tests need Chromium: run `make browser`")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def open_report(browser):
    """Opens a folder's report. Any console message, error, dialog or request fails the test."""

    @contextmanager
    def watched(folder):
        address, trouble = (folder / "report.html").as_uri(), []
        with browser.new_context(viewport={"width": 1280, "height": 900}, offline=True) as context:
            page = context.new_page()
            for event in ("console", "pageerror", "dialog"):
                page.on(event, lambda what: trouble.append(str(what)))
            page.on("request", lambda sent: sent.url == address or trouble.append(sent.url))
            page.goto(address)
            yield page
        assert not trouble

    with ExitStack() as stack:
        yield lambda folder: stack.enter_context(watched(folder))
