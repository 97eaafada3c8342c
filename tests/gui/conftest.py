import re
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE = 120_000  # ms: the first run compiles the kernels.


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A server of our own, which must log no error."""
    log = tmp_path_factory.mktemp("server") / "stderr"
    start = "from skpatchcode.gui import serve; serve(port=0, show=False)"
    with (
        log.open("w") as stderr,
        subprocess.Popen(
            [sys.executable, "-c", start],
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        ) as server,
    ):
        try:
            address = re.search(r"http://\S+", server.stdout.readline())
            assert address, log.read_text()
            server.url = address[0]
            yield server
        finally:
            server.terminate()
    assert "Traceback" not in log.read_text(), log.read_text()


@pytest.fixture(scope="module")
def url(server):
    return server.url


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def page(browser, url):
    """An open page, which must throw nothing and load nothing from elsewhere."""
    page = browser.new_page(
        viewport={"width": 1440, "height": 1000},
        permissions=["clipboard-read", "clipboard-write"],
    )
    page.set_default_timeout(PATIENCE)
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url)
    expect(page.get_by_role("button", name="Save .mat")).to_be_enabled()
    yield page
    page.close()
    assert not errors
    assert not [each for each in requests if not each.startswith((url, "blob:"))]
