"""Learn a stack's layers, one after the other, from bounded samples."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy.linalg import eigh

from .._core.images import Images, common_dtype
from .._core.threads import thread_map
from .._core.values import check_finite_rows
from .._kernels.energy import row_energies
from .._steps.dictionaries.ksvd import KSVDDictionary
from .._tiling.grid import Size
from .._tiling.sampling import runs_of_one_size, sample_patches
from .batches import Pooler
from .channels import ChannelUnits
from .layers import N_CHANNELS, Projection, fuse_layer, least_length, stack_axis
from .whitening import Whitener, clip_and_find_floor, fit_whitener

#: The patches that a layer's atoms are learned from, and the passes over them.
N_PATCHES, _N_PASSES = 60_000, 4
# The later layers learn from crops of this side, with so many pixels in all.
_CROP, _CROP_PIXELS = 64, 2**20
_BATCH_PIXELS = 2**13
# The variance floor is this many times Coates and Ng's for pixels, and the mean square
# for maps, as leave-one-out accuracy on CIFAR-10 chose. The least floor is for the maps
# of flat images, which hold only rounding error.
_PIXEL_FLOORS, _LEAST_FLOOR = 8, 1e-6


def learn_layers(
    images: Images,
    crops: list[np.ndarray],
    units: ChannelUnits,
    n_atoms: Sequence[int],
    shapes: list[Size],
    n_jobs: int | None,
    rng: np.random.RandomState,
) -> tuple[list[Whitener], list[np.ndarray], list[tuple[np.ndarray, np.ndarray]]]:
    """Return each layer's whitener and atoms, and each map's components and mean."""
    whiteners, atoms, projections = [], [], []
    sizes = [shape[:2] for shape in shapes]
    crops = list(map(units.standardise, crops))
    for i, size in enumerate(sizes):
        source = crops if i else images
        patches, _ = sample_patches(source, size, (1, 1), N_PATCHES, rng)
        patches = patches if i else units.standardise(patches)
        whiteners.append(fit_whitener(patches, _find_floor(patches, i)))
        atoms.append(_learn_atoms(patches, n_atoms[i], n_jobs, rng))
        if i + 1 < len(sizes):
            # The maps are too large to keep, so they are made twice.
            pooler = fuse_layer(i, shapes[i], whiteners[i], atoms[i])
            make_maps = partial(_pool_crops, crops, pooler, sizes[i:], n_jobs)
            projections.append(_principal_components(make_maps()))
            batches = map(Projection(*projections[i]), make_maps())
            crops = [crop for batch in batches for crop in batch.astype(np.float32)]
    return whiteners, atoms, projections


def _learn_atoms(
    patches: np.ndarray, n_atoms: int, n_jobs: int | None, rng: np.random.RandomState
) -> np.ndarray:
    """Return the atoms that best code whitened patches with one non-zero each."""
    if not patches.any():  # The images are flat, so each atom is a single pixel.
        return np.eye(n_atoms, patches.shape[1], dtype=patches.dtype)
    learner = KSVDDictionary(
        n_atoms,
        n_nonzero_coefs=1,
        max_iter=_N_PASSES,
        tol=0,
        max_samples=len(patches),
        n_jobs=n_jobs,
        random_state=rng,
    )
    return learner.fit(patches).components_


def _find_floor(patches: np.ndarray, layer: int) -> float:
    """Return what is added to each patch's variance, so that faint ones stay faint."""
    if layer == 0:
        return _PIXEL_FLOORS * clip_and_find_floor(patches)
    return max(float(row_energies(patches).sum()) / patches.size, _LEAST_FLOOR)


def sample_crops(
    images: Images, sizes: list[Size], rng: np.random.RandomState
) -> list[np.ndarray]:
    """Return small images whole and large ones in parts, drawn without replacement."""
    sides = [max(_CROP, least_length(own)) for own in zip(*sizes, strict=True)]
    runs = runs_of_one_size(images)
    shapes = np.array([images[run.start].shape[:2] for run in runs])
    shapes = shapes.repeat([len(run) for run in runs], axis=0)
    counts = -(-shapes // sides)
    areas, n_parts = np.minimum(shapes, sides).prod(axis=1), counts.prod(axis=1)
    ends, area = n_parts.cumsum(), np.average(areas, weights=n_parts)
    n_crops = min(ends[-1], math.ceil(_CROP_PIXELS / area))
    generator = np.random.default_rng(rng.randint(2**31 - 1))
    crops, dtype, indptr = [], common_dtype(images), range(len(images) + 1)
    for drawn in np.sort(generator.choice(ends[-1], n_crops, replace=False)):
        i = int(np.searchsorted(ends, drawn, side="right"))
        place = np.unravel_index(ends[i] - 1 - drawn, counts[i])
        top, left = np.minimum(np.multiply(place, sides), shapes[i] - sides).clip(0)
        crop = images[i][top : top + sides[0], left : left + sides[1]].astype(dtype)
        check_finite_rows(crop.reshape(1, -1), indptr=indptr, numbers=[i])
        crops.append(np.atleast_3d(crop))
    return crops


def _pool_crops(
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


def _principal_components(maps: Iterator[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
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
