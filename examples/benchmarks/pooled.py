"""Time PooledPatchFeatures.transform beside NumPy, PyTorch and a bare matrix product.

All work in float32, on every core, with the same 1,600 atoms. The peers are given the
whitening already folded into the atoms, and batches that stay in cache.
"""

from functools import partial
from unittest import mock

import numpy as np
import torch
from harness import race
from numpy.lib.stride_tricks import sliding_window_view
from skimage import data
from sklearn.feature_extraction.image import extract_patches_2d
from torch.nn import functional

from skpatchcode import PooledPatchFeatures
from skpatchcode._features import kernels as pooling
from skpatchcode._features import toom_cook

# Patches in a peer's batch. Larger and smaller ones were slower.
BATCH = 400


def fold(model):
    filters = model.encoder_.components_ @ model.whitening_
    biases = filters @ model.mean_
    filters -= filters.mean(axis=1, keepdims=True)
    return filters.astype(np.float32), biases.astype(np.float32)


def quadrants(images, size):
    """Yield each quadrant's row and column, and its pixels in batches of images."""
    spans = [np.array_split(range(n - size + 1), 2) for n in images.shape[1:3]]
    for row, column in np.ndindex(2, 2):
        tops, lefts = spans[0][row], spans[1][column]
        step = max(1, round(BATCH / (len(tops) * len(lefts))))
        for first in range(0, len(images), step):
            chosen = slice(first, first + step)
            for band in np.array_split(tops, len(tops) * len(lefts) // BATCH + 1):
                down = slice(band[0], band[-1] + size)
                across = slice(lefts[0], lefts[-1] + size)
                yield (chosen, row, column), images[chosen, down, across]


def with_numpy(model, filters, biases, images):
    size, out = model.patch_size, np.zeros((len(images), 2, 2, 2, len(filters)), "f4")
    for place, pixels in quadrants(images, size):
        windows = sliding_window_view(pixels, (size, size, pixels.shape[3]), (1, 2, 3))
        patches = windows.reshape(-1, filters.shape[1]).astype(np.float32)
        patches /= np.sqrt(
            patches.var(1, ddof=1, keepdims=True) + model.variance_floor_
        )
        responses = (patches @ filters.T).reshape(len(pixels), -1, len(filters))
        for sign, shift in enumerate([biases + 0.25, biases - 0.25]):
            excess = shift - responses if sign else responses - shift
            out[*place, sign] += np.maximum(excess, 0, out=excess).sum(axis=1)
    return out.reshape(len(images), -1)


@torch.inference_mode()
def with_torch(model, filters, biases, images):
    size, out = model.patch_size, torch.zeros(len(images), 2, 2, 2, len(filters))
    filters, biases = torch.from_numpy(filters.T.copy()), torch.from_numpy(-biases)
    for place, pixels in quadrants(torch.from_numpy(images).float(), size):
        windows = pixels.unfold(1, size, 1).unfold(2, size, 1).movedim(3, 5)
        patches = windows.reshape(-1, len(filters))
        patches = patches * (patches.var(1, True, True) + model.variance_floor_).rsqrt()
        responses = torch.addmm(biases, patches, filters)
        responses = responses.view(len(pixels), -1, len(biases))
        out[*place, 0] += functional.relu_(responses - 0.25).sum(1)
        out[*place, 1] += functional.relu_(-0.25 - responses).sum(1)
    return out.flatten(1).numpy()


def without_toom_cook(model, images):
    def plain(height, row_length, adjacent):
        return toom_cook.choose_scheme(height, row_length, False)

    with mock.patch.object(pooling, "choose_scheme", plain):
        return model.transform(images)


def product_rate():
    """Return the multiply-adds a second of the best large float32 matrix product."""
    a = np.random.default_rng(0).random((3072, 3072), np.float32)
    b = torch.from_numpy(a)
    times, _ = race({"NumPy": lambda: a @ a, "PyTorch": lambda: b @ b}, rounds=6)
    return 3072**3 / min(times.values())


def compare(name, images, size, limit):
    model, plain = (
        PooledPatchFeatures(patch_size=size, max_patches=10_000, random_state=0).fit(
            images if images.size > 10_000 else crops(50, 32)
        )
        for _ in range(2)
    )
    filters, biases = fold(model)
    calls = {
        "ours": partial(model.transform, images),
        "ours, plain product": partial(without_toom_cook, plain, images),
        "NumPy": partial(with_numpy, model, filters, biases, images),
        "PyTorch": partial(with_torch, model, filters, biases, images),
    }
    times, results = race(calls, rounds=4, seconds=1)
    n_patches = (images.shape[1] - size + 1) * (images.shape[2] - size + 1)
    print(
        f"{name}; the product allows {limit / n_patches / filters.size:,.1f} a second"
    )
    for label, seconds in times.items():
        error = np.abs(results[label] - results["ours"]).max() / results["ours"].max()
        print(
            f"  {label:20} {len(images) / seconds:9,.1f} images a second  "
            f"{seconds / times['ours']:5.2f}x our time  differs by {error:.0e}"
        )


def crops(count, side):
    photograph = data.astronaut()
    return extract_patches_2d(
        photograph, (side, side), max_patches=count, random_state=0
    )


if __name__ == "__main__":
    limit = product_rate()
    print(f"Matrix product: {2 * limit / 1e9:.0f} GFLOP/s")
    compare("500 colour 32×32, 6×6 patches", crops(500, 32), 6, limit)
    compare("One colour 32×32, 6×6 patches", crops(1, 32), 6, limit)
    compare("One colour 512×512, 6×6 patches", data.astronaut()[None], 6, limit)
    compare("30 colour 96×96, 8×8 patches", crops(30, 96), 8, limit)
    compare("500 grey 28×28, 6×6 patches", crops(500, 28)[..., 1:2], 6, limit)
