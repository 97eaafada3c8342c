"""Score a fitted codec, alone or inside a search."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from .._core.dask import is_dask
from .._core.images import Images, check_layout
from .._core.parameters import check_real
from .._core.patches import Patches, refuse_unused_atoms
from .._core.pipelines import flatten_steps
from .._core.values import find_unsound, float_dtype
from .._steps.chopper import PatchChopper
from .._steps.rows import RowsToImages
from .._steps.vectorizer import PatchVectorizer
from ._quality import decibels, measure
from ._size import bits_per_pixel, code_rank, compression_ratio, storage_ratio


@dataclass(frozen=True)
class CodecReport:
    """What :func:`evaluate_codec` found: the statistics of the paper's section 4.3.

    Attributes
    ----------
    codes : Patches
        The codes.
    rebuilt : images
        What they decode to.
    snr, snrl, compression_ratio, storage_ratio : float
        The metrics of those names, over all the images.
    seconds_per_image : float
        The time to chop and encode.
    """

    __module__ = "skpatchcode.metrics"

    codes: Patches
    rebuilt: Images
    snr: float
    snrl: float
    compression_ratio: float
    storage_ratio: float
    seconds_per_image: float

    @property
    def n_patches(self) -> int:
        """The number of coded patches."""
        codes = self.codes
        return (codes.data if isinstance(codes, Patches) else codes).shape[0]

    @property
    def bits_per_pixel(self) -> float:
        """The codes' stored size, computed on request."""
        length = _row_length(self.codes, self.rebuilt)
        return bits_per_pixel(self.codes, n_features=length)

    @property
    def rank(self) -> int:
        """The rank of the code matrix, computed on request."""
        return code_rank(self.codes)


def evaluate_codec(codec: Pipeline, X: Any) -> CodecReport:
    """Code and rebuild images, and report on the result.

    Parameters
    ----------
    codec : Pipeline
        Fitted on other images: atoms drawn from an image flatter its SNR.
    X : images
        What the codec takes.

    Returns
    -------
    CodecReport
    """
    codec, images = _images_to_codes(codec, X)
    start = time.perf_counter()
    codes = codec.transform(images)
    seconds = time.perf_counter() - start
    rebuilt = codec.inverse_transform(codes)
    sets, length = _as_sets(images, codes, rebuilt), _row_length(codes, rebuilt)
    compression = compression_ratio(codes, n_features=length)
    sizes = compression, storage_ratio(codes, n_features=length)
    snr, snrl = (decibels(measure(*sets[:2], n_filtered=n)) for n in (0, sets[2]))
    return CodecReport(codes, rebuilt, snr, snrl, *sizes, seconds / len(images))


def snr_scorer(estimator: Any, X: Any, y: Any = None) -> float:
    """Score a fitted codec by the :func:`snr` of its round trip.

    The score is always finite: errors count as at least the dtype's rounding.
    """
    return _finite_snr(*_as_sets(*_round_trip(estimator, X)), laplacian=False)


def snrl_scorer(estimator: Any, X: Any, y: Any = None) -> float:
    """Score a fitted codec by the :func:`snrl` of its round trip, kept finite."""
    return _finite_snr(*_as_sets(*_round_trip(estimator, X)), laplacian=True)


def CODEC_SCORERS(estimator: Any, X: Any, y: Any = None) -> dict[str, float]:
    """Score a fitted codec five ways from one encoding; pass it as ``scoring``.

    Returns
    -------
    dict
        ``"snr"``, ``"snrl"``, ``"neg_compression_ratio"``, ``"neg_storage_ratio"`` and
        ``"neg_bits_per_pixel"``.
    """
    images, codes, rebuilt = _round_trip(estimator, X)
    sets = _as_sets(images, codes, rebuilt)
    length = _row_length(codes, rebuilt)
    return {
        "snr": _finite_snr(*sets, laplacian=False),
        "snrl": _finite_snr(*sets, laplacian=True),
        "neg_compression_ratio": -compression_ratio(codes, n_features=length),
        "neg_storage_ratio": -storage_ratio(codes, n_features=length),
        "neg_bits_per_pixel": -bits_per_pixel(codes, n_features=length),
    }


