"""Time whole-image work: the codec, contrast chopping, budgets, scaling and searches.

python examples/benchmarks/whole_images.py [codec contrast budget others scaling search]
"""

import sys
import tracemalloc
from functools import partial

import joblib
import numpy as np
import spams
from harness import large_photograph, problem, race
from scipy import ndimage
from sklearn.feature_extraction.image import (
    extract_patches_2d,
    reconstruct_from_patches_2d,
)
from sklearn.model_selection import GridSearchCV

from skpatchcode import (
    CODEC_SCORERS,
    CGSparseCoder,
    OMPEncoder,
    PatchChopper,
    SoftThresholdEncoder,
    make_codec,
)
from skpatchcode.metrics import snr

ROWS, ATOMS = (a.astype(np.float32) for a in problem(64, 256, 100_000))
SMALL, LARGE = large_photograph(512, 512), large_photograph(3000, 4000)


def through_spams(rows):
    means = rows.mean(axis=1, keepdims=True)
    options = {"L": 8, "eps": 0.0, "lambda1": 0.0, "numThreads": joblib.cpu_count()}
    return spams.omp((rows - means).T, ATOMS.T, **options).T @ ATOMS + means


def overlapping_peer(image):
    patches = extract_patches_2d(image, (8, 8))
    rebuilt = through_spams(patches.reshape(-1, 64)).reshape(patches.shape)
    return reconstruct_from_patches_2d(rebuilt, image.shape)


def tiles(image, side):
    grid = image.reshape(len(image) // side, side, -1, side)
    return grid.swapaxes(1, 2).reshape(-1, side, side)


def tiled_peer(image):
    rebuilt = through_spams(tiles(image, 8).reshape(-1, 64))
    return (
        rebuilt.reshape(len(image) // 8, -1, 8, 8).swapaxes(1, 2).reshape(image.shape)
    )


def round_trip(pipeline, image):
    return pipeline.inverse_transform(pipeline.transform([image]))[0]


def codec():
    for image, stride, peer in [(SMALL, 1, overlapping_peer), (LARGE, 8, tiled_peer)]:
        options = {"n_nonzero_coefs": 8, "selection": "residual", "dictionary": ATOMS}
        ours = make_codec(chopper=PatchChopper(stride=stride), **options).fit([SMALL])
        calls = {"ours": partial(round_trip, ours, image), "peer": partial(peer, image)}
        calls["ours"]()  # Compile.
        times, results = race(calls)
        scores = [snr(image, result) for result in map(results.get, calls)]
        if abs(scores[0] - scores[1]) > 0.01:
            raise SystemExit(f"The answers differ: {scores} dB.")
        yield "{}×{} at stride {}".format(*image.shape, stride), times


def contrast():
    chopper = PatchChopper(method="contrast")
    for image in (SMALL, LARGE):
        calls = {
            "three SciPy filters": lambda x=image: [
                ndimage.gaussian_laplace(x, s) for s in chopper.sigmas
            ],
            "chopping": partial(chopper.transform, [image]),
        }
        yield str(image.shape), race(calls, seconds=4)[0]


def budget():
    sets = {
        "one of 512×512": [SMALL],
        "12 megapixels": [LARGE],
        "35 of 512×512": tiles(LARGE[:2560, :3584], 512),
        "3,100 of 32×32": tiles(LARGE[:992, :3200], 32),
    }
    for name, images in sets.items():
        patches = PatchChopper().transform(images)
        for count in (4, 8):
            limits = {"n_nonzero_coefs": count, "compression_ratio": count / 64}
            encoders = {
                key: OMPEncoder(ATOMS, selection="residual", **{key: limit})
                for key, limit in limits.items()
            }
            calls = {
                key: partial(e.fit(ROWS[:1]).transform, patches)
                for key, e in encoders.items()
            }
            yield f"{name}, {count} per patch", race(calls, 5, np.inf, pause=0)[0]


def others():
    threshold = SoftThresholdEncoder(ATOMS).fit(ROWS)
    penalty = CGSparseCoder(ATOMS).fit(ROWS).l1_penalty_
    paper = CGSparseCoder(ATOMS, l1_penalty=penalty, variant="paper").fit(ROWS)
    calls = {
        "threshold inverse": partial(
            threshold.inverse_transform, threshold.transform(ROWS)
        ),
        "paper's CG": partial(paper.transform, ROWS),
    }
    yield f"{len(ROWS):,} rows", race(calls)[0]


def scaling():
    rows = np.tile(ROWS, (20, 1))
    for kind in (OMPEncoder, CGSparseCoder, SoftThresholdEncoder):
        encoder = kind(ATOMS).fit(ROWS)
        calls = {
            f"{n:,} rows": partial(encoder.transform, rows[:n])
            for n in (200_000, len(rows))
        }
        yield kind.__name__, race(calls, seconds=5)[0]
        tracemalloc.start()
        codes = encoder.transform(rows)
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        print(
            f"  peak beyond {codes.nnz:,} output entries: {(peak - kept) / 1e6:.0f} MB"
        )


def search():
    images = list(tiles(LARGE[:1536, :2048], 512))
    grid = {
        "ompencoder__n_nonzero_coefs": [2, 4, 8, 16],
        "ompencoder__selection": ["correlation", "residual"],
        "patchchopper__patch_size": [6, 8, 12],
    }
    searcher = partial(
        GridSearchCV,
        make_codec(random_state=0),
        grid,
        scoring=CODEC_SCORERS,
        refit=False,
        cv=3,
    )
    calls = {f"n_jobs={n}": partial(searcher(n_jobs=n).fit, images) for n in (2, 1)}
    yield "24 candidates, 3 folds", race(calls, seconds=15)[0]


def report(title, times):
    first, second = times.values()
    parts = ", ".join(
        f"{name} {1000 * seconds:.1f} ms" for name, seconds in times.items()
    )
    print(f"{title}: {parts}; second / first = {second / first:.2f}", flush=True)


if __name__ == "__main__":
    for part in (codec, contrast, budget, others, scaling, search):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            for title, times in part():
                report(f"{part.__name__}, {title}", times)
