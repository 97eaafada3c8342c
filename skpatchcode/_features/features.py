"""The estimator that turns images into features for a classifier."""

import math
from itertools import product
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted

from .._core.dask import is_dask, load_sample, map_chunks, shape_only
from .._core.images import ContainerTransformer, check_layout
from .._core.parameters import (
    check_exclusive,
    check_flag,
    check_int,
    check_n_jobs,
    check_option,
    check_pair,
)
from .._solvers.gpu import check_device
from .._tiling.sampling import check_like_sample, sample_patches
from .batches import pool_images
from .convergence import one_warning
from .devices import check_runs_on, move_pooler
from .encoders import check_encoder, default_encoder, fit_encoder, make_pooler
from .geometry import Geometry
from .steps import has_split_signs, is_native
from .whitening import MAX_WHITENED_LENGTH, fit_whitener


class PooledPatchFeatures(ContainerTransformer):
    """Code every patch of an image, and pool the codes over a grid of cells.

    The defaults are the recipe of Coates and Ng, "The importance of encoding versus
    training with sparse coding and vector quantization", at any pixel scale. Patches
    and codes exist one batch at a time.

    Parameters
    ----------
    encoder : transformer, default=None
        Any transformer or pipeline of matrices. It is cloned, and fitted on normalised,
        whitened patches with their images' labels. None means a soft threshold of 0.25
        with split signs, on ``n_components`` random patches.
    n_components : int, default=None
        The default encoder's atoms, if there are that many patches. None means 1,600.
    patch_size : int or (int, int), default=6
        The patches' height and width.
    stride : int or (int, int), default=1
        The step between patches. The last row and column are flush with the border.
    normalize : bool, default=True
        Whether to subtract each patch's mean, and divide it by the root of its variance
        plus ``variance_floor_``.
    whiten : bool, default=True
        Whether to apply ZCA whitening after that.
    split_sign : bool, default=False
        Whether to pool the positive and the negative parts of codes apart, so that they
        do not cancel. Set it for OMP and CG. The default encoder always does.
    grid : int or (int, int), default=2
        The rows and columns of cells. The first cells take any odd patches.
    pooling : {"sum", "mean", "max"}, default="sum"
        How a cell's codes are combined. Sums grow with the image's size.
    max_patches : int, default=100_000
        The most patches that ``fit`` learns from.
    device : str, default="cpu"
        Where ``transform`` codes: "cpu", "cuda" or "cuda:1" and so on. A GPU needs the
        ``gpu`` extra, and the default encoder, a soft threshold or OMP.
    n_jobs : int, default=None
        The number of threads. None uses this process's share of the cores, or one
        thread if the encoder has steps from other libraries.
    verbose : bool, default=False
        Whether to show a progress bar.
    random_state : int, RandomState or None, default=None
        Seeds the sample of patches, and any step of the encoder that has no seed.

    Attributes
    ----------
    encoder_ : transformer
        The fitted encoder.
    patch_shape_ : tuple of int
        (height, width), and the channels if the images have that axis.
    variance_floor_ : float or None
        10 for pixels that range over 255, and in proportion to the range's square.
    mean_ : ndarray of shape (patch_length,) or None
        The mean of the normalised patches.
    whitening_ : ndarray of shape (patch_length, patch_length) or None
        The encoder is given ``(patch - mean_) @ whitening_``.

    Examples
    --------
    >>> images = np.random.default_rng(0).random((5, 16, 16, 3))
    >>> features = PooledPatchFeatures(n_components=50, random_state=0)
    >>> features.fit_transform(images).shape  # 4 cells, 2 signs, 50 atoms
    (5, 400)
    >>> features.get_feature_names_out()[[0, -1]].tolist()
    ['cell0_0_code0_pos', 'cell1_1_code49_neg']
    """

    __module__ = "skpatchcode"

    def __init__(
        self,
        encoder: Any = None,
        *,
        n_components: int | None = None,
        patch_size: int | tuple[int, int] = 6,
        stride: int | tuple[int, int] = 1,
        normalize: bool = True,
        whiten: bool = True,
        split_sign: bool = False,
        grid: int | tuple[int, int] = 2,
        pooling: str = "sum",
        max_patches: int = 100_000,
        device: str = "cpu",
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.encoder = encoder
        self.n_components = n_components
        self.patch_size = patch_size
        self.stride = stride
        self.normalize = normalize
        self.whiten = whiten
        self.split_sign = split_sign
        self.grid = grid
        self.pooling = pooling
        self.max_patches = max_patches
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the whitening and the encoder from a sample of the images' patches."""
        geometry = self._check_parameters()
        X, y = load_sample(X, y)
        images = check_layout(X)
        check_consistent_length(images, y)
        patch_shape = geometry.size + images[0].shape[2:]
        if self.whiten and math.prod(patch_shape) > MAX_WHITENED_LENGTH:
            raise ValueError(
                f"Patches of shape {patch_shape} have more than the "
                f"{MAX_WHITENED_LENGTH:,} values that can be whitened. Lower "
                "patch_size, or set whiten=False."
            )
        geometry.runs(images)  # Every image must hold the grid.
        check_runs_on(self.encoder, self.device)
        rng = check_random_state(self.random_state)
        patches, owners = sample_patches(
            images, geometry.size, geometry.stride, self.max_patches, rng
        )
        whitener = fit_whitener(patches, self.normalize, self.whiten)
        if self.encoder is None:
            encoder = default_encoder(patches, self.n_components, whitener, rng)
        else:
            is_unused = y is None or is_native(self.encoder)
            labels = None if is_unused else np.asarray(y)[owners]
            encoder = fit_encoder(
                self.encoder, patches, labels, patch_shape, self.split_sign, rng
            )
        self._pooler = make_pooler(
            encoder, whitener, patches, patch_shape, self.split_sign
        )
        self._is_split = self.split_sign or has_split_signs(encoder)
        self.encoder_, self.patch_shape_ = encoder, patch_shape
        self.variance_floor_, self.mean_, self.whitening_ = whitener
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return one row per image, ordered by cell row, cell column, sign and code."""
        check_is_fitted(self)
        geometry = self._check_parameters()
        images = check_layout(shape_only(X) if is_dask(X) else X)
        check_like_sample(images, geometry.size, self.patch_shape_)
        if is_dask(X):
            n_features = math.prod(geometry.grid) * self._pooler.n_codes
            return map_chunks(self, "transform", X, (n_features,))
        n_jobs = self.n_jobs or (None if is_native(self.encoder_) else 1)
        check_runs_on(self.encoder_, self.device)
        with one_warning(move_pooler(self._pooler, self.device)) as pooler:
            return pool_images(
                images, geometry, pooler, self.pooling, n_jobs, self.verbose
            )

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return names such as ``cell0_1_code7_neg``; ``input_features`` is ignored."""
        check_is_fitted(self)
        signs = ["_pos", "_neg"] if self._is_split else [""]
        rows, columns = map(range, check_pair("grid", self.grid))
        codes = range(self._pooler.n_codes // len(signs))
        names = [
            f"cell{row}_{column}_code{code}{sign}"
            for row, column, sign, code in product(rows, columns, signs, codes)
        ]
        return np.array(names, object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the output's container: "default", "pandas" or "polars"."""
        return TransformerMixin.set_output(self, transform=transform)

    def _check_parameters(self) -> Geometry:
        check_encoder(self.encoder)
        check_int("n_components", self.n_components, optional=True)
        check_exclusive(encoder=self.encoder, n_components=self.n_components)
        for name in ("normalize", "whiten", "split_sign"):
            check_flag(name, getattr(self, name))
        check_option("pooling", self.pooling, ("sum", "mean", "max"))
        check_int("max_patches", self.max_patches)
        check_device(self.device)
        check_n_jobs(self.n_jobs)
        names = "patch_size", "stride", "grid"
        return Geometry(*(check_pair(name, getattr(self, name)) for name in names))
