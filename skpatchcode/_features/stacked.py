"""The estimator that turns images into features with several layers of atoms."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import count
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._core import parameters
from .._core.dask import load_sample
from .._core.errors import ParameterError
from .._core.images import Images, check_layout
from .._core.scale import measure_scale
from .._solvers.atoms import MAX_GRAM_ATOMS
from .._tiling.grid import Size
from .._tiling.sampling import check_like_sample, runs_of_one_size
from .base import FeatureExtractor, name_columns
from .batches import Pooler, PoolingJob
from .channels import find_units
from .encoders import check_encoder
from .fused import FusedPooler
from .layers import (
    N_CHANNELS,
    Projection,
    fuse_layer,
    least_length,
    output_cells,
    plan_stack,
    pool_layers,
)
from .learning import learn_layers, sample_crops
from .whitening import MAX_LENGTH, Whitener, check_whitenable


class StackedPatchFeatures(FeatureExtractor):
    """Code patches of an image, then patches of the map of those codes, and so on.

    Each layer normalises and whitens its patches, and applies a soft threshold to both
    signs of their inner products with learned atoms. A smaller map of those codes is
    the next layer's image. The features are the root mean squares of every layer's
    codes, under a few Gaussian windows. No labels are used.

    Parameters
    ----------
    n_components : tuple of int, default=(400, 1600)
        The atoms of each layer. The first gives 18 features per atom, the others 8.
    patch_size : tuple of int, default=(3, 2)
        The side of each layer's patches, or their (height, width).
    device : str, default="cpu"
        Where ``transform`` runs: "cpu", "cuda" or "cuda:1" and so on. A GPU needs the
        ``gpu`` extra.
    n_jobs : int, default=None
        The number of threads. None uses this process's share of the cores.
    random_state : int, RandomState or None, default=None
        Seeds the samples of patches, and the first atoms.
    mirror, verbose
        As in :class:`PooledPatchFeatures`.

    Attributes
    ----------
    patch_shapes_ : list of tuple of int
        Each layer's (height, width), and the channels if its input has that axis.
    components_ : list of ndarray of shape (n_atoms, patch_length)
        Each layer's atoms, which apply to whitened patches.
    channel_means_, channel_scales_ : ndarray of shape (n_channels,) or None
        If the channels are in unlike units, each is first standardised by these.
    variance_floors_, means_, whitenings_ : list
        Each layer's normalisation and whitening, as in :class:`PooledPatchFeatures`.
    projections_, map_means_ : list of ndarray
        Between two layers, a map becomes ``(map - map_mean) @ projection.T``.
    input_scale_ : tuple of float
        The magnitudes that ``fit`` measured, so that another scale is refused.

    Examples
    --------
    >>> images = np.random.default_rng(0).random((5, 16, 16, 3))
    >>> features = StackedPatchFeatures((10, 20), random_state=0)
    >>> features.fit_transform(images).shape  # 18 × 10 + 8 × 20
    (5, 340)
    >>> features.get_feature_names_out()[[0, -1]].tolist()
    ['layer0_cell0_0_code0_pos', 'layer1_cell1_1_code19_neg']
    """

    __module__ = "skpatchcode"

    def __init__(
        self,
        n_components: Sequence[int] = (400, 1600),
        patch_size: Sequence[int | tuple[int, int]] = (3, 2),
        *,
        mirror: bool = False,
        device: str = "cpu",
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: parameters.Seed = None,
    ) -> None:
        self.n_components = n_components
        self.patch_size = patch_size
        self.mirror = mirror
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: object = None) -> Self:
        """Learn each layer in turn, from a bounded sample of the images."""
        sizes = self._check_parameters()
        images = check_layout(load_sample(X)[0])
        shapes = self._check_limits(sizes, images[0].shape[2:])
        _check_holds_layers(images, sizes)
        rng = check_random_state(self.random_state)
        crops = sample_crops(images, sizes, rng)
        pixels = np.vstack([crop.reshape(-1, crop.shape[2]) for crop in crops])
        units = find_units(pixels)
        whiteners, self.components_, projections = learn_layers(
            images, crops, units, self.n_components, shapes, self.n_jobs, rng
        )
        self.patch_shapes_, self.input_scale_ = shapes, measure_scale(crops)
        self.channel_means_, self.channel_scales_ = units
        self.variance_floors_ = [each.variance_floor for each in whiteners]
        self.means_ = [each.mean for each in whiteners]
        self.whitenings_ = [each.matrix for each in whiteners]
        self.projections_ = [projection for projection, _ in projections]
        self.map_means_ = [mean for _, mean in projections]
        return self

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Return names such as ``layer1_cell0_1_code7_neg``, in the columns' order."""
        check_is_fitted(self)
        names = [
            name_columns((output_cells(i),) * 2, 2 * len(atoms), True, f"layer{i}_")
            for i, atoms in enumerate(self.components_)
        ]
        return np.concatenate(names)

    def _transform(self, X: Any) -> Any:
        images = self._check_images(X)
        self._check_parameters()
        sizes = [shape[:2] for shape in self.patch_shapes_]
        check_like_sample(images, sizes[0], self.patch_shapes_[0])
        _check_holds_layers(images, sizes)
        fused, projections = self._fused
        poolers: Sequence[Pooler] = fused
        pool = partial(pool_layers, fused, projections)
        if self.device != "cpu":
            from . import gpu

            poolers = moved = [gpu.GpuPooler(each, self.device) for each in fused]
            pool = partial(gpu.pool_layers, moved, projections)
        n_features = sum(output_cells(i) ** 2 * p.n_codes for i, p in enumerate(fused))
        plan = partial(plan_stack, sizes, poolers, pool)
        take_max, power = False, 0.5  # The pooled squares become root mean squares.
        job = PoolingJob(plan, (n_features,), take_max, power, self.mirror, self._units)
        return self._run(job, X, images, self.n_jobs)

    def _check_parameters(self) -> list[Size]:
        given = {"n_components": self.n_components, "patch_size": self.patch_size}
        lengths = {
            len(value) if isinstance(value, tuple | list | np.ndarray) else 0
            for value in given.values()
        }
        if 0 in lengths or len(lengths) > 1:
            raise ParameterError(
                "{n_components} and {patch_size} must be tuples with one entry per "
                "layer, such as (400, 1600) and (3, 2).",
                **given,
            )
        for n_atoms in self.n_components:
            parameters.check_int("Each of n_components", n_atoms)
        parameters.check_flag("mirror", self.mirror)
        parameters.check_n_jobs(self.n_jobs)
        check_encoder(None, self.device)
        return [parameters.check_pair("Each of patch_size", s) for s in self.patch_size]

    def _check_limits(self, sizes: list[Size], channels: Size) -> list[Size]:
        """Return the patches' shapes, if all covariances and atoms fit in memory."""
        *hidden, last = self.n_components
        if 2 * max(hidden, default=0) > MAX_LENGTH or last > MAX_GRAM_ATOMS:
            raise ParameterError(
                "{n_components} is too large: the last layer takes {:,} atoms, and the "
                "others {:,}.",
                MAX_GRAM_ATOMS,
                MAX_LENGTH // 2,
                n_components=self.n_components,
            )
        inputs = [channels, *((min(N_CHANNELS, 2 * int(n)),) for n in hidden)]
        shapes = [size + own for size, own in zip(sizes, inputs, strict=True)]
        for shape in shapes:
            check_whitenable(shape)
        return shapes

    @cached_property
    def _fused(self) -> tuple[list[FusedPooler], list[Projection]]:
        for atoms in self.components_:
            atoms.flags.writeable = False  # An edit would not reach the filters.
        whiteners = map(Whitener, self.variance_floors_, self.means_, self.whitenings_)
        shapes = self.patch_shapes_
        layers = map(fuse_layer, count(), shapes, whiteners, self.components_)
        return list(layers), list(map(Projection, self.projections_, self.map_means_))


def _check_holds_layers(images: Images, sizes: list[Size]) -> None:
    least = [least_length(own) for own in zip(*sizes, strict=True)]
    for run in runs_of_one_size(images):
        height, width = images[run.start].shape[:2]
        if height < least[0] or width < least[1]:
            raise ParameterError(
                "Image {index} is {}×{}, and these layers need at least {}×{}. Lower "
                "{patch_size}, or use fewer layers.",
                *(height, width, *least),
                index=run.start,
            )
