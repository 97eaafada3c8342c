"""Learn a stack's layers, one after the other, from bounded samples."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.linalg import eigh

from .._core.images import Images, common_dtype
from .._core.threads import thread_map
from .._core.values import check_finite_rows
from .._steps.dictionaries.ksvd import KSVDDictionary
from .._tiling.grid import Size
from .._tiling.sampling import runs_of_one_size
from .batches import Pooler
from .layers import N_CHANNELS, least_length, stack_axis

#: The patches that a layer's atoms are learned from, and the passes over them.
N_PATCHES, _N_PASSES = 60_000, 6
# The later layers learn from crops of this side, with so many pixels in all.
_CROP, _CROP_PIXELS = 64, 2**20
_BATCH_PIXELS = 2**13


def learn_atoms(
    patches: np.ndarray, n_atoms: int, n_jobs: int | None, rng: np.random.RandomState
) -> np.ndarray:
    """Return the atoms that best code whitened patches with one non-zero each."""
    if not patches.any():  # Flat images teach nothing, so single pixels serve.
        return np.eye(n_atoms, patches.shape[1], dtype=patches.dtype)
    learner = KSVDDictionary(
        n_atoms, n_nonzero_coefs=1, max_iter=_N_PASSES, n_jobs=n_jobs, random_state=rng
    )
    return learner.set_params(tol=0, max_samples=len(patches)).fit(patches).components_


def sample_crops(
    images: Images, sizes: list[Size], rng: np.random.RandomState
) -> list[np.ndarray]:
    """Return small images whole and large ones in parts, drawn without replacement."""
    sides = [max(_CROP, least_length(own)) for own in zip(*sizes, strict=True)]
    runs = runs_of_one_size(images)
    shapes = np.array([images[run.start].shape[:2] for run in runs])
    shapes = shapes.repeat([len(run) for run in runs], axis=0)
    counts = -(-shapes // sides)
    ends = counts.prod(axis=1).cumsum()
    area = np.average(
        np.minimum(shapes, sides).prod(axis=1), weights=counts.prod(axis=1)
    )
    n_crops = min(ends[-1], math.ceil(_CROP_PIXELS / area))
    generator = np.random.default_rng(rng.randint(2**31 - 1))
    crops, dtype = [], common_dtype(images)
    for drawn in np.sort(generator.choice(ends[-1], n_crops, replace=False)):
        i = int(np.searchsorted(ends, drawn, side="right"))
        place = np.unravel_index(ends[i] - 1 - drawn, counts[i])
        top, left = np.minimum(np.multiply(place, sides), shapes[i] - sides).clip(0)
        crop = images[i][top : top + sides[0], left : left + sides[1]].astype(dtype)
        check_finite_rows(
            crop.reshape(1, -1), indptr=range(len(images) + 1), numbers=[i]
        )
        crops.append(np.atleast_3d(crop))
    return crops


def pool_crops(
    crops: list[np.ndarray], pooler: Pooler, sizes: list[Size], n_jobs: int | None
) -> Iterator[np.ndarray]:
    """Yield batches of the maps that the first of some layers makes of the crops."""

    def pool(batch: list[np.ndarray]) -> np.ndarray:
        axes = map(stack_axis, batch[0].shape, zip(*sizes, strict=True))
        rows, columns = (layers[0].patches for layers in axes)
        return pooler(np.stack(batch), (rows, columns))

    batches = []
    for run in runs_of_one_size(crops):
        step = max(1, _BATCH_PIXELS // math.prod(crops[run.start].shape[:2]))
        batches += [crops[at : min(at + step, run.stop)] for at in run[::step]]
    return thread_map(pool, batches, n_jobs)


def principal_components(maps: Iterator[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the leading components of the maps' square roots, and their mean."""
    count, total, scatter = 0, np.zeros(()), np.zeros(())
    for batch in maps:
        rows = np.sqrt(batch).reshape(-1, batch.shape[-1])
        count, total = count + len(rows), total + rows.sum(axis=0, dtype=float)
        scatter = np.add(scatter, rows.T @ rows, dtype=float)
    mean, n_codes = total / count, len(total)
    leading = max(0, n_codes - N_CHANNELS), n_codes - 1
    axes = eigh(scatter / count - np.outer(mean, mean), subset_by_index=leading)[1]
    components = axes.T[::-1]
    return components * np.where(components @ mean < 0, -1, 1)[:, None], mean
