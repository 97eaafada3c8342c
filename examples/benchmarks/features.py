"""Measure the time and memory of PooledPatchFeatures and StackedPatchFeatures."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

import numpy as np
from harness import import_peer, main, print_table, race, resident_megabytes
from numpy.lib.stride_tricks import sliding_window_view
from skimage import data
from sklearn.feature_extraction.image import extract_patches_2d

from skpatchcode import OMPEncoder, PooledPatchFeatures, StackedPatchFeatures

torch = import_peer("torch")

# Patches in a peer's batch. Larger and smaller ones were slower.
BATCH = 400


def crops(count, side):
    shape = side, side
    return extract_patches_2d(
        data.astronaut(), shape, max_patches=count, random_state=0
    )


def fold(model):
    """Return filters and biases that centre, whiten and correlate in one product."""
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


def with_torch(model, filters, biases, images):
    size, out = model.patch_size, torch.zeros(len(images), 2, 2, 2, len(filters))
    filters, biases = torch.from_numpy(filters.T.copy()), torch.from_numpy(-biases)
    for place, pixels in quadrants(torch.from_numpy(images).float(), size):
        windows = pixels.unfold(1, size, 1).unfold(2, size, 1).movedim(3, 5)
        patches = windows.reshape(-1, len(filters))
        patches = patches * (patches.var(1, True, True) + model.variance_floor_).rsqrt()
        responses = torch.addmm(biases, patches, filters)
        responses = responses.view(len(pixels), -1, len(biases))
        out[*place, 0] += torch.relu_(responses - 0.25).sum(1)
        out[*place, 1] += torch.relu_(-0.25 - responses).sum(1)
    return out.flatten(1).numpy()


def compare(title, images, size):
    model = PooledPatchFeatures(patch_size=size, max_patches=10_000, random_state=0)
    model.fit(images if images.size > 10_000 else crops(50, 32))
    filters, biases = fold(model)
    calls = {
        "ours": partial(model.transform, images),
        "NumPy": partial(with_numpy, model, filters, biases, images),
        "PyTorch": partial(
            torch.inference_mode()(with_torch), model, filters, biases, images
        ),
    }
    times, results = race(calls, rounds=4, seconds=1)
    for name, seconds in times.items():
        error = np.abs(results[name] - results["ours"]).max() / results["ours"].max()
        rate = len(images) / seconds
        yield title, name, rate, seconds / times["ours"], f"{error:.0e}"


def pooled():
    """Time PooledPatchFeatures.transform beside NumPy and PyTorch.

    All work in float32, on every core. The peers have the same 1,600 atoms, with the
    whitening already folded in, and batches that stay in cache.
    """
    cases = [
        ("500 colour 32×32, 6×6 patches", crops(500, 32), 6),
        ("One colour 32×32, 6×6 patches", crops(1, 32), 6),
        ("One colour 512×512, 6×6 patches", data.astronaut()[None], 6),
        ("30 colour 96×96, 8×8 patches", crops(30, 96), 8),
        ("500 grey 28×28, 6×6 patches", crops(500, 28)[..., 1:2], 6),
    ]
    header = ["Images", "Method", "Images a second", "Time over ours", "Differs by"]
    print_table(header, (row for case in cases for row in compare(*case)))


def stacked():
    """Time transform on 200 colour images of 32×32, for one layer and for two."""
    images = crops(200, 32)
    models = {
        "pooled": PooledPatchFeatures(random_state=0),
        "(100, 400)": StackedPatchFeatures((100, 400), mirror=True, random_state=0),
        "(400, 1600)": StackedPatchFeatures(mirror=True, random_state=0),
    }
    calls = {
        name: partial(models[name].fit(images).transform, images) for name in models
    }
    times, _ = race(calls, rounds=5, seconds=5)
    rows = [[name, 1000 * seconds / len(images)] for name, seconds in times.items()]
    print_table(["Features", "ms per image"], rows)


def measure_memory(model, shape):
    images = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    before = resident_megabytes(peak=False)
    output = model.fit_transform(images).nbytes / 1e6
    return output, resident_megabytes() - before - output


def memory(n_images: int = 50_000, height: int = 3000, width: int = 4000):
    """Measure the memory beyond input and output, on many images and a large one.

    Each case runs in a new process, so loading the compiled kernels is counted.
    """
    omp = OMPEncoder(n_nonzero_coefs=2)
    models = {
        "stacked": StackedPatchFeatures(mirror=True, random_state=0),
        "pooled": PooledPatchFeatures(random_state=0),
        "pooled OMP": PooledPatchFeatures(omp, split_sign=True, random_state=0),
    }
    shapes = (n_images, 32, 32, 3), (1, height, width, 3)
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        rows = (
            [f"{name} {shape}", *pool.submit(measure_memory, model, shape).result()]
            for (name, model), shape in product(models.items(), shapes)
        )
        print_table(["Case", "Output (MB)", "Beyond it (MB)"], rows, digits=0)


if __name__ == "__main__":
    main(__doc__, pooled, stacked, memory)
