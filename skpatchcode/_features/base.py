"""What the estimators that turn images into rows of features share."""

import math
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._core.dask import is_dask, map_chunks, shape_only
from .._core.images import ContainerTransformer, Images, check_layout
from .._core.output import MatrixOutputMixin
from .._core.scale import check_scale
from .._tiling.grid import Size
from .batches import PoolingJob, pool_images
from .channels import ChannelUnits


class FeatureExtractor(MatrixOutputMixin, ContainerTransformer):
    """Base of those estimators. A subclass caches its filters as ``_fused``."""

    verbose: bool

    set_output = TransformerMixin.set_output

    def _check_images(self, X: Any) -> Images:
        """Return the images that ``transform`` is given; of a Dask array, zeros."""
        check_is_fitted(self)
        if is_dask(X):
            return check_layout(shape_only(X))
        images = check_layout(X)
        check_scale(type(self).__name__, getattr(self, "input_scale_", None), images)
        return images

    @property
    def _units(self) -> ChannelUnits:
        return ChannelUnits(*map(vars(self).get, ("channel_means_", "channel_scales_")))

    def _run(self, job: PoolingJob, X: Any, images: Images, n_jobs: int | None) -> Any:
        if is_dask(X):
            return map_chunks(self, "_transform", X, (math.prod(job.shape),))
        return pool_images(images, job, n_jobs, self.verbose)

    def __setattr__(self, name: str, value: object) -> None:
        if name.endswith("_"):  # The filters are made from the fitted attributes.
            self.__dict__.pop("_fused", None)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, object]:
        return {k: v for k, v in super().__getstate__().items() if k != "_fused"}


def name_columns(
    grid: Size, n_codes: int, is_split: bool, prefix: str = ""
) -> np.ndarray:
    """Name pooled codes, in their order: by cell row, cell column, sign and code."""
    signs = ["_pos", "_neg"] if is_split else [""]
    places = product(*map(range, grid), signs, range(n_codes // len(signs)))
    names = [f"{prefix}cell{y}_{x}_code{code}{sign}" for y, x, sign, code in places]
    return np.array(names, object)
