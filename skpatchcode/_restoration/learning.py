"""How the denoiser and the inpainter get their atoms."""

import math
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from .._core.patches import Patches
from .._kernels.energy import row_energies
from .._steps.chopper import PatchChopper
from .._steps.dictionaries.dct import DCTDictionary
from .._steps.dictionaries.ksvd import KSVDDictionary
from .._steps.dictionaries.sources import AtomSource, find_atoms, warn_if_fitted
from .._tiling.grid import Size

# With fewer patches than this, learned atoms copy their noise, and the DCT does better.
_MIN_PATCHES_PER_ATOM = 4
# Long codes make learning slow where there is little noise.
_MAX_ATOMS = 16
# The group passes leave little for better atoms to gain.
_PASSES = 6


def learns(dictionary: AtomSource) -> bool:
    """Tell whether the atoms depend on the patches' values. None stands for K-SVD."""
    is_fixed = isinstance(dictionary, DCTDictionary | FrozenEstimator)
    return dictionary is None or (hasattr(dictionary, "fit") and not is_fixed)


def count_patches(dictionary: AtomSource, shape: Size, max_patches: int | None) -> int:
    """Return how many patches of this shape to sample."""
    count = max_patches or min(100_000, 5 * 10**6 // math.prod(shape))
    return count if learns(dictionary) else 1


def learn_atoms(
    sample: np.ndarray,
    size: Size,
    dictionary: AtomSource,
    max_residual: float,
    random: np.random.RandomState,
    **options: Any,
) -> np.ndarray:
    """Fit atoms to a stack of patches; ``options`` go to the default learner."""
    patches, length = _as_patches(sample, size), sample[0].size
    # K-SVD would give the other patches no atom, and learn nothing from them.
    is_above = np.sqrt(row_energies(patches.data)) > max_residual

    # Flat images have nothing to teach.
    if learns(dictionary) and not patches.data.any():
        dictionary = None
    if dictionary is None:
        count = max(256, length)
        options |= {"max_iter": _PASSES, "tol": 0, "max_samples": len(sample)}
        is_scarce = is_above.sum() < _MIN_PATCHES_PER_ATOM * count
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
        if is_above.any():
            patches = _as_patches(sample[is_above], size)
    return find_atoms(patches, patches.data, dictionary, random)


def _as_patches(sample: np.ndarray, size: Size) -> Patches:
    """Remove the means, and let learners see the shape, by chopping one tall image."""
    return PatchChopper(size, n_jobs=1).transform(
        [sample.reshape(-1, *sample.shape[2:])]
    )
