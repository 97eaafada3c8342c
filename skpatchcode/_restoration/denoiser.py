"""The estimator that removes white noise from images (Elad and Aharon)."""

import math
from functools import cache
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._core.dask import is_dask, load_sample, map_chunks, shape_only
from .._core.errors import ParameterError
from .._core.images import (
    ContainerTransformer,
    Images,
    check_fits_patch,
    check_layout,
    common_dtype,
)
from .._core.levels import value_range
from .._core.parameters import (
    check_flag,
    check_int,
    check_n_jobs,
    check_patch_size,
    check_real,
)
from .._core.threads import thread_each
from .._core.values import MAX_MAGNITUDE, find_unsound, float_dtype
from .._solvers.atoms import Atoms
from .._solvers.gpu import check_device
from .._solvers.omp import OMPCoder, omp_coder
from .._tiling.grid import Size
from .._tiling.sampling import check_like_sample
from .learning import learn_atoms
from .noise import estimate_sigma, varying_channels
from .passes import Noisy, non_local_pass, sparse_pass
from .psnr import mean_psnr

#: The most values in a patch: 64×64 in grey.
MAX_PATCH_LENGTH = 4096
# Noise below this share of an image's range is lost in float32's rounding.
_NEGLIGIBLE = 1e-7
# Images of at most this many values get a thread each, rather than share them all.
_SMALL_IMAGE = 2**16
# `fit` measures the noise of at most this many images.
_MAX_MEASURED = 32
# The norm of n values of unit noise is near √n, with a spread that does not depend on
# n. Coding stops this far above it: the paper's gain of 1.15, for 8×8 patches,
_MARGIN = 1.2
# or closer, when the second pass will remove the noise that this lets through.
# That is per channel: more channels make its comparisons surer.
_REFINED_MARGIN = 0.4


