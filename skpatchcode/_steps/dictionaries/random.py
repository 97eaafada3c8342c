"""A dictionary of random patches (Marcos, sections 3.2, 3.4 and 4.3)."""

import math
import warnings
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from ..._core.errors import ParameterError
from ..._core.extremes import ordinary_norm, value_range
from ..._core.matrices import check_rows
from ..._core.parameters import Seed, check_int, check_option
from ..._core.patches import Patches
from ..._core.values import MAX_MAGNITUDE, check_finite_rows, float_dtype
from ..._kernels.energy import row_energies
from ..._tiling.contrast import contrast_map
from ..._tiling.pixels import stitch
from .base import Dictionary

#: Redundancy reduction compares all pairs: 1 GiB of them, at this many candidates.
MAX_CANDIDATES = 16_384
# A patch shorter than this share of the long ones is rounding error, in either dtype.
_NEGLIGIBLE = 1e-5
# The share of the surplus candidates that is dropped for being unlike all the others.
_OUTLIER_SHARE = 0.1


class RandomPatchDictionary(Dictionary):
    """Use patches drawn at random, scaled to unit norm, as atoms.

    Put it directly before an encoder, or pass it as the encoder's ``dictionary``.

    Parameters
    ----------
    n_components : int, default=256
        The number of atoms. With fewer usable patches, all are kept, with a warning.
    sampling : {"uniform", "contrast"}, default="uniform"
        ``"contrast"`` draws in proportion to the chopper's contrast at the patch's
        centre or, unless the rows are whole 2-D patches, to their standard deviation.
    n_candidates : int, default=None
        Draw this many, then reduce them to ``n_components``: a tenth of the surplus
        goes for being unlike every other candidate, and the rest as near-copies.
    random_state : int, RandomState or None, default=None
        Seeds the draw.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The atoms.
    n_features_in_ : int
        The patches' length.

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(100, 16))
    >>> RandomPatchDictionary(20, random_state=0).fit(rows).components_.shape
    (20, 16)
    """

    __module__ = "skpatchcode"

    def __init__(
        self,
        n_components: int = 256,
        *,
        sampling: str = "uniform",
        n_candidates: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.sampling = sampling
        self.n_candidates = n_candidates
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Draw the atoms from ``Patches`` or from the rows of a matrix."""
        check_int("n_components", self.n_components)
        check_option("sampling", self.sampling, ("uniform", "contrast"))
        check_int("n_candidates", self.n_candidates, self.n_components, optional=True)
        if (self.n_candidates or 0) > MAX_CANDIDATES:
            raise ValueError(
                f"n_candidates is limited to {MAX_CANDIDATES}; got {self.n_candidates}."
            )
        rows = check_rows(self, X, reset=True)
        count = self.n_candidates or self.n_components
        source = X if isinstance(X, Patches) else rows
        atoms = draw_atoms(source, count, self.random_state, self.sampling)
        if len(atoms) < self.n_components:
            problem = ParameterError(
                "Only {} usable patches for {n_components}; the dictionary keeps them "
                "all.",
                len(atoms),
                n_components=self.n_components,
            )
            warnings.warn(problem.as_warning(UserWarning), stacklevel=2)
        self.components_ = _reduce_redundancy(atoms, self.n_components)
        return self


def draw_atoms(
    X: np.ndarray | Patches, count: int, random_state: Seed, sampling: str = "uniform"
) -> np.ndarray:
    """Return up to ``count`` rows at unit norm, none twice and none negligible."""
    rows = X.data if isinstance(X, Patches) else X
    norms = np.sqrt(row_energies(rows))
    if not norms.max(initial=0) < MAX_MAGNITUDE[float_dtype(rows.dtype)]:
        check_finite_rows(rows, indptr=getattr(X, "indptr", None), allow_nan=True)
        rows = _fill_missing(rows)
        norms = np.sqrt(row_energies(rows))
    usable = norms > _NEGLIGIBLE * ordinary_norm(X)
    if not usable.any():
        raise ValueError(
            f"No usable patch for a dictionary among n_samples={len(rows)}: all are "
            "flat or zero. Fit on images with some contrast, or give the atoms."
        )
    # Efraimidis–Spirakis sampling: the least of exponential keys over the weights.
    keys = _draw_keys(X, check_random_state(random_state))
    if sampling == "contrast" and (weights := _contrast(X, rows)).any():
        keys /= np.maximum(weights / weights.max(), 1e-30)
    keys[~usable] = np.inf
    count = min(count, int(usable.sum()))
    drawn = np.argpartition(keys, count - 1)[:count]
    drawn = drawn[np.argsort(keys[drawn])]
    return (rows[drawn] / norms[drawn, None]).astype(float_dtype(rows.dtype))


def _fill_missing(rows: np.ndarray) -> np.ndarray:
    """Replace each NaN with the mean of its row's known values, or else with zero."""
    known = ~np.isnan(rows)
    sums = rows.sum(axis=1, where=known, keepdims=True)
    counts = known.sum(axis=1, dtype=rows.dtype, keepdims=True)
    return np.where(known, rows, sums / np.maximum(counts, 1))


def _draw_keys(X: np.ndarray | Patches, random: np.random.RandomState) -> np.ndarray:
    if not isinstance(X, Patches):
        return random.standard_exponential(len(X))
    if X.stride:
        return random.standard_exponential(len(X.data))
    # Keys belong to positions, since rounding can change the order of the peaks.
    keys = (random.standard_exponential(tuple(shape)) for shape in X.image_shapes)
    return _values_at(keys, X.positions, X.indptr)


def _contrast(X: Any, rows: np.ndarray) -> np.ndarray:
    is_image = isinstance(X, Patches) and len(X.patch_size) == 2 and rows is X.data
    if not is_image or rows.shape[1] != math.prod(X.patch_shape):
        spreads = rows.std(axis=1, dtype=np.float64)
        return spreads.clip(max=value_range([spreads])[1] or None)
    # Stitching here spares every grid chop the cost of the filters.
    maps = (contrast_map(image, X.sigmas) for image in stitch(X))
    return _values_at(maps, X.positions + np.array(X.patch_size) // 2, X.indptr)


def _values_at(
    maps: Iterable[np.ndarray], places: np.ndarray, indptr: np.ndarray
) -> np.ndarray:
    """Read each image's map at that image's rows of ``places``."""
    pairs = zip(maps, np.split(places, indptr[1:-1]), strict=True)
    return np.concatenate([values[*own.T] for values, own in pairs])


def _reduce_redundancy(atoms: np.ndarray, count: int) -> np.ndarray:
    surplus = len(atoms) - count
    if surplus <= 0:
        return atoms
    single = atoms.astype(np.float32)
    cosines = single @ single.T
    np.abs(cosines, out=cosines)
    np.fill_diagonal(cosines, -1)
    nearest = cosines.argmax(axis=1)
    largest = cosines.max(axis=1)
    n_outliers = math.ceil(_OUTLIER_SHARE * (surplus - 1))
    outliers = np.argsort(largest, kind="stable")[:n_outliers]

    kept = np.ones(len(atoms), bool)
    for turn in range(surplus):
        if turn < len(outliers):
            dropped = outliers[turn]
        else:
            # Once an atom's nearest is dropped, its cosine is too high: find it again.
            while not kept[nearest[dropped := largest.argmax()]]:
                nearest[dropped] = np.where(kept, cosines[dropped], -2).argmax()
                largest[dropped] = cosines[dropped, nearest[dropped]]
        kept[dropped], largest[dropped] = False, -2
    return atoms[kept]
