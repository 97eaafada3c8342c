"""An image's interest points."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._core.images import check_image
from ._axes import OVERLAY_COLOR, Display, show
from ._pictures import to_picture


@dataclass(eq=False, repr=False)
class InterestPointDisplay(Display):
    """Points as rings, over their image.

    Parameters
    ----------
    image : array of shape (height, width) or (height, width, channels)
        One image.
    points : array of shape (n_points, 2)
        Rows and columns.

    Attributes
    ----------
    im_ : AxesImage
        The image.
    scatter_ : PathCollection
        The rings.
    ax_, figure_ : Axes, Figure
        Their axes and figure.

    Examples
    --------
    >>> from skimage.data import coins
    >>> from skpatchcode import InterestPointDetector
    >>> detector = InterestPointDetector(max_points=20)
    >>> InterestPointDisplay.from_estimator(detector, coins()).points.shape
    (20, 2)
    """

    image: ArrayLike
    points: ArrayLike

    @classmethod
    def from_estimator(
        cls, estimator: BaseEstimator, image: ArrayLike, **options: Any
    ) -> Self:
        """Find an image's points and draw them.

        Parameters
        ----------
        estimator : InterestPointDetector
            Or a pipeline that ends in one.
        image : array
            One image.
        **options
            Passed to :meth:`plot`.
        """
        image = check_image("image", image, allow_nan=True)
        return cls(image, estimator.transform([image])[0]).plot(**options)

    def plot(self, ax: Axes | None = None, **style: Any) -> Self:
        """Draw the image and the points.

        Parameters
        ----------
        ax : Axes, default=None
            None makes a new figure.
        **style
            Properties of the rings, such as ``edgecolor``, ``sizes`` or ``label``.
        """
        picture, points = to_picture(self.image), np.asarray(self.points)
        if points.ndim != 2 or points.shape[1] != 2:
            raise ValueError(
                "points must be one image's (n_points, 2) rows and columns, such as "
                f"detector.transform([image])[0]; got shape {points.shape}."
            )
        self.im_ = show(self._use_axes(ax), picture)
        self.ax_.autoscale(False)
        self.scatter_ = self.ax_.scatter(
            points[:, 1], points[:, 0], s=40, facecolor="none", edgecolor=OVERLAY_COLOR
        )
        self.scatter_.set(**style)
        return self