def best_under(
    storage_ratio: float | None = None,
    *,
    compression_ratio: float | None = None,
    bits_per_pixel: float | None = None,
    metric: str = "snr",
) -> Callable[[dict[str, Any]], int]:
    """Return a ``refit`` rule that picks the best candidate within a budget.

    SNR alone would always pick the least sparse one. Use it with ``CODEC_SCORERS``.

    Parameters
    ----------
    storage_ratio, compression_ratio, bits_per_pixel : float, default=None
        The largest mean sizes allowed. Give at least one.
    metric : str, default="snr"
        The score to maximise, such as ``"snrl"``.

    Returns
    -------
    callable
        It raises ``ValueError`` if no candidate is within the budget.
    """
    limits = {
        "storage_ratio": storage_ratio,
        "compression_ratio": compression_ratio,
        "bits_per_pixel": bits_per_pixel,
    }
    for name, limit in limits.items():
        check_real(name, limit, "[0, inf)", optional=True)
    budget = {name: limit for name, limit in limits.items() if limit is not None}
    if not budget:
        raise ValueError(
            "best_under needs a storage_ratio, a compression_ratio or bits_per_pixel."
        )
    return partial(_pick_best, budget=budget, metric=metric)


def _pick_best(results: dict[str, Any], budget: dict[str, float], metric: str) -> int:
    def column(name: str) -> np.ndarray:
        if f"mean_test_{name}" not in results:
            raise ValueError(
                f"The search has no score {name!r}. Pass scoring=CODEC_SCORERS, and "
                "metric='snr' or 'snrl'."
            )
        return np.asarray(results[f"mean_test_{name}"], float)

    scores, ratios = column(metric), {name: -column(f"neg_{name}") for name in budget}
    allowed = ~np.isnan(scores)
    for name, limit in budget.items():
        allowed &= ratios[name] <= limit * (1 + 1e-12)
    if not allowed.any():
        smallest = (
            f"{name} seen is {np.fmin.reduce(ratios[name]):.4g}" for name in budget
        )
        raise ValueError(
            f"No candidate is within {budget}: the smallest {' and '.join(smallest)}."
        )
    return int(np.flatnonzero(allowed)[scores[allowed].argmax()])


# A fitted search pickles its scorer and its refit rule, so both get public names.
best_under.rule = _pick_best  # type: ignore[attr-defined]
_pick_best.__qualname__ = "best_under.rule"
for _function in (CODEC_SCORERS, snr_scorer, snrl_scorer, best_under, _pick_best):
    _function.__module__ = "skpatchcode.metrics"


def _images_to_codes(estimator: Any, X: Any) -> tuple[Any, Any]:
    """Return the steps from images to codes, and the images that they take."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    if not hasattr(estimator, "inverse_transform"):
        raise TypeError(
            "Scoring a reconstruction needs inverse_transform on every step, which "
            f"{estimator!r} lacks."
        )
    steps, X = flatten_steps(estimator), X.compute() if is_dask(X) else X
    while any(isinstance(step, RowsToImages) for step in steps[:-1]):
        X = steps.pop(0).transform(X)
    if len(steps) > 1 and isinstance(steps[-1], PatchVectorizer):
        steps.pop()
    return Pipeline([(str(i), step) for i, step in enumerate(steps)]), X


def _round_trip(estimator: Any, X: Any) -> tuple[Any, Any, Any]:
    codec, images = _images_to_codes(estimator, X)
    codes = codec.transform(images)
    return images, codes, codec.inverse_transform(codes)


def _as_sets(X: Any, codes: Any, rebuilt: Any) -> tuple[Images, Images, int]:
    """Return a round trip's two ends as sets, and their number of axes.

    Each row of a matrix is a signal. A missing value counts as rebuilt exactly.
    """
    refuse_unused_atoms(codes)
    if isinstance(X, Patches):
        X, rebuilt = map(PatchChopper(missing="ignore").inverse_transform, (X, rebuilt))
    n_axes = len(codes.patch_size) if isinstance(codes, Patches) else 2
    if np.ndim(rebuilt[0]) == 1 and not isinstance(codes, Patches):
        X, rebuilt, n_axes = np.asarray(X)[..., None], rebuilt[..., None], 1
    images, rebuilt = check_layout(X, n_axes), check_layout(rebuilt, n_axes)
    if any(map(find_unsound, images if isinstance(images, list) else [images])):
        pairs = zip(images, rebuilt, strict=True)
        images = [np.where(np.isnan(a), b, a) for a, b in pairs]
    return images, rebuilt, n_axes


def _row_length(codes: Any, rebuilt: Images) -> int | None:
    return None if isinstance(codes, Patches) else rebuilt[0].size


def _finite_snr(
    images: Images, rebuilt: Images, n_axes: int, *, laplacian: bool
) -> float:
    signal, error = np.hypot.reduce(measure(images, rebuilt, n_filtered=0), axis=1)
    eps = float(np.finfo(float_dtype(rebuilt[0].dtype)).eps)
    floor = max(eps * signal, np.finfo(np.float64).tiny)
    if laplacian:
        signal, error = np.hypot.reduce(measure(images, rebuilt, n_axes), axis=1)
    return float(20 * (np.log10(max(signal, floor)) - np.log10(max(error, floor))))
