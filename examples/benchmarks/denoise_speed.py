"""Time SparseDenoiser, fit included, beside the bm3d package, and measure its memory.

Usage: python examples/benchmarks/denoise_speed.py [--large grey|colour|volume]
"""

import argparse
import time
import tracemalloc

import joblib
import numpy as np
from harness import large_photograph, race
from scipy import ndimage
from skimage import data
from skimage.metrics import peak_signal_noise_ratio

from skpatchcode import DCTDictionary, SparseDenoiser

SIGMA = 25


def with_noise(clean):
    noise = np.random.default_rng(0).standard_normal(clean.shape, np.float32)
    return clean.astype(np.float32) + SIGMA * noise


def compare(clean):
    import bm3d

    noisy, profile = with_noise(clean), bm3d.BM3DProfile()
    profile.num_threads = joblib.cpu_count()
    ours = {
        "default": SparseDenoiser(random_state=0),
        "DCT": SparseDenoiser(DCTDictionary()),
        "DCT, refine=False": SparseDenoiser(DCTDictionary(), refine=False),
    }
    ours["default"].fit_transform([noisy[100:228, 200:328]])
    calls = {"bm3d": lambda: 255 * bm3d.bm3d(noisy / 255, SIGMA / 255, profile)} | {
        name: lambda each=each: each.fit_transform([noisy])[0]
        for name, each in ours.items()
    }
    times, results = race(calls)
    for name, seconds in times.items():
        psnr = peak_signal_noise_ratio(1.0 * clean, results[name], data_range=255)
        print(
            f"{name:18}{seconds:6.2f} s {times['bm3d'] / seconds:5.1f}x {psnr:6.2f} dB"
        )


def measure_large(kind):
    if kind == "volume":
        blobs = np.float32(data.binary_blobs(64, 0.2, 3, rng=0))
        clean, size = (
            np.tile(200 * ndimage.gaussian_filter(blobs, 1), (4, 4, 4)),
            (4,) * 3,
        )
    elif kind == "colour":
        clean, size = np.tile(data.astronaut(), (6, 8, 1))[:3000, :4000], 8
    else:
        clean, size = 255 * large_photograph(3000, 4000), 8
    noisy = with_noise(clean)
    denoiser = SparseDenoiser(patch_size=size, random_state=0)
    denoiser.fit_transform([noisy[:64, :64]])
    tracemalloc.start()
    start = time.perf_counter()
    (result,) = denoiser.set_params(verbose=True).fit_transform([noisy])
    extra = tracemalloc.get_traced_memory()[1] - result.nbytes
    print(
        f"{time.perf_counter() - start:.0f} s, {extra / 1e6:.0f} MB beyond in and out"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", choices=["grey", "colour", "volume"])
    if kind := parser.parse_args().large:
        measure_large(kind)
    else:
        compare(data.camera())
