"""How the denoiser gets its atoms."""

import math
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from .._core.images import Images
from .._core.levels import value_range
from .._core.patches import Patches
from .._kernels.energy import row_energies
from .._steps.chopper import PatchChopper
from .._steps.dictionaries.dct import DCTDictionary
from .._steps.dictionaries.ksvd import KSVDDictionary
from .._steps.dictionaries.sources import find_atoms, warn_if_fitted
from .._tiling.sampling import sample_patches

# With fewer patches than this, learned atoms copy their noise, and the DCT does better.
_MIN_PATCHES_PER_ATOM = 4
# Long codes make learning slow where there is little noise.
_MAX_ATOMS = 16


def learn_atoms(
    images: Images,
    patch_shape: tuple[int, ...],
    dictionary: Any,
    max_residual: float,
    max_patches: int,
    random: Any,
    **options: Any,
) -> np.ndarray:
    """Return the atoms of ``dictionary``; ``options`` go to the default learner."""
    learns = dictionary is None or (
        hasattr(dictionary, "fit")
        and not isinstance(dictionary, DCTDictionary | FrozenEstimator)
    )
    size = patch_shape[0], patch_shape[1]
    rows, _ = sample_patches(images, size, (1, 1), max_patches if learns else 1, random)
    if learns:  # A hot pixel would claim an atom for each of its places in a patch.
        rows.clip(*value_range(images), out=rows)
    patches, length = _as_patches(rows, patch_shape), math.prod(patch_shape)
    # K-SVD would give the other patches no atom, and learn nothing from them.
    busy = np.sqrt(row_energies(patches.data)) > max_residual

    if learns and not patches.data.any():  # Flat images have nothing to teach.
        dictionary = None
    if dictionary is None:
        count = max(256, length)
        is_scarce = busy.sum() < _MIN_PATCHES_PER_ATOM * count
        dictionary = (
            DCTDictionary(count) if is_scarce else KSVDDictionary(count, **options)
        )
    if isinstance(dictionary, KSVDDictionary) and (
        dictionary.n_nonzero_coefs is None and dictionary.max_residual is None
    ):
        warn_if_fitted(dictionary)
        dictionary = clone(dictionary).set_params(
            n_nonzero_coefs=min(max(1, length // 4), _MAX_ATOMS),
            max_residual=max_residual,
        )
        if busy.any():
            patches = _as_patches(rows[busy], patch_shape)
    return find_atoms(patches, patches.data, dictionary, random)


def _as_patches(rows: np.ndarray, patch_shape: tuple[int, ...]) -> Patches:
    """Remove the means, and let learners see the shape, by chopping one tall image."""
    chopper = PatchChopper((patch_shape[0], patch_shape[1]), n_jobs=1)
    return chopper.transform([rows.reshape(-1, *patch_shape[1:])])
