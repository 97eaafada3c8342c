"""The detector: fit a background, subtract it and select points."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags

from .._core.images import check_image
from .._core.parameters import check_int, check_n_jobs, check_option, check_real
from .._core.threads import thread_map, threads_if_large
from ._background import PerImageStep, check_step
from ._grey import luminance, rounding_error
from ._rbf import RBFBackground
from ._selection import select_peaks, select_regions


@dataclass(frozen=True, eq=False)
class Detection:
    """The points of one image, with the stages that led to them.

    Attributes
    ----------
    points : ndarray of shape (n_points, 2)
        Rows and columns, strongest first.
    scores : ndarray of shape (n_points,)
        Their strengths, in the image's units.
    background : ndarray of shape (height, width)
        What the model learnt of the luminance.
    residual : ndarray of shape (height, width)
        The luminance minus the background; NaN at missing pixels.
    mask : ndarray of shape (height, width)
        The strongest ``fraction`` of the pixels, before any holes are filled.
    """

    __module__ = "skpatchcode.interest"

    points: np.ndarray
    scores: np.ndarray
    background: np.ndarray
    residual: np.ndarray
    mask: np.ndarray


class InterestPointDetector(PerImageStep):
    """Find the points of an image that a smooth model cannot learn.

    Colour images are reduced to their luminance. NaN marks a missing pixel if the
    background model accepts it, as the default does.

    Parameters
    ----------
    background : transformer, default=None
        A model from :mod:`skpatchcode.interest`, or any transformer from images to
        images of the same size. None is an :class:`RBFBackground` with the paper's
        settings, made coarser for images of less than about 240×240 pixels.
    selection : {"peaks", "regions"}, default="peaks"
        ``"peaks"`` takes the local maxima of the smoothed residual's height times its
        curvature. ``"regions"`` is the paper's rule: one point, the innermost, for each
        connected region of large residuals.
    fraction : float, default=0.1
        Points come from this share of the pixels, the strongest.
    max_points : int, default=None
        Keep only so many points of each image.
    sigma : float, default=2.5
        Width of the smoothing for ``"peaks"``, in pixels, up to 100.
    n_jobs : int, default=None
        Threads, which take an image each. None uses the available cores.

    Examples
    --------
    >>> import numpy as np
    >>> from skpatchcode import InterestPointDetector
    >>> image = np.tile(np.linspace(0, 1, 120), (90, 1))
    >>> image[19:22, 79:82] -= 0.5
    >>> image[59:62, 29:32] += 0.3
    >>> InterestPointDetector(max_points=2).transform([image])[0]
    array([[20, 80],
           [60, 30]])
    """

    __module__ = "skpatchcode"

    def __init__(
        self,
        background: BaseEstimator | None = None,
        *,
        selection: str = "peaks",
        fraction: float = 0.1,
        max_points: int | None = None,
        sigma: float = 2.5,
        n_jobs: int | None = None,
    ) -> None:
        self.background = background
        self.selection = selection
        self.fraction = fraction
        self.max_points = max_points
        self.sigma = sigma
        self.n_jobs = n_jobs

    def transform(self, X: ArrayLike) -> list[np.ndarray]:
        """Find the points of each image.

        Parameters
        ----------
        X : array or list of arrays
            Images.

        Returns
        -------
        points : list of ndarray of shape (n_points, 2)
            Rows and columns for each image, strongest first. There may be none.
        """
        images = list(self._check(X))
        n_jobs = threads_if_large(self.n_jobs, max(image.size for image in images))
        return list(thread_map(lambda x: self._detect(x).points, images, n_jobs))

    def detect(self, image: ArrayLike) -> Detection:
        """Find the points of one image, and keep the stages for plotting.

        Parameters
        ----------
        image : array of shape (height, width) or (height, width, channels)
            One image.

        Returns
        -------
        detection : Detection
            The points and their scores, the background, the residual and the mask.
        """
        self._check_parameters()
        return self._detect(check_image("image", image, allow_nan=self._allows_nan()))

    def _detect(self, image: np.ndarray) -> Detection:
        grey = luminance(image)
        model = self._model_for(grey)
        is_frozen = isinstance(model, FrozenEstimator)
        learn = model.transform if is_frozen else model.fit_transform
        background = np.asarray(learn([grey])[0])
        if background.shape != grey.shape:
            raise ValueError(
                f"background turned an image of shape {grey.shape} into shape "
                f"{background.shape}; it must keep the size, as RBFBackground() does."
            )
        residual = grey - background
        rounding = rounding_error(grey, image.dtype)
        points, scores, mask = (
            select_peaks(residual, self.fraction, rounding, self.sigma)
            if self.selection == "peaks"
            else select_regions(residual, self.fraction, rounding)
        )
        best = slice(self.max_points)
        return Detection(points[best], scores[best], background, residual, mask)

    def _model_for(self, grey: np.ndarray) -> BaseEstimator:
        if self.background is not None:
            return clone(self.background)
        # Gaussians that are much closer together would fit the interest points too.
        n_centers = min(max(round(math.sqrt(grey.size) / 24), 2), 10)
        return RBFBackground(n_centers, resolution=3 * n_centers)

    def _check_parameters(self) -> None:
        if self.background is not None:
            check_step("background", self.background, "transform", "RBFBackground()")
        check_option("selection", self.selection, ("peaks", "regions"))
        check_real("fraction", self.fraction, "(0, 1]")
        check_int("max_points", self.max_points, optional=True)
        check_real("sigma", self.sigma, "(0, 100]")
        check_n_jobs(self.n_jobs)

    def _allows_nan(self) -> bool:
        # repr reads the tags, so this runs before the parameters have been checked.
        if not isinstance(self.background, BaseEstimator):
            return self.background is None
        return get_tags(self.background).input_tags.allow_nan

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._allows_nan()
        tags.transformer_tags.preserves_dtype = []
        return tags
