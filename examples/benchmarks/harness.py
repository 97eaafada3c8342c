"""What the benchmarks share: the peers' best kernels, real patches, and a race.

Importing this restarts a benchmark with the OpenBLAS settings that suit the CPU.
"""

import os
import sys
import time
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from skimage import color, data

from skpatchcode._kernels.lanes import CPU_FEATURES

PATCH_SHAPES = {64: (8, 8), 108: (6, 6, 3), 256: (16, 16), 784: (28, 28)}
BLAS_KERNELS = {"+avx512f": "SkylakeX", "+avx2": "Haswell"}


def give_peers_their_best_kernels():
    """Match OpenBLAS to the instructions that our kernels get, whatever was set.

    SPAMS bundles a version that takes newer CPUs for ones from before AVX. It reads the
    variables as it loads, which may have happened already.
    """
    best = [name for flag, name in BLAS_KERNELS.items() if flag in CPU_FEATURES]
    was_capped = os.environ.pop("OPENBLAS_L2_SIZE", None)
    if best and (was_capped or os.environ.get("OPENBLAS_CORETYPE") != best[0]):
        os.environ["OPENBLAS_CORETYPE"] = best[0]
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


if sys.argv[0].endswith(".py") and Path(sys.argv[0]).with_name("harness.py").exists():
    give_peers_their_best_kernels()


def race(calls, rounds=3, seconds=2.0, burst=1, pause=0.1):
    """Run named calls in turn; return each one's best time, and its last result.

    A turn is ``burst`` runs. A call sits out once it has used up ``seconds``.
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
def problem(length, n_atoms, n_rows):
    """Return patches, and unit atoms that come from other photographs."""
    rng = np.random.default_rng(0)
    sources = data.coffee(), data.rocket(), data.immunohistochemistry()
    atoms = sample_patches(sources, length, n_atoms, rng)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    targets = data.astronaut(), data.chelsea(), data.stereo_motorcycle()[0]
    return sample_patches(targets, length, n_rows, rng), atoms


def large_photograph(height, width):
    """Return a grey float32 photograph of any size, by mirroring a bundled one."""
    image = color.rgb2gray(data.stereo_motorcycle()[0]).astype(np.float32)
    return np.pad(image, [(0, height), (0, width)], "symmetric")[:height, :width].copy()
