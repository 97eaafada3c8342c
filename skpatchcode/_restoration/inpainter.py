"""The estimator that fills the missing values of images."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from .._core.errors import ParameterError
from .._core.extremes import replace_extremes, value_range
from .._core.images import Images
from .._core.parameters import Seed, check_real
from .._solvers.omp import OMPCoder
from .._steps.dictionaries.dct import DCTDictionary
from .._steps.dictionaries.sources import AtomSource
from .._tiling.grid import Area, Size
from .._tiling.sampling import sample_patches
from .base import Restore, Restorer, with_channels
from .denoising import noise_norm
from .inpainting import denoise_filled, fill_smoothly, inpaint
from .learning import count_patches, learn_atoms, learns
from .noise import RESOLUTION
from .sparse import make_coder

# A learner sees the middle of the first few images: about this many pixels in all.
_MAX_IMAGES, _MAX_PIXELS = 32, 2**18
# It codes down to this share of their range, near where inpainting's last rounds do.
_LEARNING_SIGMA = 0.02
# A small object may be this many times the range: float32 still resolves the rest.
_MAX_UNITS = 1e4


class SparseInpainter(Restorer):
    """Fill the NaN in images, signals or volumes.

    It starts from a smooth fill. Each round then denoises the estimate, less than the
    last one did, and puts the known values back: first by sparse coding, and then by
    groups of similar patches. Channels may have their NaN in different places.

    Parameters
    ----------
    dictionary : array of shape (n_atoms, n_features) or estimator, default=None
        The atoms, or an estimator that is cloned and fitted to a sample of patches,
        once the DCT has filled them. None is :class:`DCTDictionary`.
    patch_size : int or tuple of int, default=8
        The patches' size. An integer is for images; a tuple has an entry per axis, such
        as ``(64,)`` for signals and ``(4, 4, 4)`` for volumes.
    sigma : float, default=0
        The standard deviation of white noise in the known values, which is removed.
        With 0 they are left exactly as they are.
    n_jobs : int, default=None
        The number of threads. None uses this process's share of the cores.
    verbose : bool, default=False
        Whether ``transform`` shows a progress bar.
    random_state : int, RandomState or None, default=None
        Seeds a learner's sample, and a dictionary that has no seed.

    Attributes
    ----------
    components_ : ndarray of shape (n_atoms, n_features)
        The atoms.
    patch_shape_ : tuple of int
        The patches' size, with the channels last if the images have that axis.

    Examples
    --------
    >>> from skimage.data import camera
    >>> clean = camera()[64:128, 192:256]
    >>> holed = np.where(np.random.default_rng(0).random((64, 64)) < 0.5, np.nan, clean)
    >>> SparseInpainter().fit([holed]).score([holed], [clean]) > 30
    True
    """

    __module__ = "skpatchcode"

    def __init__(
        self,
        dictionary: AtomSource = None,
        *,
        patch_size: int | Size = 8,
        sigma: float = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.dictionary = dictionary
        self.patch_size = patch_size
        self.sigma = sigma
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Get the atoms; a learner gets them from a bounded sample of the images."""
        images, size, shape = self._check_sample(X)
        first = [self._read(images, i) for i in range(min(len(images), _MAX_IMAGES))]
        random = check_random_state(self.random_state)
        cosines = DCTDictionary(max(256, math.prod(shape)))
        dictionary = cosines if self.dictionary is None else self.dictionary
        sample, sigma = np.zeros((1, *shape), np.float32), 0.0
        if learns(dictionary):
            atoms = learn_atoms(sample, size, cosines, 0, random)
            coder, filled = make_coder(atoms, math.sqrt(math.prod(shape))), []
            side = math.ceil((_MAX_PIXELS / len(first)) ** (1 / len(size)))
            for image in first:
                area = _middle(image.shape, np.maximum(size, side))
                filled.append(self._plan(coder, size, with_channels(image, size))(area))
            count = count_patches(dictionary, shape, None)
            rows, _ = sample_patches(filled, size, (1,) * len(size), count, random)
            low, high = value_range(filled)
            sample = rows.clip(low, high).reshape(-1, *shape)
            sigma = _LEARNING_SIGMA * (high - low)
        max_residual = sigma * noise_norm(math.prod(shape))
        self.components_ = learn_atoms(sample, size, dictionary, max_residual, random)
        self.patch_shape_ = shape
        return self

    def _planner(self) -> Callable[[np.ndarray], Restore]:
        size, _ = self._check_parameters()
        coder = make_coder(self.components_, math.sqrt(self.components_.shape[1]))
        return lambda image: self._plan(coder, size, image)

    def _plan(self, coder: OMPCoder, size: Size, image: np.ndarray) -> Restore:
        planes = np.moveaxis(image, -1, 0)
        low, high = np.transpose([value_range([plane]) for plane in planes])
        unit = float(np.max(high - low)) or 1.0
        sigma = min(self.sigma / unit, RESOLUTION)
        # Holes may be larger than blocks, so this is done on the whole image.
        start = np.empty(image.shape, np.float32)
        for c, plane in enumerate(planes):
            values = replace_extremes(plane.astype(float), low[c], high[c])
            scaled = ((values - low[c]) / unit).clip(-_MAX_UNITS, _MAX_UNITS)
            start[..., c] = fill_smoothly(scaled.astype(np.float32))

        def restore(area: Area) -> np.ndarray:
            pixels, known = image[area].astype(float), start[area]
            missing, estimate = np.isnan(pixels), known
            if missing.any():
                estimate = inpaint(known, missing, coder, size, sigma, self.n_jobs)
            if sigma > 1 / RESOLUTION:
                estimate = denoise_filled(
                    estimate, known, missing, coder, size, sigma, self.n_jobs
                )
                pixels += np.where(low < high, estimate - known, 0) * np.float64(unit)
            # A constant channel, such as an opaque alpha, stays so.
            filled = np.where(low < high, estimate * np.float64(unit), 0) + low
            return np.where(missing, filled, pixels)

        return restore

    def _check_parameters(self) -> tuple[Size, Size]:
        check_real("sigma", self.sigma, "[0, inf)")
        return super()._check_parameters()

    def _read(self, images: Images, i: int) -> np.ndarray:
        image = with_channels(super()._read(images, i), self._check_parameters()[0])
        is_empty = np.isnan(image).all(axis=tuple(range(image.ndim - 1)))
        if is_empty.any():
            raise ParameterError(
                "Image {index} has no known value{}, so nothing can be filled in.",
                "" if is_empty.all() else f" in channel {is_empty.argmax()}",
                index=i,
            )
        return images[i]


def _middle(shape: Size, size: np.ndarray) -> Area:
    starts = np.maximum(shape[: len(size)] - size, 0) // 2
    return tuple(map(slice, starts, starts + size))
