"""Round codes and means to multiples of a step, so that they take few bytes."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import fft, sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from .._core.matrices import check_codes, to_sparse
from .._core.output import MatrixOutputMixin
from .._core.parameters import check_real
from .._core.patches import Patches, check_patches, copy_with
from .._kernels.jit import kernel, read_only
from .._solvers.codes import Codes

# The fewest quantisation levels for an image's means. In an image without codes, the
# means are the whole picture, so they get enough levels to keep 8-bit values exact.
_LEAST_LEVELS, _LEVELS_WITHOUT_CODES = 16, 1024


class CodeQuantizer(
    MatrixOutputMixin, OneToOneFeatureMixin, TransformerMixin, BaseEstimator
):
    """Round an encoder's codes, and the patches' means, to multiples of a step.

    The values keep their units. :func:`~skpatchcode.io.save_codes` stores such
    ``Patches`` as entropy-coded integers, and
    :func:`~skpatchcode.metrics.bits_per_pixel` gives that size.

    Parameters
    ----------
    step : float, default=None
        The codes' step. A mean is rounded as the weight of a flat unit atom would be,
        in brightness and colour differences. None takes the step from each image's
        codes (each row's, for a matrix): 1.5 times their 3% quantile in magnitude, or
        a quarter of their median if that is more.

    Attributes
    ----------
    n_features_in_ : int
        The length of a patch's code.

    Examples
    --------
    >>> CodeQuantizer(step=2).fit_transform([[4.4, -0.7, -1.2]])
    array([[ 4.,  0., -2.]])
    """

    __module__ = "skpatchcode"

    def __init__(self, step: float | None = None) -> None:
        self.step = step

    def fit(self, X: Any, y: object = None) -> Self:
        """Check the parameter and the codes; there is nothing to learn."""
        self._check_input(X, reset=True)
        return self

    def inverse_transform(self, X: Any) -> Any:
        """Return the codes as they are: they are already in the encoder's units."""
        return copy_with(X, step_sizes=None) if isinstance(X, Patches) else X

    def _transform(self, X: Any) -> Any:
        given = self._check_input(X, reset=False)
        codes = check_codes(given)
        if isinstance(X, Patches):
            steps = self._code_steps(codes.data, codes.indptr[X.indptr])
            limits = np.finfo(codes.dtype)
            both = self._step_sizes(X, steps).clip(limits.tiny, limits.max)
            patches = replace(X, data=codes, step_sizes=both.astype(codes.dtype))
            rounded = _round(patches, codes.dtype)
            data = rounded.data if sparse.issparse(given) else rounded.data.toarray()
            return copy_with(rounded, data=data)
        steps = self._code_steps(codes.data, codes.indptr)
        rows = np.arange(len(steps) + 1)
        arrays = _round_codes(codes, rows, steps, steps, codes.dtype)
        matrix = to_sparse(arrays, codes.shape[1], bare=True)
        return matrix if sparse.issparse(given) else matrix.toarray()

    def _check_input(self, X: Any, reset: bool) -> Any:
        check_real("step", self.step, "(0, inf)", optional=True)
        is_patches = isinstance(X, Patches)
        return validate_data(
            self,
            check_patches(X, self, coded=True).data if is_patches else X,
            reset=reset,
            accept_sparse="csr",
            ensure_all_finite=reset,  # Otherwise, check_codes follows.
            ensure_min_samples=0 if is_patches else 1,
        )

    def _code_steps(self, values: np.ndarray, indptr: np.ndarray) -> np.ndarray:
        if self.step is not None:
            return np.full(len(indptr) - 1, float(self.step))
        return _choose_steps(values, indptr)

    def _step_sizes(self, patches: Patches, steps: np.ndarray) -> np.ndarray:
        """Return two columns: each image's step for its codes, and for its means."""
        for_means = steps / math.sqrt(math.prod(patches.patch_size))
        if self.step is not None:
            return np.column_stack([steps, for_means])
        # An image may have no codes, and atoms need not be of unit length.
        n_levels = np.where(np.isinf(steps), _LEVELS_WITHOUT_CODES, _LEAST_LEVELS)
        for_means = np.minimum(for_means, _coarsest_mean_steps(patches, n_levels))
        both = np.column_stack([steps, for_means])
        mantissas, exponents = np.frexp(np.where(np.isinf(both), 1, both))
        # With ten significant bits, the steps themselves take few bytes.
        return np.ldexp(np.floor(mantissas * 2**10), exponents - 10)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def to_integers(patches: Patches) -> Patches:
    """Return sparse codes and means divided by their steps, as rounded floats."""
    return _round(patches, np.dtype(float), integers_out=True)


def from_integers(integers: Patches, dtype: np.dtype) -> Patches:
    """Undo :func:`to_integers`."""
    return _round(integers, dtype, integers_in=True)


def _round(
    patches: Patches,
    dtype: np.dtype,
    integers_in: bool = False,
    integers_out: bool = False,
) -> Patches:
    """Round to multiples of the steps. The input or the output may be integers."""
    assert patches.step_sizes is not None
    for_codes, for_means = patches.step_sizes.astype(float).T.copy()
    means: dict[str, Any] = {}
    for name, values, indptr in mean_fields(patches):
        steps = for_means.repeat(np.diff(indptr))[:, None]
        has_colours = values.shape[1] > 1  # They are rounded as opponent colours.
        if not integers_in:
            if has_colours:
                values = fft.dct(values.astype(float), norm="ortho")
            values = np.rint(values / steps)
        if not integers_out:
            values = values * steps
            if has_colours:
                values = fft.idct(values, norm="ortho")
        means[name] = values.astype(dtype, copy=False)
    codes, ones = patches.data, np.ones(len(patches))
    units = ones if integers_in else for_codes, ones if integers_out else for_codes
    arrays = _round_codes(codes, patches.indptr, *units, dtype)
    return replace(patches, data=to_sparse(arrays, codes.shape[1]), **means)


def mean_fields(patches: Patches) -> list[tuple[str, np.ndarray, np.ndarray]]:
    """List the fields that hold means, each with its values and its images' rows."""
    fields = [
        ("means", patches.means, patches.indptr),
        ("background", patches.background, patches.background_indptr),
    ]
    return [(name, own, indptr) for name, own, indptr in fields if own is not None]


def _round_codes(
    codes: sparse.csr_array,
    groups: np.ndarray,
    divisors: np.ndarray,
    factors: np.ndarray,
    dtype: np.dtype,
) -> Codes:
    """Return ``rint(codes / divisor) * factor`` by groups of rows, without zeros."""
    given = Codes(*map(read_only, (codes.data, codes.indices, codes.indptr)))
    out = Codes(np.empty(codes.nnz, dtype), *map(np.zeros_like, given[1:]))
    _round_rows(given, read_only(groups, np.int64), divisors, factors, out)
    return Codes(out.data[: out.indptr[-1]], out.indices[: out.indptr[-1]], out.indptr)


@kernel
def _round_rows(
    codes: Codes,
    groups: np.ndarray,
    divisors: np.ndarray,
    factors: np.ndarray,
    out: Codes,
) -> None:
    count = np.uintp(0)
    for group in range(len(factors)):
        divisor, factor = divisors[group], factors[group]
        for row in range(groups[group], groups[group + 1]):
            start, stop = np.uintp(codes.indptr[row]), np.uintp(codes.indptr[row + 1])
            for at in range(start, stop):
                out.data[count] = value = np.rint(codes.data[at] / divisor) * factor
                out.indices[count] = codes.indices[at]
                count += np.uintp(value != 0)
            out.indptr[row + 1] = count


def _choose_steps(values: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    """Return a step for each group of values, which is infinite for an empty one."""
    counts = np.diff(indptr)
    # One sort serves all groups: a key is the group, then a magnitude's first 32 bits.
    groups = np.repeat(np.arange(len(counts)) << 32, counts)
    keys = np.sort(groups | np.abs(values, dtype=float).view(np.int64) >> 31)
    ordered = np.append(((keys & 2**32 - 1) << 31).view(float), np.inf)
    low, median = (ordered[indptr[:-1] + (counts * q).astype(int)] for q in (0.03, 0.5))
    # Of the factors from 0.9 to 1.7, this gave photographs the least error for their
    # bytes. The median serves codes that reach down to zero, as the L1 penalty's do.
    return np.where(counts > 0, np.maximum(1.5 * low, median / 4), np.inf)


def _coarsest_mean_steps(patches: Patches, n_levels: np.ndarray) -> np.ndarray:
    """Return steps that give an image's means ``n_levels``, or 16 bits if flat."""
    high, low = np.full(len(patches), -np.inf), np.full(len(patches), np.inf)
    for _, values, indptr in mean_fields(patches):
        owners = np.repeat(np.arange(len(patches)), np.diff(indptr) * values.shape[1])
        np.maximum.at(high, owners, values.ravel().astype(float))
        np.minimum.at(low, owners, values.ravel().astype(float))
    steps = np.maximum((high - low) / n_levels, np.maximum(high, -low) / 2**16)
    return np.where(steps > 0, steps, np.inf)
