"""Measure the figures in docs/performance.md, and write them there.

    pip install ".[bench]"
    python examples/benchmarks/performance.py [section ...]

On the page, a section lies between the comments ``<!-- name -->`` and ``<!-- end -->``.
"""

import os
import re
import subprocess
import sys
from functools import partial
from importlib.metadata import version
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import encoders
import everything
import whole_images
from harness import large_photograph, race
from llvmlite.binding import get_host_cpu_name
from threadpoolctl import threadpool_info

from skpatchcode._kernels.lanes import CPU_FEATURES

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+avx,+sse4.2,+bmi,+bmi2",
}
ROUND_TRIP = """
import time
from skimage import data
from skpatchcode import make_codec
codec, images, start = make_codec(), [data.camera()], time.process_time()
codec.inverse_transform(codec.fit_transform(images))
print(time.process_time() - start)
"""


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def machine():
    widest = "with" if "+avx512f" in CPU_FEATURES else "without"
    kernels = {library.get("architecture") for library in threadpool_info()} - {None}
    names = "spams-bin", "dictlearn", "scikit-learn"
    cores = f"{encoders.THREADS} core{'s' * (encoders.THREADS > 1)}"
    return (
        f"Measured on {cores} (`{get_host_cpu_name()}`, {widest} AVX-512), with "
        f"OpenBLAS's {' and '.join(sorted(kernels))} kernels, beside\n"
        f"{', '.join(f'{name} {version(name)}' for name in names)}."
    )


def many_rows():
    rows, notes = [], []
    for job, (title, *_) in encoders.JOBS.items():
        results = encoders.run(job)
        for peer in dict.fromkeys(result.peer for result in results):
            cells = [encoders.summary(results, peer, kind) for kind in encoders.DTYPES]
            rows.append([title, peer, *cells])
        for side in sorted({result.worse for result in results} - {""}):
            ratios = [result.speed_up for result in results if result.worse == side]
            cases = f"{len(ratios)} of {len(results)}"
            notes.append([title, side, cases, encoders.spread(ratios)])
    tables = [table(["Encoder", "Peer", *encoders.DTYPES], rows)]
    if notes:
        header = ["Left out", "Poorer answer", "Cases", "Speed-up there"]
        tables.append(table(header, notes))
    return "\n\n".join(tables)


def avx2():
    """Run the two main jobs again, in a process that has no wider instructions."""
    if "+avx2" not in CPU_FEATURES:
        return "Not measured: this CPU has no AVX2."
    command = [sys.executable, encoders.__file__, "omp", "l1"]
    output = subprocess.check_output(command, env=os.environ | AVX2, text=True)
    print(output)
    rows = [
        [encoders.JOBS[job][0], *re.findall(f"{job} in .* beside SPAMS: (.*)", output)]
        for job in ("omp", "l1")
    ]
    return table(["Beside SPAMS", *encoders.DTYPES], rows)


def few_rows():
    ratios = {}
    for (job, count), size, dtype in product(
        [("omp", 8), ("l1", 20)], encoders.SIZES, encoders.DTYPES
    ):
        case, _ = encoders.make_case(job, size, count, dtype)
        for n_rows in (1, 100):
            sides = {"ours": case.ours, **case.peers}
            calls = {n: partial(code, case.rows[:n_rows]) for n, code in sides.items()}
            calls["ours"]()
            times, _ = race(calls, 2, seconds=0.1, burst=10, pause=0)
            ratios.setdefault((job, n_rows), []).append(times["SPAMS"] / times["ours"])
    rows = [
        [encoders.JOBS[job][0], *(encoders.spread(ratios[job, n]) for n in (1, 100))]
        for job in ("omp", "l1")
    ]
    return table(["Encoder", "1 row", "100 rows"], rows)


def codec():
    rows = [
        [title, f"{1000 * t['ours']:.0f} ms", f"{t['peer'] / t['ours']:.1f}"]
        for title, t in whole_images.codec()
    ]
    return table(["Image", "Time", "Speed-up"], rows)


def budget():
    costs = {}
    for title, times in whole_images.budget():
        cost = times["compression_ratio"] / times["n_nonzero_coefs"]
        costs.setdefault(title.rpartition(", ")[0], []).append(f"{cost:.1f}")
    rows = [[images, *both] for images, both in costs.items()]
    return table(["Images", "4 per patch", "8 per patch"], rows)


def steps():
    rows = []
    for name, ours, plain in everything.cases(large_photograph(2400, 3200)[None]):
        if plain:
            ours()  # Compile.
            times, _ = race({"ours": ours, "plain": plain}, seconds=0.5)
            rows.append([name, f"{times['plain'] / times['ours']:.1f}"])
    return table(["Step", "Speed-up"], rows)


def first_use():
    with TemporaryDirectory() as cache:
        command = [sys.executable, "-c", ROUND_TRIP]
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        cold, warm = (
            float(subprocess.check_output(command, env=environment)) for _ in range(2)
        )
    return (
        f"A default codec's first round trip takes {cold:.0f} s of CPU time, and\n"
        f"{warm:.1f} s in later processes, imports aside."
    )


if __name__ == "__main__":
    sections = machine, many_rows, avx2, few_rows, codec, budget, steps, first_use
    for section in sections:
        if section.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            print(figures := section(), end="\n\n", flush=True)
            before, opening, _, after = re.split(
                f"(<!-- {section.__name__} -->)(.*?)(?=<!-- end -->)",
                PAGE.read_text(encoding="utf-8"),
                flags=re.DOTALL,
            )
            text = f"{before}{opening}\n\n{figures}\n\n{after}"
            PAGE.write_text(text, encoding="utf-8")
