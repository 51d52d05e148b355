import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.server import Site

CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
PATIENCE = 15_000


# Not for the whole session: while Playwright is open, this thread cannot run async tests.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need Chromium: apt-get install chromium"
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path).start()
    yield site
    site.stop()


@pytest.fixture
def expected_errors():
    """Patterns of the failed requests that a test provokes, which Chromium always logs."""
    return []


@pytest.fixture
def page(browser, site, expected_errors):
    """Fails its test on any other console error, and on a request to anywhere but the server."""
    context = browser.new_context(base_url=site.url, viewport={"width": 1280, "height": 800})
    context.set_default_timeout(PATIENCE)
    page, errors, addresses = context.new_page(), [], []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(f"uncaught: {error.stack}"))
    page.on("request", lambda request: addresses.append(request.url))
    yield page
    context.close()
    assert [text for text in errors if not any(re.search(p, text) for p in expected_errors)] == []
    assert [address for address in addresses if not address.startswith(site.url)] == []
