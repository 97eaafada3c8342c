"""What the denoiser and the inpainter share: checks, blocks, progress and score."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from .._core.dask import is_dask, load_sample, map_chunks, shape_only
from .._core.errors import ParameterError
from .._core.images import (
    ContainerTransformer,
    Images,
    check_fits_patch,
    check_layout,
    common_dtype,
)
from .._core.parameters import check_flag, check_n_jobs, check_patch_size, check_real
from .._core.threads import thread_each
from .._core.values import MAX_MAGNITUDE, find_unsound, float_dtype
from .._steps.dictionaries.sources import AtomSource
from .._tiling.grid import Area, Size, Tile, tiles
from .._tiling.sampling import check_like_sample
from .groups import SEARCH_RADIUS
from .psnr import mean_psnr

#: Returns an area of one image, restored, with a last axis of channels.
Restore: TypeAlias = Callable[[Area], np.ndarray]

#: The most values in a patch: 64×64 in grey.
MAX_PATCH_LENGTH = 4096
# The values in a block, of which the passes keep about a dozen float32 copies.
_BLOCK_VALUES = 2**21
# Images of at most this many values get a thread each, rather than share them all.
_SMALL_IMAGE = 2**16


class Restorer(ContainerTransformer, ABC):
    """Base of the estimators that turn each image into a better one of its shape."""

    dictionary: AtomSource
    patch_size: int | Size
    n_jobs: int | None
    verbose: bool
    patch_shape_: Size

    def transform(self, X: Any) -> Images:
        """Return the restored images, as floats in their own units, not clipped."""
        check_is_fitted(self)
        size, stride = self._check_parameters()
        images = check_layout(shape_only(X) if is_dask(X) else X, len(size))
        check_fits_patch(images, size)
        check_like_sample(images, size, self.patch_shape_)
        if is_dask(X):
            return map_chunks(self, "transform", X, X.shape[1:])
        for i in range(len(images)):
            self._read(images, i)
        dtype, plan = common_dtype(images), self._planner()
        results: Images = (
            [np.empty(image.shape, dtype) for image in images]
            if isinstance(images, list)
            else np.empty(images.shape, dtype)
        )

        def restore(i: int) -> None:
            image, out = (with_channels(each[i], size) for each in (images, results))
            restore_area = plan(image)
            for block in _blocks(image.shape, size, stride):
                out[block.own] = restore_area(block.area)[block.inner]
                bar.update(out[block.own].size)

        sizes = [image.size for image in images]
        n_jobs = self.n_jobs if max(sizes) <= _SMALL_IMAGE else 1
        bar = tqdm(
            total=sum(sizes), unit="px", unit_scale=True, disable=not self.verbose
        )
        with bar:
            thread_each(restore, range(len(images)), n_jobs)
        return results

    def score(self, X: Any, y: Any, *, data_range: float | None = None) -> float:
        """Return the mean PSNR, in dB, of the restored ``X`` against the clean ``y``.

        The peak is ``data_range``. None means 255 for 8 bits, and else the clean
        images' range: their greatest value less their least, extreme pixels apart.
        """
        check_real("data_range", data_range, "(0, inf)", optional=True)
        n_axes = len(self._check_parameters()[0])
        try:
            clean = check_layout(y, n_axes)
        except (TypeError, ValueError) as error:
            raise ValueError(
                "y must hold the clean images, in the shapes of those in X: write "
                f"score([noisy], [clean]) or search.fit(noisy, clean). {error}"
            ) from None
        return mean_psnr(clean, self.transform(X), data_range)

    @abstractmethod
    def _planner(self) -> Callable[[np.ndarray], Restore]:
        """Return a function that measures an image, and gives its restorer."""

    def _check_parameters(self) -> tuple[Size, Size]:
        """Return the patches' size, and the stride that blocks must keep to."""
        if np.isscalar(self.dictionary):
            raise TypeError(
                "dictionary must be an array of atoms, an estimator such as "
                f"DCTDictionary(), or None; got {self.dictionary!r}. For the noise "
                "level, write sigma=."
            )
        check_n_jobs(self.n_jobs)
        check_flag("verbose", self.verbose)
        return check_patch_size(self.patch_size, 1)

    def _check_sample(self, X: Any) -> tuple[Images, Size, Size]:
        """Return the images that ``fit`` looks at, and the patches' size and shape."""
        size, _ = self._check_parameters()
        images = check_layout(load_sample(X)[0], len(size))
        check_fits_patch(images, size)
        shape = size + images[0].shape[len(size) :]
        if (length := math.prod(shape)) > MAX_PATCH_LENGTH:
            raise ParameterError(
                "Patches of shape {} hold {:,} values; the limit is {:,}. Lower "
                "{patch_size}.",
                *(shape, length, MAX_PATCH_LENGTH),
            )
        return images, size, shape

    def _read(self, images: Images, i: int) -> np.ndarray:
        """Return an image once its values are checked, without copying it."""
        limit = MAX_MAGNITUDE[float_dtype(images[i].dtype)]
        if found := find_unsound(images[i][None], limit, allow_nan=True):
            raise ParameterError("Image {index} contains {}.", found[1], index=i)
        return images[i]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def with_channels(image: np.ndarray, size: Size) -> np.ndarray:
    """View an image with a last axis of channels, whether it has one or not."""
    return image if image.ndim > len(size) else image[..., None]


def _blocks(shape: Size, size: Size, stride: Size) -> list[Tile]:
    """Cut an image into even blocks, whose margins hold the groups of their patches."""
    sides, room = np.array(shape[:-1]), _BLOCK_VALUES / shape[-1]
    # Short axes go first, and leave the room that they do not need to the others.
    for done, axis in enumerate(np.argsort(sides)):
        n_blocks = math.ceil(sides[axis] / round(room ** (1 / (len(size) - done))))
        sides[axis] = math.ceil(sides[axis] / n_blocks)
        room /= sides[axis]
    # Every block's grid of patches is part of the image's.
    unit, margin = math.lcm(*stride), max(size) + SEARCH_RADIUS[len(size)]
    return tiles(
        shape, tuple((sides + -sides % unit).tolist()), margin + -margin % unit
    )
