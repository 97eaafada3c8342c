"""Compare the default denoiser with one that is told about noise that is not white.

Each 8-bit colour photograph gives one square crop. "Told" is the true Anscombe
transform for photon noise, and otherwise the best of several values of sigma.

Usage: python examples/benchmarks/denoise_real.py [--side 192] IMAGE...
"""

import argparse
import io
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.color import rgb2gray
from skimage.io import imread
from skimage.metrics import peak_signal_noise_ratio

from skpatchcode import SparseDenoiser

random = np.random.default_rng(0)


def white(image, sigma):
    return image + random.normal(0, sigma, image.shape)


def demosaic(image):
    known = np.zeros(image.shape)
    known[::2, ::2, 0] = known[1::2, 1::2, 2] = 1
    known[::2, 1::2, 1] = known[1::2, ::2, 1] = 1
    kernel = np.outer([1, 2, 1], [1, 2, 1])[..., None]
    between = ndimage.convolve(image * known, kernel) / ndimage.convolve(known, kernel)
    return np.where(known, image, between)


def jpeg(image):
    file = io.BytesIO()
    picture = Image.fromarray(image.round().clip(0, 255).astype(np.uint8))
    picture.save(file, "JPEG", quality=50)
    return np.asarray(Image.open(file))


def enlarge(image):
    quarter = image[: len(image) // 2, : len(image) // 2]
    return ndimage.zoom(quarter, 2, order=1, mode="reflect", grid_mode=True)


def told(noisy, *sigmas):
    denoiser = SparseDenoiser(sigma=sigmas[0], random_state=0).fit([noisy])
    return [denoiser.set_params(sigma=each).transform([noisy])[0] for each in sigmas]


def photons(grey, peak, gain=1, offset=0, read=0):
    mean, extra = grey * peak / 255, (read / gain) ** 2
    noisy = white(random.poisson(mean) * gain + offset, read).round()
    root = 2 * np.sqrt(np.maximum((noisy - offset) / gain + 3 / 8 + extra, 0))
    oracle = (told(root, 1)[0] ** 2 / 4 - 1 / 8 - extra) * gain + offset
    return noisy.astype(np.uint16), mean * gain + offset, peak * gain, [oracle]


def cases(colour, sigma):
    """Yield each kind's name, noisy and clean images, peak, and told estimates."""
    grey = 255 * rgb2gray(colour / 255)
    yield "Poisson counts", *photons(grey, 700 / sigma)
    yield "gain, offset, read noise", *photons(grey, 1500 / sigma, 9, 500, 25)
    noisy = demosaic(white(colour, sigma))
    sigmas = sigma * np.array([0.85, 1.05, 1.3])
    yield "demosaiced", noisy, demosaic(colour), 255, told(noisy, *sigmas)
    noisy = jpeg(white(grey, sigma))
    yield "JPEG", noisy, grey, 255, told(noisy, *sigmas)
    noisy = enlarge(white(grey, sigma))
    yield "enlarged", noisy, enlarge(grey), 255, told(noisy, *1.15 * sigmas)
    noisy = white(grey, sigma)
    noisy[-20:] = grey[-20:] = np.linspace(0, 255, len(grey)).round()
    yield "scale bar", noisy, grey, 255, told(noisy, sigma)
    alpha = np.add.outer(*[np.linspace(0, 127, len(grey))] * 2).round()
    noisy = white(colour, sigma)
    without = np.dstack([told(noisy, sigma)[0], alpha])
    yield "alpha", np.dstack([noisy, alpha]), np.dstack([colour, alpha]), 255, [without]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("images", nargs="+", type=Path)
parser.add_argument("--side", type=int, default=192)
arguments = parser.parse_args()

table = defaultdict(list)
for path in arguments.images:
    colour = imread(path)[128:, 128:][: arguments.side, : arguments.side].astype(float)
    for name, noisy, clean, peak, others in cases(colour, random.uniform(9, 24)):
        (default,) = SparseDenoiser(random_state=0).fit_transform([noisy])
        scores = [
            peak_signal_noise_ratio(clean, each.astype(float), data_range=peak)
            for each in (noisy, default, *others)
        ]
        table[name].append([*scores[:2], max(scores[2:])])

print(f"{'':26}  noisy default    told  default less told, per image")
for name, rows in table.items():
    means = "".join(f"{mean:8.1f}" for mean in np.mean(rows, axis=0))
    print(f"{name:25}{means} ", *(f"{row[1] - row[2]:+.1f}" for row in rows))
