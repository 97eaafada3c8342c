"""Time PooledPatchFeatures.transform beside NumPy, PyTorch and StackedPatchFeatures.

All work in float32, on every core. The peers have the same 1,600 atoms, with the
whitening already folded in, and batches that stay in cache.
"""

from functools import partial

import numpy as np
import torch
from harness import race
from numpy.lib.stride_tricks import sliding_window_view
from skimage import data
from sklearn.feature_extraction.image import extract_patches_2d
from torch.nn import functional

from skpatchcode import PooledPatchFeatures, StackedPatchFeatures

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


def compare(name, images, size):
    model = PooledPatchFeatures(patch_size=size, max_patches=10_000, random_state=0)
    model.fit(images if images.size > 10_000 else crops(50, 32))
    filters, biases = fold(model)
    calls = {
        "ours": partial(model.transform, images),
        "NumPy": partial(with_numpy, model, filters, biases, images),
        "PyTorch": partial(with_torch, model, filters, biases, images),
    }
    times, results = race(calls, rounds=4, seconds=1)
    print(name)
    for label, seconds in times.items():
        error = np.abs(results[label] - results["ours"]).max() / results["ours"].max()
        print(
            f"  {label:20} {len(images) / seconds:9,.1f} images a second  "
            f"{seconds / times['ours']:5.2f}x our time  differs by {error:.0e}"
        )


def compare_stacks(images):
    models = {
        "pooled": PooledPatchFeatures(random_state=0),
        "(100, 400)": StackedPatchFeatures((100, 400), mirror=True, random_state=0),
        "(400, 1600)": StackedPatchFeatures(mirror=True, random_state=0),
    }
    calls = {
        name: partial(m.fit(images).transform, images) for name, m in models.items()
    }
    times, _ = race(calls, rounds=5, seconds=5)
    print(f"Stacks with the mirror, on {len(images)} images")
    for name, seconds in times.items():
        print(
            f"  {name:20} {len(images) / seconds:9,.1f} images a second  "
            f"{seconds / times['pooled']:5.2f}x the time"
        )


def crops(count, side):
    photograph = data.astronaut()
    return extract_patches_2d(
        photograph, (side, side), max_patches=count, random_state=0
    )


if __name__ == "__main__":
    compare_stacks(crops(200, 32))
    compare("500 colour 32×32, 6×6 patches", crops(500, 32), 6)
    compare("One colour 32×32, 6×6 patches", crops(1, 32), 6)
    compare("One colour 512×512, 6×6 patches", data.astronaut()[None], 6)
    compare("30 colour 96×96, 8×8 patches", crops(30, 96), 8)
    compare("500 grey 28×28, 6×6 patches", crops(500, 28)[..., 1:2], 6)
