"""What the benchmarks share: the command line, timing, memory, tables and data."""

import os
import re
import sys
import time
import tracemalloc
from functools import cache
from importlib import import_module
from itertools import chain, product
from pathlib import Path

import joblib
import lazy_loader
import numba
import numpy as np
import typer
from llvmlite.binding import get_host_cpu_features
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from skimage import color, data, metrics

THREADS = joblib.cpu_count()
CPU_FEATURES = numba.config.CPU_FEATURES or get_host_cpu_features().flatten()
BLAS_KERNELS = {"+avx512f": "SkylakeX", "+avx2": "Haswell"}
PATCH_SHAPES = {64: (8, 8), 108: (6, 6, 3), 256: (16, 16), 784: (28, 28)}


def main(description, *tables):
    """Run the table that the command line names. Its parameters are the options."""
    restart_with_best_blas()
    app = typer.Typer(help=description, add_completion=False, rich_markup_mode=None)
    for table in tables:
        app.command()(table)
    app()


def restart_with_best_blas():
    """Give the peers our threads, and BLAS kernels for the instructions that we get.

    SPAMS bundles an OpenBLAS that takes newer CPUs for ones from before AVX. It reads
    the variables as it loads, so the script has to start again if they were different.
    """
    wanted = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(THREADS))
    if best := [name for flag, name in BLAS_KERNELS.items() if flag in CPU_FEATURES]:
        wanted["OPENBLAS_CORETYPE"] = best[0]
    environment = os.environ | wanted
    environment.pop("OPENBLAS_L2_SIZE", None)
    if environment != os.environ:
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)


def import_peer(name):
    """Import a package before any timing. A missing one raises on its first use."""
    try:
        return import_module(name)
    except ModuleNotFoundError:
        return lazy_loader.load(name)


def race(calls, rounds=3, seconds=2.0, burst=1, pause=0.1):
    """Run named calls in turn; return each one's best time, and its last result.

    A turn is ``burst`` runs. A call is skipped once it has used up ``seconds``.
    """
    times, results = {name: [] for name in calls}, {}
    for _, (name, call) in product(range(rounds), calls.items()):
        for _ in range(burst):
            if sum(times[name]) < seconds:
                results.pop(name, None)
                start = time.perf_counter()
                results[name] = call()
                times[name].append(time.perf_counter() - start)
                if times[name][-1] > 0.02:
                    time.sleep(pause)  # BLAS and OpenMP threads spin after their work.
    return {name: min(spent) for name, spent in times.items()}, results


def timed(call, rounds=1):
    """Return one call's best time, and its last result."""
    times, results = race({"call": call}, rounds, seconds=np.inf, pause=0)
    return times["call"], results["call"]


def allocated_megabytes(call):
    """Return the peak of the memory that a call allocates, and the call's result."""
    tracemalloc.start()
    result = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6, result


def resident_megabytes(peak=True):
    """Return this process's peak or present resident size, from Linux's /proc."""
    field, status = "VmHWM" if peak else "VmRSS", Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) * 1024 / 1e6


def print_table(header, rows, digits=2):
    """Print a Markdown table, each row as it comes, with floats to ``digits``."""
    widths = [32, *(max(len(title), 8) for title in header[1:])]
    for row in chain([header, ["-" * width for width in widths]], rows):
        cells = [
            (f"{cell:.{digits}f}" if isinstance(cell, float) else str(cell)).ljust(size)
            for cell, size in zip(row, widths, strict=True)
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
    print()


def read_image(file):
    return np.array(Image.open(file))


def psnr(clean, estimate, peak=255):
    pair = np.asarray(clean, float), np.asarray(estimate, float)
    return metrics.peak_signal_noise_ratio(*pair, data_range=peak)


def training_photographs():
    return data.coffee(), data.rocket(), data.immunohistochemistry()


def held_out_photographs():
    return data.astronaut(), data.chelsea(), data.stereo_motorcycle()[0]


def sample_patches(photographs, length, count, rng):
    """Return mean-free patches in 0-1 from random places, none of them flat."""
    shape, drawn = PATCH_SHAPES[length], []
    for photograph in photographs:
        image = photograph / 255 if len(shape) == 3 else color.rgb2gray(photograph)
        windows = sliding_window_view(image, shape)
        y, x = rng.integers(windows.shape[:2], size=(count // 2 + 50, 2)).T
        drawn.append(windows[y, x].reshape(-1, length))
    rows = rng.permutation(np.concatenate(drawn))
    rows -= rows.mean(axis=1, keepdims=True)
    return rows[np.linalg.norm(rows, axis=1) > 1e-2][:count]


@cache
def patches_and_atoms(length, n_atoms, n_rows):
    """Return patches, and unit atoms that come from other photographs."""
    rng = np.random.default_rng(0)
    atoms = sample_patches(training_photographs(), length, n_atoms, rng)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    return sample_patches(held_out_photographs(), length, n_rows, rng), atoms


def large_photograph(height, width):
    """Return a grey float32 photograph of any size, by mirroring a bundled one."""
    image = color.rgb2gray(data.stereo_motorcycle()[0]).astype(np.float32)
    return np.pad(image, [(0, height), (0, width)], "symmetric")[:height, :width].copy()
