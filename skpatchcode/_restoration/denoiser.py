"""The estimator that removes noise from images."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from operator import is_not
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from .._core.errors import ParameterError
from .._core.extremes import value_range
from .._core.images import check_layout
from .._core.missing import fill_missing
from .._core.parameters import (
    Seed,
    check_flag,
    check_int,
    check_patch_size,
    check_real,
)
from .._solvers.gpu import check_device
from .._solvers.omp import OMPCoder
from .._steps.dictionaries.sources import AtomSource
from .._tiling.grid import Area, Size
from .._tiling.sampling import sample_patches
from .base import Restore, Restorer, with_channels
from .denoising import denoise, noise_norm
from .estimation import estimate_noise, related_channels
from .learning import count_patches, learn_atoms
from .mosaics import is_mosaic, plane_order
from .noise import RESOLUTION, NoiseModel
from .sparse import make_coder
from .spectra import sample_windows
from .whitening import NoiseWhitener

# The noisy pixel counts like this many patches, times the image's spread over sigma.
_FIDELITY_WEIGHT = 0.7
# `fit` measures the noise of at most this many images.
_MAX_MEASURED = 32


class SparseDenoiser(Restorer):
    """Remove noise from images, signals or volumes.

    Each image's noise is measured and made white. Every mean-free patch is then coded
    by OMP until what is left is as small as the noise, and the patches are averaged.
    Four more passes denoise groups of similar patches together. Unless ``sigma`` is
    given, a channel without noise, such as alpha, is left as it is.

    Parameters
    ----------
    dictionary : array of shape (n_atoms, n_features) or estimator, default=None
        The atoms, or an estimator that is cloned and fitted to a sample of patches.
        None learns them by K-SVD, or takes the DCT if too few patches rise above the
        noise. A :class:`KSVDDictionary` with no limit of its own codes down to the
        noise, as the default does.
    sigma : float, default=None
        The standard deviation of white Gaussian noise, in the images' units. None
        estimates a :class:`NoiseModel` for each image.
    patch_size : int or tuple of int, default=8
        The patches' size. An integer is for images; a tuple has an entry per axis, such
        as ``(64,)`` for signals and ``(4, 4, 4)`` for volumes.
    stride : int or tuple of int, default=1
        The step between patches, at most their size. Larger is faster and worse.
    gain : float, default=None
        A patch of ``n`` values is coded until its squared residual is at most
        ``n * (gain * sigma)**2``. Larger smooths more. For 8×8 grey patches None means
        1.045, or the paper's 1.15 without ``refine``; larger patches are nearer 1.
    refine : bool, default=True
        Whether to make the group passes. False gives Elad and Aharon's method.
    max_patches : int, default=None
        The most patches that ``fit`` samples for learning. None means 100,000, or
        fewer if they hold more than five million values.
    device : str, default="cpu"
        Where to code the patches; see :class:`OMPEncoder`.
    n_jobs : int, default=None
        The number of threads. None uses this process's share of the cores.
    verbose : bool, default=False
        Whether ``transform`` shows a progress bar.
    random_state : int, RandomState or None, default=None
        Seeds the sample, and a dictionary that has no seed.

    Attributes
    ----------
    components_ : ndarray of shape (n_atoms, n_features)
        The atoms.
    patch_shape_ : tuple of int
        The patches' size, with the channels last if the images have that axis.
    noise_model_ : NoiseModel
        The noise that ``fit`` assumed: that of the image with the median ``sigma``.
    sigma_ : float
        Its standard deviation, averaged over the channels that have noise.

    Examples
    --------
    >>> from skimage.data import camera
    >>> clean = camera()[64:192, 160:288]
    >>> noisy = clean + np.random.default_rng(0).normal(0, 25, clean.shape)
    >>> denoiser = SparseDenoiser(random_state=0).fit([noisy])
    >>> round(denoiser.sigma_ / 5) * 5, denoiser.score([noisy], [clean]) > 28
    (25, True)
    """

    __module__ = "skpatchcode"

    def __init__(
        self,
        dictionary: AtomSource = None,
        *,
        sigma: float | None = None,
        patch_size: int | Size = 8,
        stride: int | Size = 1,
        gain: float | None = None,
        refine: bool = True,
        max_patches: int | None = None,
        device: str = "cpu",
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.dictionary = dictionary
        self.sigma = sigma
        self.patch_size = patch_size
        self.stride = stride
        self.gain = gain
        self.refine = refine
        self.max_patches = max_patches
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Get the atoms, from a bounded sample of the images' patches."""
        images, size, shape = self._check_sample(X)
        chosen = range(0, len(images), math.ceil(len(images) / _MAX_MEASURED))
        given = [with_channels(self._read(images, i), size) for i in chosen]
        measured = list(map(self._as_picture, given))
        if any(map(is_not, measured, given)):
            images = measured  # A mosaic's atoms are learned from its planes.
        models = sorted(map(self._noise_in, measured), key=lambda own: own.mean_sigma)
        model = models[len(models) // 2]
        random = check_random_state(self.random_state)
        count = count_patches(self.dictionary, shape, self.max_patches)
        stride = (1,) * len(size)
        rows, _ = sample_patches(images, size, stride, count, random, allow_nan=True)
        if np.isnan(rows.min()):
            is_whole = ~np.isnan(rows).any(axis=1)
            rows = rows[is_whole] if is_whole.any() else np.zeros_like(rows[:1])
        # A hot pixel would claim an atom for each of its places in a patch.
        patches = rows.clip(*value_range([rows]), out=rows).reshape(
            len(rows), *size, -1
        )
        n_noisy = math.prod(size) * int(np.count_nonzero(model.sigma))
        max_residual = model.mean_sigma * noise_norm(n_noisy)
        if self.sigma is None and n_noisy:  # The learner keeps the images' units.
            whitener = NoiseWhitener(model, [*range(len(model.sigma))])
            for part in np.array_split(patches, 16):
                part[:] = whitener.whiten(part) * np.float64(model.mean_sigma)
        self.components_ = learn_atoms(
            patches.reshape(-1, *shape),
            size,
            self.dictionary,
            max_residual,
            random,
            device=self.device,
            n_jobs=self.n_jobs,
        )
        self.patch_shape_, self.noise_model_ = shape, model
        self.sigma_ = float(model.mean_sigma if self.sigma is None else self.sigma)
        return self

    def estimate_noise(self, X: Any) -> list[NoiseModel]:
        """Return each image's noise, as ``sigma=None`` finds it. This needs no fit."""
        size, _ = self._check_parameters()
        images = check_layout(X, len(size))
        checked = (self._read(images, i) for i in range(len(images)))
        return [estimate_noise(_unmosaicked(with_channels(x, size))) for x in checked]

    def estimate_sigma(self, X: Any) -> np.ndarray:
        """Return the standard deviations of those, averaged over noisy channels."""
        return np.array([model.mean_sigma for model in self.estimate_noise(X)])

    def _as_picture(self, image: np.ndarray) -> np.ndarray:
        return _unmosaicked(image) if self.sigma is None else image

    def _noise_in(self, image: np.ndarray) -> NoiseModel:
        if self.sigma is None:
            return estimate_noise(image)
        low, high = value_range([image])
        # Noise that dwarfs the picture takes all its detail, whatever the factor.
        sigma = min(self.sigma, (high - low) * RESOLUTION)
        is_noisy = [
            sigma > (high - low) / RESOLUTION
            and np.fmin.reduce(plane, None) < np.fmax.reduce(plane, None)
            for plane in np.moveaxis(image, -1, 0)
        ]
        level = np.full(len(is_noisy), _median(_thinned(image)))
        return NoiseModel(np.where(is_noisy, sigma, 0.0), level, np.zeros_like(level))

    def _planner(self) -> Callable[[np.ndarray], Restore]:
        size, stride = self._check_parameters()
        coder_for = lru_cache(8)(partial(self._coder, size))

        def plan(image: np.ndarray) -> Restore:
            picture = self._as_picture(image)
            model = self._noise_in(picture)
            groups = [np.arange(image.shape[-1])]
            if self.sigma is None and np.count_nonzero(model.sigma) > 1:
                groups = related_channels(sample_windows(image))
            noisy = (group[model.sigma[group] > 0].tolist() for group in groups)
            steps = [(own, remover(picture, model, own)) for own in noisy if own]

            def restore(area: Area) -> np.ndarray:
                pixels = image[area].astype(float)
                order = ... if picture is image else plane_order(pixels.shape)
                planes = pixels[order]
                for channels, remove_noise in steps:
                    known = planes[..., channels]
                    result = remove_noise(fill_missing(known, len(size)))
                    planes[..., channels] = np.where(np.isnan(known), np.nan, result)
                pixels[order] = planes
                return pixels

            return restore if steps else image.__getitem__

        def remover(
            image: np.ndarray, model: NoiseModel, channels: list[int]
        ) -> Callable[[np.ndarray], np.ndarray]:
            sample = _thinned(image)[..., channels]
            spread = _median(np.abs(sample - _median(sample)))
            whitener = NoiseWhitener(model, channels)
            remove_white_noise = partial(
                denoise,
                coder=coder_for(whitener.noisy_share, *channels),
                size=size,
                stride=stride,
                prior=_FIDELITY_WEIGHT * spread / model.sigma[channels].mean(),
                refine=self.refine,
                n_jobs=self.n_jobs,
            )
            return partial(whitener.apply, remove_white_noise)

        return plan

    def _coder(self, size: Size, noisy_share: float, *channels: int) -> OMPCoder:
        """Return the coder for these channels, when their noise has unit variance."""
        pixels = self.components_.reshape(len(self.components_), math.prod(size), -1)
        atoms = pixels.take(channels, axis=2).reshape(len(pixels), -1)
        length = atoms.shape[1] * noisy_share
        limit = (
            noise_norm(length, len(channels) if self.refine else None)
            if self.gain is None
            else math.sqrt(length) * self.gain
        )
        return make_coder(atoms, limit).on(self.device)

    def _check_parameters(self) -> tuple[Size, Size]:
        super()._check_parameters()
        size, stride = check_patch_size(self.patch_size, self.stride)
        if any(np.greater(stride, size)):
            raise ParameterError(
                "{stride} would leave gaps between patches of {patch_size}. Lower it "
                "to at most that.",
                stride=self.stride,
                patch_size=self.patch_size,
            )
        check_real("sigma", self.sigma, "[0, inf)", optional=True)
        check_real("gain", self.gain, "(0, 100]", optional=True)
        check_flag("refine", self.refine)
        check_int("max_patches", self.max_patches, optional=True)
        check_device(self.device)
        return size, stride


def _thinned(image: np.ndarray) -> np.ndarray:
    """Return an even sample of about 16,000 pixels."""
    most = round(2 ** (14 / (image.ndim - 1)))
    steps = (slice(None, None, side // most + 1) for side in image.shape[:-1])
    return image[*steps].astype(float)


def _median(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else 0.0


def _unmosaicked(image: np.ndarray) -> np.ndarray:
    return image[plane_order(image.shape)] if is_mosaic(image) else image
