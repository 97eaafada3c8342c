"""What the background models share: channels, value ranges and scanlines."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import get_tags

from .._core.errors import ParameterError
from .._core.extremes import replace_extremes, value_range
from .._core.images import Images, StatelessTransformer, check_images, like
from .._core.parameters import check_pair
from .._core.threads import thread_map
from ._resize import enlarge, shrink

#: Scanlines fitted at a time. It is a whole number of SIMD vectors on every CPU.
BLOCK = 64
_MAX_RESOLUTION = 256


class PerImageStep(StatelessTransformer, metaclass=ABCMeta):
    """Base of the steps that do all their learning in ``transform``."""

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Check the parameters and the images. Each is learnt in ``transform``."""
        self._check(X)
        return self

    def _check(self, X: ArrayLike) -> Images:
        self._check_parameters()
        return check_images(X, allow_nan=get_tags(self).input_tags.allow_nan)

    @abstractmethod
    def _check_parameters(self) -> None:
        """Raise if a parameter is invalid."""


class Background(PerImageStep):
    """Base of the models that replace each image by what they can learn of it."""

    def transform(self, X: ArrayLike) -> Images:
        """Fit the model to each image, channel by channel, and return the fits.

        They are images of the same form, shapes and units.
        """
        images = self._check(X)
        return like(images, [per_channel(self._learn, image)[0] for image in images])

    @abstractmethod
    def _learn(self, plane: np.ndarray) -> list[np.ndarray]:
        """Return a float64 plane's background, then its deviation if that is known."""


class ScanlineModel(Background):
    """Base of the models that fit each row and each column of a shrunken image."""

    resolution: int | tuple[int, int]

    def _check_parameters(self) -> None:
        longest = max(check_pair("resolution", self.resolution))
        check_at_most("resolution", longest, _MAX_RESOLUTION)

    def _learn(self, plane: np.ndarray) -> list[np.ndarray]:
        size = np.minimum(self.resolution, plane.shape).tolist()
        small = _shrink_known(plane, size)
        # Every model sees values in [0, 1], so that its settings suit any units.
        low = np.fmin.reduce(plane, axis=None)
        span = np.fmax.reduce(plane, axis=None) - low
        fit, *variance = self._fit_both_ways((small - low) / (span or 1))
        logs = [enlarge(np.log(v), plane.shape) for v in variance]
        deviation = [span * np.exp(log / 2) for log in logs]
        return [enlarge(low + span * fit, plane.shape), *deviation]

    def _fit_both_ways(self, small: np.ndarray) -> np.ndarray:
        """Average the fits to the rows and the fits to the columns."""
        if len(small) == len(small.T):
            fits = self._fit_blocks(np.vstack([small, small.T]))
            rows, columns = np.split(fits, 2, axis=1)
        else:
            rows, columns = self._fit_blocks(small), self._fit_blocks(small.T)
        return (rows + columns.mT) / 2

    def _fit_blocks(self, lines: np.ndarray) -> np.ndarray:
        blocks = np.split(lines, range(BLOCK, len(lines), BLOCK))
        return np.concatenate([*thread_map(self._fit_lines, blocks, 1)], axis=1)

    @abstractmethod
    def _fit_lines(self, lines: np.ndarray) -> list[np.ndarray]:
        """Return the fits to up to ``BLOCK`` rows, then their variance if known."""


def _shrink_known(plane: np.ndarray, shape: list[int]) -> np.ndarray:
    """Shrink the pixels that are not NaN. A cell that has none is NaN."""
    small = shrink(plane, shape)
    if not np.isnan(small).any():
        return small
    known = ~np.isnan(plane)
    with np.errstate(invalid="ignore"):
        return shrink(np.where(known, plane, 0), shape) / shrink(known, shape)


def per_channel(
    learn: Callable[[np.ndarray], list[np.ndarray]], image: np.ndarray
) -> list[np.ndarray]:
    """Apply ``learn`` to each channel; its results get the image's shape and dtype."""
    if image.ndim == 2:
        plane, limits = image.astype(np.float64, copy=False), value_range([image])
        results = learn(replace_extremes(plane, *limits).clip(*limits))
        return [result.astype(image.dtype, copy=False) for result in results]
    channels = [per_channel(learn, plane) for plane in np.moveaxis(image, 2, 0)]
    return [np.dstack(planes) for planes in zip(*channels, strict=True)]


def to_lanes(lines: np.ndarray) -> np.ndarray:
    """Lay scanlines out for the kernels: as columns, repeated to fill a block."""
    return np.ascontiguousarray(np.resize(lines, (BLOCK, lines.shape[1])).T)


def check_at_most(name: str, value: float, limit: float) -> None:
    """Refuse a size far beyond real use, before time or memory is spent on it."""
    if value > limit:
        raise ParameterError("{" + name + "} must be at most {}; got {}.", limit, value)


def check_step(name: str, value: object, method: str, example: str) -> None:
    """Require an estimator instance that has a method."""
    if isinstance(value, type) or not hasattr(value, method):
        raise TypeError(
            f"{name} must be an estimator with a {method} method, such as {example}; "
            f"got {value!r}."
        )
