"""The spectra of a bounded sample of an image's windows, which show its noise."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from .._core.extremes import value_range
from .._tiling.grid import Size
from .._tiling.windows import view

#: A window's side, per number of axes.
SIDE = {1: 64, 2: 8, 3: 6}
#: The fewest windows, and the fewest values in one, that can tell noise from detail.
MIN_WINDOWS = MIN_VALUES = 16
#: The share of the windows that is taken to be plain.
PLAIN = 0.1
_MAX_WINDOWS, _MIN_PLAIN = 2**13, 64
# Noise that spreads over 8 levels cannot leave one of them on this share of a window.
_COMMON, _MANY_LEVELS = 0.3, 8
# A window with under this share of the median power at fine frequencies was drawn in.
_SILENT = 0.01


class Bands(NamedTuple):
    """The numbers of a window's DCT frequencies, from low to high, without the mean.

    In an image, they end at 0.15, 0.4, 0.7 and 0.95 of the Nyquist frequency.
    """

    lowest: np.ndarray
    low: np.ndarray
    middle: np.ndarray
    high: np.ndarray
    top: np.ndarray


@cache
def find_bands(size: Size) -> Bands:
    """Split the frequencies of a window of this size."""
    frequencies = np.indices(size).reshape(len(size), -1).T / size
    order = np.argsort(np.square(frequencies).sum(axis=1), kind="stable")[1:]
    cuts = np.ceil(len(order) * np.array([2, 12, 29, 48]) / 63).astype(int)
    return Bands(*np.split(order, cuts))


def sample_windows(image: np.ndarray) -> np.ndarray:
    """Return (channel, window, *pixel) floats, with no NaN and no extreme value."""
    size = tuple(min(side, SIDE[image.ndim - 1]) for side in image.shape[:-1])
    room = (np.subtract(image.shape[:-1], size) + 1).tolist()
    places: np.ndarray | int = math.prod(room)
    if np.isnan(image.min()):
        origin = [-(side // 2) for side in size]
        missing = np.isnan(image)
        is_partial = ~missing.reshape(-1, image.shape[-1]).all(axis=0)
        holes = missing.any(axis=-1, where=is_partial)  # An empty channel is flat.
        is_holed = ndimage.maximum_filter(holes, size, origin=origin)
        places = np.flatnonzero(~is_holed[*map(slice, room)])
    count = min(places if isinstance(places, int) else len(places), _MAX_WINDOWS)
    chosen = np.sort(np.random.default_rng(0).choice(places, count, replace=False))
    windows = view(image[None], size)[0, *np.unravel_index(chosen, room)]
    planes = np.nan_to_num(np.moveaxis(windows, -1, 0).astype(float, order="C"), False)
    for plane in planes if count else ():
        plane.clip(*value_range([plane]), out=plane)
    return planes


class Spectra:
    """The DCT of those windows of one channel that can show its noise.

    Left out are windows on a flat border, a caption or a saturated area.
    """

    def __init__(self, windows: np.ndarray) -> None:
        self.size, self.bands = windows.shape[1:], find_bands(windows.shape[1:])
        #: The frequencies that hold most of a picture's detail, and the others.
        self.coarse, self.fine = map(np.concatenate, (self.bands[:3], self.bands[3:]))
        ordered = np.sort(windows.reshape(len(windows), -1))
        n_steps = np.count_nonzero(np.diff(ordered), axis=1)
        spectra = fft.dctn(windows, axes=range(1, windows.ndim), norm="ortho")
        power = np.square(spectra).reshape(ordered.shape)
        #: Which of the given windows can show noise.
        self.kept = kept = _can_show_noise(ordered, n_steps, power[:, self.fine].sum(1))
        #: Whether most of those that hold anything cannot, as in line art.
        self.is_sparse = 4 * kept.sum() < np.count_nonzero(n_steps)
        #: The range of the values.
        self.width = float(np.ptp(ordered))
        is_clipped = (ordered[:, 0] == ordered.min()) | (
            ordered[:, -1] == ordered.max()
        )
        if (kept & ~is_clipped).sum() >= max(_MIN_PLAIN, kept.sum() / 4):
            self.kept = kept = kept & ~is_clipped
        #: Each window's spectrum, its mean, and the mean step between its levels.
        self.power, self.means = power[kept], ordered.mean(axis=1)[kept]
        self.steps = (ordered[kept, -1] - ordered[kept, 0]) / n_steps[kept]

    def floor(self, share: float) -> np.ndarray:
        """Return the mean spectrum of this share of the windows, the plainest ones.

        Choosing windows by a frequency would bias it low. So half the frequencies, like
        the black squares of a chessboard, choose the windows for the other half.
        """
        spectrum = np.empty(self.power.shape[1])
        is_black = np.indices(self.size).sum(axis=0).ravel() % 2 == 0
        for own in (is_black, ~is_black):
            chosen = self.plainest(share, self.coarse[~own[self.coarse]])
            spectrum[own] = self.power[chosen].mean(axis=0)[own]
        return spectrum

    def plainest(self, share: float, frequencies: np.ndarray) -> np.ndarray:
        """Return the numbers of the windows with least energy at some frequencies."""
        order = np.argsort(self.power[:, frequencies].sum(axis=1))
        return order[: max(int(share * len(order)), _MIN_PLAIN)]


def _can_show_noise(
    ordered: np.ndarray, n_steps: np.ndarray, fine: np.ndarray
) -> np.ndarray:
    """Judge windows by their sorted values, their steps and their fine power."""
    many = math.ceil(_COMMON * ordered.shape[1])
    is_spread = (ordered[:, many:] != ordered[:, :-many]).all(axis=1)
    kept = (n_steps > 0) & (is_spread | (n_steps < _MANY_LEVELS))
    return kept & (fine > _SILENT * np.median(fine[kept])) if kept.any() else kept
