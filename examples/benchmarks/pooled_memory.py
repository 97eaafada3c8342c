"""Measure the memory that the feature extractors need beyond their input and output.

Each case runs in a new process, and reads the peak resident size from Linux's /proc.
Loading the compiled kernels is counted.
"""

import re
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np

from skpatchcode import OMPEncoder, PooledPatchFeatures, StackedPatchFeatures

MODELS = {
    "stacked": StackedPatchFeatures(mirror=True),
    "pooled": PooledPatchFeatures(),
    "omp": PooledPatchFeatures(OMPEncoder(n_nonzero_coefs=2), split_sign=True),
}
SHAPES = [(50_000, 32, 32, 3), (1, 3000, 4000, 3)]


def megabytes(field):
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) * 1024 / 1e6


def measure(name, shape):
    images = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    before = megabytes("VmRSS")
    model = MODELS[name].set_params(random_state=0)
    output = model.fit_transform(images).nbytes / 1e6
    extra = megabytes("VmHWM") - before - output
    return f"{name:8} {shape!s:20} output {output:6,.0f} MB, and {extra:4.0f} MB more"


if __name__ == "__main__":
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for line in pool.map(measure, *zip(*product(MODELS, SHAPES), strict=True)):
            print(line, flush=True)
