"""Measure SparseDenoiser's PSNR on 8-bit images with unclipped white Gaussian noise.

Usage: python examples/benchmarks/denoise_quality.py [--sigma 25] [--bm3d] IMAGE...
"""

import argparse
from pathlib import Path

import numpy as np
from skimage.io import imread
from skimage.metrics import peak_signal_noise_ratio

from skpatchcode import DCTDictionary, SparseDenoiser

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("images", nargs="+", type=Path)
parser.add_argument("--sigma", type=float, default=25)
parser.add_argument("--crop", type=int, help="keep a square of this side")
parser.add_argument("--bm3d", action="store_true", help="add the bm3d package")
arguments = parser.parse_args()
sigma = arguments.sigma


def estimates(noisy):
    for denoiser in (
        SparseDenoiser(random_state=0),
        SparseDenoiser(sigma=sigma, random_state=0),
        SparseDenoiser(DCTDictionary()),
        SparseDenoiser(refine=False, random_state=0),
    ):
        yield denoiser.fit_transform([noisy])[0]
    if arguments.bm3d:
        import bm3d

        method = bm3d.bm3d if noisy.ndim == 2 else bm3d.bm3d_rgb
        yield 255 * method(noisy / 255, sigma / 255)


def show(name, cells, form):
    print(f"{name:14}" + "".join(f"{cell:{form}}" for cell in cells), flush=True)


show("", ["default", "given sigma", "DCT", "refine=False", "bm3d"], ">13")
table = []
for path in arguments.images:
    clean = imread(path).astype(float)
    if side := arguments.crop:
        clean = clean[side // 2 :, side // 2 :][:side, :side]
    noisy = clean + np.random.default_rng(0).normal(0, sigma, clean.shape)
    table.append(
        [peak_signal_noise_ratio(clean, x, data_range=255) for x in estimates(noisy)]
    )
    show(path.name, table[-1], "13.2f")
show("mean", np.mean(table, axis=0), "13.2f")
