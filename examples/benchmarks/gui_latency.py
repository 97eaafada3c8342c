"""Time the page from a change of a control to the new reconstruction on the screen.

Needs the test extra, and chromium on PATH. The page is as it opens: OMP on two test
images, of which the one shown is 512×512. Then OMP replaces a run of several minutes.
"""

import re
import shutil
import subprocess
import sys

import numpy as np
from playwright.sync_api import expect, sync_playwright

# Resolves one frame after the new picture has been decoded and drawn.
WATCH = """() => { window.shown = new Promise(resolve => {
    const picture = document.querySelector('img[alt=Reconstruction]');
    let start;
    for (const type of ['keydown', 'click'])
        addEventListener(type, e => start = e.timeStamp, {once: true, capture: true});
    picture.addEventListener('load', async () => {
        await picture.decode();
        requestAnimationFrame(() => requestAnimationFrame(
            () => resolve(performance.now() - start)));
    }, {once: true});
})}"""


def time_slider(page):
    slider = page.get_by_role("slider", name="Max iterations")
    times = []
    for key in ["ArrowRight"] * 12 + ["ArrowLeft"] * 12:
        page.wait_for_timeout(100)
        page.evaluate(WATCH)
        slider.press(key)
        times.append(page.evaluate("window.shown"))
    return times[2:]


def time_replacement(page):
    def press(name):
        page.get_by_role("button", name=name, exact=True).click()

    press("Sparse coding")
    press("As printed")
    times = []
    for count in range(2048, 2042, -1):
        press("Sparse coding")
        page.get_by_role("spinbutton", name="Samples").fill(str(count))
        page.wait_for_timeout(2000)
        page.evaluate(WATCH)
        press("OMP")
        times.append(page.evaluate("window.shown"))
    return times[1:]


def report(name, times):
    print(
        f"{name}: median {np.median(times):.0f} ms, "
        f"slowest of {len(times)} {max(times):.0f} ms"
    )


def toggle_colour(page, kind):
    page.get_by_role("tab", name="Data").click()
    page.get_by_role("switch", name="Convert to grey").click()
    page.get_by_text(f"6 {kind} images").wait_for()
    page.get_by_role("tab", name="Codec").click()
    wait_for_result(page)


def wait_for_result(page):
    expect(page.get_by_role("button", name="Save .mat")).to_be_enabled(timeout=120_000)


def main():
    start = "from skpatchcode.gui import serve; serve(port=0, show=False)"
    server = subprocess.Popen(
        [sys.executable, "-c", start], stdout=subprocess.PIPE, text=True
    )
    try:
        url = re.search(r"http://\S+", server.stdout.readline())[0]
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"),
                args=[
                    "--disable-gpu",
                    "--disable-quic",
                    "--no-first-run",
                    "--disable-background-networking",
                    "--disable-component-update",
                    "--disable-sync",
                ],
            )
            page = browser.new_page(viewport={"width": 1440, "height": 940})
            page.goto(url)
            wait_for_result(page)
            report("grey", time_slider(page))
            toggle_colour(page, "colour")
            report("colour", time_slider(page))
            toggle_colour(page, "grey")
            report("replacing a slow run", time_replacement(page))
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    main()
