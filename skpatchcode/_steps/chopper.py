"""The estimator that cuts images into patches and stitches them back."""

import math
from itertools import repeat
from operator import gt, mul
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags

from .._core.errors import ParameterError
from .._core.images import (
    Images,
    StatelessTransformer,
    check_fits_patch,
    check_layout,
    check_pixels,
)
from .._core.parameters import (
    check_flag,
    check_n_jobs,
    check_option,
    check_patch_size,
    check_real,
)
from .._core.patches import Patches, check_patches, offsets
from .._core.threads import thread_map, threads_if_large
from .._tiling.contrast import centred_corners, contrast_peaks
from .._tiling.grid import Size, grid_corners, grid_shape
from .._tiling.pixels import MAX_PATCH_VALUES, background_of, cut, stitch
from .._tiling.sampling import runs_of_one_size
from .._tiling.windows import hann


class PatchChopper(StatelessTransformer):
    """Cut images, signals or volumes into :class:`Patches`, and stitch them back.

    The inverse averages overlaps. Where patches may leave gaps, ``Patches`` also holds
    one mean per patch-sized cell; gaps are filled smoothly from those, and the result
    is corrected to match them.

    Parameters
    ----------
    patch_size : int or tuple of int, default=8
        The patches' sides. An integer means 2-D images; a tuple has one side per axis,
        as ``(64,)`` for signals or ``(4, 4, 4)`` for volumes. One more axis in the
        input is channels.
    method : {"grid", "contrast"} or InterestPointDetector, default="grid"
        A grid ends with a row and a column flush with the border. ``"contrast"``
        centres a patch on the highest peak of local contrast, damps the contrast around
        it, and repeats. A detector's points are used as centres. Only the grid
        takes signals and volumes.
    stride : int or tuple of int, default=None
        The grid's step. None means no overlap.
    remove_mean : bool, default=True
        Whether each patch's mean, per channel, is kept apart from ``data``.
    sigmas : tuple of float, default=(1.0, 2.0, 4.0)
        The widths of the Laplacians of Gaussian whose magnitudes make up the contrast.
    decay : float, default=None
        Contrast is multiplied by one minus a Gaussian of this width around each peak.
        None means 3/8 of the patch's side.
    threshold : float, default=0.1
        Contrast chopping stops at this share of the highest peak. A few extreme pixels
        get patches of their own, and do not count as that peak.
    window : {None, "hann"}, default=None
        The weights of overlapping patches in the inverse. ``"hann"`` favours each
        patch's centre, which hides the seams between coded or edited patches.
    missing : {"raise", "ignore"}, default="raise"
        With ``"ignore"``, NaN is a missing value. It stays in ``data``, for an encoder
        with the same option to fill in, and means are those of the known values. A
        patch with none takes the mean of the nearest one that has some.
    n_jobs : int, default=None
        The number of threads. None uses this process's share of the cores.

    Examples
    --------
    >>> ramp = np.arange(130.0).reshape(10, 13)
    >>> chopper = PatchChopper(4)
    >>> patches = chopper.transform([ramp])
    >>> patches
    <Patches: 1 images, 12 patches of shape (4, 4), as pixels>
    >>> np.array_equal(chopper.inverse_transform(patches)[0], ramp)
    True
    """

    __module__ = "skpatchcode"

    def __init__(
        self,
        patch_size: int | Size = 8,
        *,
        method: str | BaseEstimator = "grid",
        stride: int | Size | None = None,
        remove_mean: bool = True,
        sigmas: tuple[float, ...] = (1.0, 2.0, 4.0),
        decay: float | None = None,
        threshold: float = 0.1,
        window: Literal["hann"] | None = None,
        missing: Literal["raise", "ignore"] = "raise",
        n_jobs: int | None = None,
    ) -> None:
        self.patch_size = patch_size
        self.method = method
        self.stride = stride
        self.remove_mean = remove_mean
        self.sigmas = sigmas
        self.decay = decay
        self.threshold = threshold
        self.window = window
        self.missing = missing
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters and the images' shapes; there is nothing to learn."""
        size, _ = self._check_parameters()
        check_fits_patch(check_layout(X, len(size)), size)
        return self

    def transform(self, X: Any) -> Patches:
        """Cut the images into patches."""
        size, stride = self._check_parameters()
        images = check_layout(X, len(size))
        check_fits_patch(images, size)
        patch_shape = size + images[0].shape[len(size) :]
        length, runs = math.prod(patch_shape), runs_of_one_size(images)
        shapes = [images[run.start].shape[: len(size)] for run in runs]
        repeats = list(map(len, runs))
        image_shapes = np.repeat(shapes, repeats, axis=0)
        if stride:
            each = [math.prod(grid_shape(shape, size, stride)) for shape in shapes]
            _check_count(sum(map(mul, each, repeats)), length)
        images = check_pixels(images, allow_nan=self.missing == "ignore")
        if stride:
            grids = {shape: grid_corners(shape, size, stride) for shape in set(shapes)}
            runs_of_shapes = zip(shapes, repeats, strict=True)
            corners = [np.tile(grids[shape], (n, 1)) for shape, n in runs_of_shapes]
            counts = np.repeat(each, repeats)
        else:
            centres = self._centres(images, size)
            corners = list(map(centred_corners, centres, image_shapes, repeat(size)))
            counts = np.array([len(own) for own in corners])
            _check_count(int(counts.sum()), length)
        indptr = offsets(counts)
        n_patches, dtype = int(indptr[-1]), images[0].dtype

        n_channels = length // math.prod(size)
        means = np.empty((n_patches, n_channels), dtype) if self.remove_mean else None
        background = None
        if stride is None or any(map(gt, stride, size)):
            background = np.concatenate([background_of(each, size) for each in images])
        patches = Patches(
            data=np.empty((n_patches, length), dtype),
            indptr=indptr,
            positions=np.concatenate(corners),
            image_shapes=image_shapes,
            patch_shape=patch_shape,
            means=means,
            background=background,
            stride=stride,
            sigmas=tuple(map(float, self.sigmas)),
            stacked=isinstance(images, np.ndarray),
        )
        cut(images, patches, self.n_jobs)
        return patches

    def inverse_transform(self, X: Patches) -> Images:
        """Stitch patches into images, in the form (array or list) that they came in."""
        self._check_parameters()
        patches = check_patches(X, self, coded=False)
        length = math.prod(patches.patch_shape)
        if not isinstance(patches.data, np.ndarray) or patches.data.shape[1] != length:
            kind = "sparse rows" if sparse.issparse(patches.data) else "rows"
            raise ValueError(
                f"Patches of shape {patches.patch_shape} need dense rows of {length} "
                f"pixels; got {kind} of {patches.data.shape[1]}. Invert the later "
                "steps first, with the codec that made the codes."
            )
        window = hann(patches.patch_size) if self.window else None
        allow_nan = self.missing == "ignore"
        return stitch(patches, self.n_jobs, window=window, allow_nan=allow_nan)

    def _centres(self, images: Images, size: Size) -> list[np.ndarray]:
        if not isinstance(self.method, str):
            return clone(self.method).fit(images, None).transform(images)
        sigmas = tuple(map(float, self.sigmas))
        decay = self.decay or 3 / 8 * math.sqrt(size[0] * size[1])

        def find(image: np.ndarray) -> np.ndarray:
            return contrast_peaks(image, sigmas, decay, self.threshold)

        n_jobs = threads_if_large(self.n_jobs, max(image.size for image in images))
        return list(thread_map(find, list(images), n_jobs))

    def _check_parameters(self) -> tuple[Size, Size | None]:
        """Return the patch size, and the stride if there is a grid."""
        size, stride = check_patch_size(self.patch_size, self.stride)
        is_detector = hasattr(self.method, "transform")
        if not is_detector and self.method not in ("grid", "contrast"):
            raise ValueError(
                "method must be 'grid', 'contrast' or an InterestPointDetector; got "
                f"{self.method!r}."
            )
        check_flag("remove_mean", self.remove_mean)
        if np.ndim(self.sigmas) != 1 or len(self.sigmas) == 0:
            raise ValueError(
                f"sigmas must list one or more widths; got {self.sigmas!r}."
            )
        for sigma in self.sigmas:
            check_real("Each of sigmas", sigma, "(0, 1000]")
        check_real("decay", self.decay, "(0, 1000]", optional=True)
        check_real("threshold", self.threshold, "[0, 1)")
        check_n_jobs(self.n_jobs)
        if self.window is not None:
            check_option("window", self.window, ("hann",))
        check_option("missing", self.missing, ("raise", "ignore"))
        if self.method == "grid":
            return size, stride
        if len(size) != 2:
            raise ParameterError(
                "{method} is for 2-D images, unlike {patch_size}. Use the grid.",
                method=self.method,
                patch_size=self.patch_size,
            )
        if self.method == "contrast" and self.missing == "ignore":
            raise ParameterError(
                "{method} cannot measure contrast with {missing}. Use the grid.",
                method=self.method,
                missing=self.missing,
            )
        if self.stride is not None:
            raise ValueError(
                f"stride={self.stride!r} conflicts with method={self.method!r}: only a "
                "grid has a stride."
            )
        return size, None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "ignore"
        return tags


def _check_count(n_patches: int, length: int) -> None:
    if n_patches * length > MAX_PATCH_VALUES:
        raise ParameterError(
            "{:,} patches of {} values are more than the {:,} values that one call may "
            "make. Raise {stride}, or pass fewer images at a time.",
            *(n_patches, length, MAX_PATCH_VALUES),
        )