class SparseDenoiser(ContainerTransformer):
    """Remove white Gaussian noise from grey or colour images.

    Every mean-free patch is coded by OMP until what is left is as small as the noise.
    The overlapping patches are averaged, and blended with the noisy image. A second
    pass averages each pixel with nearby ones whose surroundings now look alike. A
    constant channel, such as an opaque alpha, is left as it is.

    Parameters
    ----------
    dictionary : array of shape (n_atoms, n_features) or estimator, default=None
        The atoms, or an estimator that is cloned and fitted to a sample of patches.
        None learns them by K-SVD, or takes the DCT if too few patches rise above the
        noise. A :class:`KSVDDictionary` with no limit of its own codes down to the
        noise, as the default does.
    sigma : float, default=None
        The noise's standard deviation, in the images' units. None estimates it for
        each image.
    patch_size : int or (int, int), default=8
        The patches' height and width.
    stride : int or (int, int), default=1
        The step between patches, at most their size. Larger is faster and worse.
    gain : float, default=None
        A patch of ``n`` values is coded until its squared residual is at most
        ``n * (gain * sigma)**2``. Larger smooths more. For 8×8 grey patches None means
        1.05, or the paper's 1.15 without ``refine``; it is nearer 1 for larger patches.
    refine : bool, default=True
        Whether to make the second pass. False gives the paper's method.
    max_patches : int, default=None
        The most patches that ``fit`` samples for learning. None means 100,000, or
        fewer if they hold more than ten million values.
    device : str, default="cpu"
        Where to code the patches; see :class:`OMPEncoder`.
    n_jobs : int, default=None
        The number of threads. None uses this process's share of the cores.
    random_state : int, RandomState or None, default=None
        Seeds the sample, and a dictionary that has no seed.

    Attributes
    ----------
    components_ : ndarray of shape (n_atoms, n_features)
        The atoms.
    patch_shape_ : tuple of int
        (height, width), with the channels last if the images have that axis.
    sigma_ : float
        The noise that ``fit`` assumed: ``sigma``, or the median of its estimates.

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
        dictionary: Any = None,
        *,
        sigma: float | None = None,
        patch_size: int | Size = 8,
        stride: int | Size = 1,
        gain: float | None = None,
        refine: bool = True,
        max_patches: int | None = None,
        device: str = "cpu",
        n_jobs: int | None = None,
        random_state: Any = None,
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
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Get the atoms, from a bounded sample of the images' patches."""
        size, _ = self._check_parameters()
        images = check_layout(load_sample(X)[0])
        check_fits_patch(images, size)
        shape = size + images[0].shape[2:]
        if (length := math.prod(shape)) > MAX_PATCH_LENGTH:
            raise ValueError(
                f"Patches of shape {shape} hold {length:,} values; the limit is "
                f"{MAX_PATCH_LENGTH:,}. Lower patch_size."
            )
        measured = range(0, len(images), math.ceil(len(images) / _MAX_MEASURED))
        sigma = float(np.median([self._sigma(images, i) for i in measured]))
        n_noisy = max(len(varying_channels(images[i])) for i in measured)
        self.components_ = learn_atoms(
            images,
            shape,
            self.dictionary,
            sigma * (math.sqrt(math.prod(size) * n_noisy) + _MARGIN),
            self.max_patches or min(100_000, 10**7 // length),
            check_random_state(self.random_state),
            device=self.device,
            n_jobs=self.n_jobs,
        )
        self.patch_shape_, self.sigma_ = shape, sigma
        return self

    def transform(self, X: Any) -> Images:
        """Return the denoised images, as floats in their own units, not clipped."""
        check_is_fitted(self)
        size, stride = self._check_parameters()
        images = check_layout(shape_only(X) if is_dask(X) else X)
        check_fits_patch(images, size)
        check_like_sample(images, size, self.patch_shape_)
        if is_dask(X):
            return map_chunks(self, "transform", X, X.shape[1:])
        dtype, coder_for = common_dtype(images), cache(self._coder)
        results: Images = (
            [np.empty(image.shape, dtype) for image in images]
            if isinstance(images, list)
            else np.empty(images.shape, dtype)
        )

        def denoise(i: int) -> None:
            image, out = np.atleast_3d(images[i]), np.atleast_3d(results[i])
            sigma, (low, high) = self._sigma(images, i), value_range([image])
            channels = varying_channels(image)
            is_clean = not channels or sigma <= _NEGLIGIBLE * (high - low)
            if is_clean or len(channels) < image.shape[2]:
                out[:] = image
            if is_clean:
                return
            # Noise that dwarfs the picture takes all its detail, whatever the factor.
            noisy = Noisy(image, channels, min(sigma, (high - low) / _NEGLIGIBLE))
            estimate = sparse_pass(
                noisy, coder_for(channels), size, stride, self.n_jobs
            )
            if self.refine:
                non_local_pass(noisy, estimate, out, self.n_jobs)
            else:
                noisy.write(estimate, out)

        are_small = all(image.size <= _SMALL_IMAGE for image in images)
        thread_each(denoise, range(len(images)), self.n_jobs if are_small else 1)
        return results

    def estimate_sigma(self, X: Any) -> np.ndarray:
        """Return each image's noise, as ``sigma=None`` finds it. This needs no fit."""
        images = check_layout(X)
        return np.array([estimate_sigma(_sound(images, i)) for i in range(len(images))])

    def score(self, X: Any, y: Any, *, data_range: float | None = None) -> float:
        """Return the mean PSNR, in dB, of the denoised ``X`` against the clean ``y``.

        The peak is ``data_range``. None means 255 for 8 bits, and else the clean
        images' range, rounded to 1, 255 or 65535 if it is near one of them.
        """
        check_real("data_range", data_range, "(0, inf)", optional=True)
        try:
            clean = check_layout(y)
        except (TypeError, ValueError) as error:
            raise ValueError(
                "y must hold the clean images, in the shapes that the denoiser gets: "
                f"write score([noisy], [clean]) or search.fit(noisy, clean). {error}"
            ) from None
        return mean_psnr(clean, self.transform(X), data_range)

    def _sigma(self, images: Images, i: int) -> float:
        image = _sound(images, i)
        return estimate_sigma(image) if self.sigma is None else float(self.sigma)

    def _coder(self, channels: tuple[int, ...]) -> OMPCoder:
        """Return the coder for these channels, when their noise has unit variance."""
        atoms = self.components_.reshape(
            len(self.components_), *self.patch_shape_[:2], -1
        )
        atoms = atoms.take(channels, axis=3).reshape(len(atoms), -1)
        length = atoms.shape[1]
        root, n_channels = math.sqrt(length), len(channels)
        margin = _REFINED_MARGIN / n_channels if self.refine else _MARGIN
        return omp_coder(
            Atoms(Atoms(atoms, np.float32).unit, np.float32),
            n_nonzero_coefs=max(1, length // 2),
            max_residual=root + margin if self.gain is None else root * self.gain,
        ).on(self.device)

    def _check_parameters(self) -> tuple[Size, Size]:
        """Return the patches' size and stride."""
        if np.isscalar(self.dictionary):
            raise TypeError(
                "dictionary must be an array of atoms, an estimator such as "
                f"DCTDictionary(), or None; got {self.dictionary!r}. For the noise "
                "level, write sigma=."
            )
        size, stride = check_patch_size(self.patch_size, self.stride)
        if any(np.greater(stride, size)):
            raise ValueError(
                f"stride={self.stride!r} would leave gaps between patches of "
                f"patch_size={self.patch_size!r}. Lower stride to at most that."
            )
        check_real("sigma", self.sigma, "[0, inf)", optional=True)
        check_real("gain", self.gain, "(0, 100]", optional=True)
        check_flag("refine", self.refine)
        check_int("max_patches", self.max_patches, optional=True)
        check_device(self.device)
        check_n_jobs(self.n_jobs)
        return size, stride


def _sound(images: Images, i: int) -> np.ndarray:
    limit = MAX_MAGNITUDE[float_dtype(images[i].dtype)]
    if found := find_unsound(images[i][None], limit):
        raise ParameterError("Image {index} contains {}.", found[1], index=i)
    return images[i]
