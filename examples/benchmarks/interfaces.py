"""Time the library as a user meets it: in a new process, on Dask and in a browser."""

import os
import re
import shutil
import subprocess
import sys
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
from harness import main, print_table, resident_megabytes, timed

from skpatchcode import OMPEncoder, PooledPatchFeatures

ROUND_TRIP = """
import time
from skimage import data
from skpatchcode import make_codec
codec, images, start = make_codec(), [data.camera()], time.process_time()
codec.inverse_transform(codec.fit_transform(images))
print(time.process_time() - start)
"""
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


def first_use():
    """Time a default codec's first round trip, with and without cached kernels."""
    with TemporaryDirectory() as cache:
        command = [sys.executable, "-c", ROUND_TRIP]
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        cold, warm = (
            float(subprocess.check_output(command, env=environment)) for _ in range(2)
        )
    print(
        f"A default codec's first round trip takes {cold:.0f} s of CPU time, and\n"
        f"{warm:.1f} s in later processes, imports aside."
    )


def count_results(estimator, X):
    """Fit and transform a Dask array, and return how many rows the result has."""
    result, meta = estimator.fit_transform(X), np.empty((0, 0), int)
    counts = result.map_blocks(
        lambda chunk: np.array([[chunk.shape[0]]]), chunks=(1, 1), meta=meta
    )
    return counts.sum().compute()


def out_of_core(gigabytes: float = 10):
    """Fit and code a Dask array on two workers that are limited to 1 GB each."""
    import dask.array as da
    from distributed import Client

    omp = OMPEncoder(n_nonzero_coefs=4, random_state=0)
    pooled = PooledPatchFeatures(n_components=64, stride=2, random_state=0)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    rng, rows = da.random.default_rng(0), []
    with Client(n_workers=2, memory_limit=10**9, **options) as client:
        for estimator, shape in [(omp, (64,)), (pooled, (32, 32, 3))]:
            n_samples = int(np.ceil(gigabytes * 1e9 / (4 * np.prod(shape))))
            chunks = n_samples // 400, *shape
            X = rng.random((n_samples, *shape), np.float32, chunks=chunks)
            seconds, n_results = timed(partial(count_results, estimator, X))
            if n_results != n_samples:
                raise SystemExit("Some samples are missing from the result.")
            peak = max(client.run(resident_megabytes).values())
            rows.append([type(estimator).__name__, seconds, peak])
    print_table(["Estimator", "Time (s)", "Workers' peak (MB)"], rows, digits=0)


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


def toggle_colour(page, kind):
    page.get_by_role("tab", name="Data").click()
    page.get_by_role("switch", name="Convert to grey").click()
    page.get_by_text(f"6 {kind} images").wait_for()
    page.get_by_role("tab", name="Codec").click()
    wait_for_result(page)


def wait_for_result(page):
    from playwright.sync_api import expect

    expect(page.get_by_role("button", name="Save .mat")).to_be_enabled(timeout=120_000)


def time_changes(page):
    """Yield the name of each change, and its times in milliseconds."""
    wait_for_result(page)
    yield "Max iterations, grey", time_slider(page)
    toggle_colour(page, "colour")
    yield "Max iterations, colour", time_slider(page)
    toggle_colour(page, "grey")
    yield "From a slow run to OMP", time_replacement(page)


def gui():
    """Time the page from a change of a control to the new picture on the screen.

    This needs the test extra, and chromium on PATH. The page is as it opens, with OMP
    on two test images. Then OMP replaces a run of several minutes.
    """
    from playwright.sync_api import sync_playwright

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
            rows = ([name, np.median(ms), max(ms)] for name, ms in time_changes(page))
            print_table(["Change", "Median (ms)", "Slowest (ms)"], rows, digits=0)
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    main(__doc__, first_use, out_of_core, gui)
