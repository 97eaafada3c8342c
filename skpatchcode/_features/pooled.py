"""The estimator that turns images into features for a classifier."""

import math
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted

from .._core import parameters
from .._core.dask import load_sample
from .._core.images import check_fits_patch, check_layout, common_dtype
from .._core.pipelines import find_step
from .._core.scale import Scale, measure_scale
from .._solvers.threshold import ThresholdCoder
from .._steps.encoders.base import Encoder, warn_unfinished
from .._tiling.sampling import check_like_sample, runs_of_one_size, sample_patches
from . import encoders
from .base import FeatureExtractor, name_columns
from .batches import Pooler, PoolingJob, plan_grid
from .channels import ChannelUnits, find_units
from .fused import FusedPooler
from .geometry import Geometry
from .stepwise import StepwisePooler
from .whitening import Whitener, check_whitenable, clip_and_find_floor, fit_whitener


class PooledPatchFeatures(FeatureExtractor):
    """Code every patch of an image, and pool the codes over a grid of cells.

    The defaults are the recipe of Coates and Ng, "The importance of encoding versus
    training with sparse coding and vector quantization", at any pixel scale. Patches
    and codes exist one batch at a time. :class:`StackedPatchFeatures` is more accurate.

    Parameters
    ----------
    encoder : transformer, default=None
        Any transformer or pipeline of matrices. It is cloned, and fitted on normalised,
        whitened patches with their images' labels. None means a soft threshold with
        split signs, on ``n_components`` random patches.
    n_components : int, default=None
        The default encoder's atoms, if there are that many patches. None means 1,600.
    alpha : float, default=0.25
        The default encoder's threshold.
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
    window : {"box", "gaussian"}, default="box"
        How codes are weighted before they are pooled: by 1 inside their cell, or by
        a bell of height 1 on each cell, whose σ is 0.6 cells.
    pooling : {"sum", "mean", "max"}, default="sum"
        How a cell's codes are combined. Sums grow with the image's size.
    power : float, default=1.0
        The pooled magnitudes are raised to this. A linear classifier gains from 0.5.
    mirror : bool, default=False
        Whether to add the features of the image flipped left to right, in twice the
        time. Set it unless flipping changes the class, as it does for text.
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
    channel_means_, channel_scales_ : ndarray of shape (n_channels,) or None
        If the channels are in unlike units, each is first standardised by these. None
        for a photograph's channels, and with neither ``normalize`` nor ``whiten``.
    variance_floor_ : float or None
        10 for pixels that range over 255, and in proportion to the range's square.
    mean_ : ndarray of shape (patch_length,) or None
        The mean of the normalised patches.
    whitening_ : ndarray of shape (patch_length, patch_length) or None
        The encoder is given ``(patch - mean_) @ whitening_``.
    input_scale_ : tuple of float or None
        The magnitudes that ``fit`` measured, so that another scale is refused.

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
        encoder: BaseEstimator | None = None,
        *,
        n_components: int | None = None,
        alpha: float = encoders.ALPHA,
        patch_size: int | tuple[int, int] = 6,
        stride: int | tuple[int, int] = 1,
        normalize: bool = True,
        whiten: bool = True,
        split_sign: bool = False,
        grid: int | tuple[int, int] = 2,
        window: str = "box",
        pooling: str = "sum",
        power: float = 1.0,
        mirror: bool = False,
        max_patches: int = 100_000,
        device: str = "cpu",
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: parameters.Seed = None,
    ) -> None:
        self.encoder = encoder
        self.n_components = n_components
        self.alpha = alpha
        self.patch_size = patch_size
        self.stride = stride
        self.normalize = normalize
        self.whiten = whiten
        self.split_sign = split_sign
        self.grid = grid
        self.window = window
        self.pooling = pooling
        self.power = power
        self.mirror = mirror
        self.max_patches = max_patches
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike | None = None) -> Self:
        """Learn the whitening and the encoder from a sample of the images' patches."""
        geometry = self._check_parameters()
        X, y = load_sample(X, y)
        images = check_layout(X)
        check_consistent_length(images, y)
        shape = geometry.size + images[0].shape[2:]
        if self.whiten:
            check_whitenable(shape)
        check_fits_patch(images, geometry.size)
        for run in runs_of_one_size(images):
            geometry.layout(images[run.start].shape)  # It must hold the grid.
        rng = check_random_state(self.random_state)
        patches, owners = sample_patches(images, *geometry[:2], self.max_patches, rng)
        scale: Scale | None = measure_scale(patches)
        is_raw = not (self.normalize or self.whiten)
        units = ChannelUnits(None, None)
        if not is_raw:
            units = find_units(patches.reshape(-1, math.prod(shape[2:])))
        patches = units.standardise(patches)
        floor = clip_and_find_floor(patches)
        whitener = fit_whitener(patches, floor if self.normalize else None, self.whiten)
        if self.encoder is None:
            encoder = encoders.default_encoder(
                patches, self.n_components, self.alpha, is_raw, rng
            )
        else:
            encoder = encoders.prepare_encoder(
                self.encoder, shape, self.split_sign, rng
            )
            is_unused = y is None or encoders.is_native(encoder)
            with config_context(transform_output="default"):
                encoder.fit(patches, None if is_unused else np.asarray(y)[owners])
            if is_raw:  # Then only the encoder can have chosen a level.
                scale = getattr(find_step(encoder, BaseEstimator), "input_scale_", None)
        self.encoder_, self.patch_shape_, self.input_scale_ = encoder, shape, scale
        self.channel_means_, self.channel_scales_ = units
        self.variance_floor_, self.mean_, self.whitening_ = whitener
        geometry.check_features(self._pooler(patches.dtype).n_codes)
        return self

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Return names such as ``cell0_1_code7_neg``, in the columns' order."""
        check_is_fitted(self)
        pooler = self._stepwise(np.dtype(float))
        is_split = self.split_sign or getattr(pooler.coder, "split_sign", False)
        grid = parameters.check_pair("grid", self.grid)
        return name_columns(grid, pooler.n_codes, is_split)

    def set_params(self, **params: object) -> Self:
        """Set parameters. The default encoder's ``encoder__alpha`` is ``alpha``."""
        if "encoder__alpha" in params and params.get("encoder", self.encoder) is None:
            params["alpha"] = params.pop("encoder__alpha")
        return super().set_params(**params)

    def _transform(self, X: Any) -> Any:
        images, geometry = self._check_images(X), self._check_parameters()
        check_like_sample(images, geometry.size, self.patch_shape_)
        check_fits_patch(images, geometry.size)
        pooler, take_max = self._pooler(common_dtype(images)), self.pooling == "max"
        geometry.check_features(pooler.n_codes)
        plan = partial(plan_grid, geometry, pooler, take_max)
        shape = *geometry.grid, pooler.n_codes
        n_jobs = self.n_jobs or (None if encoders.is_native(self.encoder_) else 1)
        job = PoolingJob(plan, shape, take_max, self.power, self.mirror, self._units)
        features = self._run(job, X, images, n_jobs)
        last = find_step(self.encoder_, BaseEstimator)
        if isinstance(pooler, StepwisePooler) and isinstance(last, Encoder):
            warn_unfinished(last, *np.sum([(0, 0), *pooler.counts], axis=0))
        return features

    def _check_parameters(self) -> Geometry:
        encoders.check_encoder(self.encoder, self.device)
        parameters.check_int("n_components", self.n_components, optional=True)
        parameters.check_exclusive(encoder=self.encoder, n_components=self.n_components)
        parameters.check_real("alpha", self.alpha, "[0, inf)")
        if self.alpha != encoders.ALPHA:
            parameters.check_exclusive(encoder=self.encoder, alpha=self.alpha)
        for name in ("normalize", "whiten", "split_sign", "mirror"):
            parameters.check_flag(name, getattr(self, name))
        parameters.check_option("window", self.window, ("box", "gaussian"))
        parameters.check_option("pooling", self.pooling, ("sum", "mean", "max"))
        parameters.check_real("power", self.power, "(0, inf)")
        parameters.check_int("max_patches", self.max_patches)
        parameters.check_n_jobs(self.n_jobs)
        size, stride, grid = (
            parameters.check_pair(name, getattr(self, name))
            for name in ("patch_size", "stride", "grid")
        )
        return Geometry(size, stride, grid, self.window, self.pooling == "mean")

    def _pooler(self, dtype: np.dtype) -> Pooler:
        if self._fused is None:
            return self._stepwise(dtype, self.device)
        if self.device == "cpu":
            return self._fused
        from .gpu import GpuPooler

        return GpuPooler(self._fused, self.device)

    def _stepwise(self, dtype: np.dtype, device: str = "cpu") -> StepwisePooler:
        whitener = Whitener(self.variance_floor_, self.mean_, self.whitening_)
        steps = encoders.coding_steps(self.encoder_)
        coder, split = None, self.split_sign
        if steps and isinstance(steps[-1], encoders.Native):
            own = getattr(steps[-1], "device", "cpu")
            coder = steps.pop().get_coder(dtype).on(own if device == "cpu" else device)
        if split and isinstance(coder, ThresholdCoder):  # It splits its own signs.
            coder, split = replace(coder, split_sign=True), False
        return StepwisePooler(self.patch_shape_, whitener, steps, coder, split)

    @cached_property
    def _fused(self) -> FusedPooler | None:
        plain = self._stepwise(np.dtype(float))
        if plain.steps or type(plain.coder) is not ThresholdCoder:
            return None
        return FusedPooler(self.patch_shape_, plain.whitener, plain.coder)
