"""Where an image's patches lie."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._core.patches import Patches
from ._axes import OVERLAY_COLOR, Display, check_one_image, patches_of, show
from ._pictures import to_picture


@dataclass(eq=False, repr=False)
class PatchPositionDisplay(Display):
    """The outlines of an image's patches, over the image.

    Parameters
    ----------
    image : array of shape (height, width) or (height, width, channels)
        One image.
    patches : Patches
        Its patches or its codes, such as ``codes[i]``.

    Attributes
    ----------
    im_ : AxesImage
        The image.
    outlines_ : PolyCollection
        A rectangle per patch.
    ax_, figure_ : Axes, Figure
        Their axes and figure.

    Examples
    --------
    >>> from skimage.data import camera
    >>> from skpatchcode import PatchChopper
    >>> display = PatchPositionDisplay.from_estimator(PatchChopper(64), camera())
    >>> len(display.outlines_.get_paths())
    64
    """

    image: ArrayLike
    patches: Patches

    @classmethod
    def from_estimator(
        cls, estimator: BaseEstimator, image: ArrayLike, **options: Any
    ) -> Self:
        """Chop an image and draw its patches.

        Parameters
        ----------
        estimator : PatchChopper, Pipeline or search
            A pipeline is run as far as its chopper.
        image : array
            One image.
        **options
            Passed to :meth:`plot`.
        """
        return cls(image, patches_of(estimator, image, coded=False)).plot(**options)

    def plot(self, ax: Axes | None = None, **style: Any) -> Self:
        """Draw the image and the outlines.

        Parameters
        ----------
        ax : Axes, default=None
            None makes a new figure.
        **style
            Properties of the outlines, such as ``edgecolor``.
        """
        check_one_image("patches", self.patches)
        picture, shape = to_picture(self.image), self.patches.image_shapes[0].tolist()
        if list(picture.shape[:2]) != shape:
            raise ValueError(
                f"The image has shape {picture.shape[:2]}, but the patches come from "
                f"one of shape {tuple(shape)}. Pass images[i] with patches[i]."
            )
        self.im_ = show(self._use_axes(ax), picture)
        square = np.array([[0, 0], [0, 1], [1, 1], [1, 0]]) * self.patches.patch_size
        # A pixel's edge is half a pixel from its index.
        corners = self.patches.positions[:, None] + square - 0.5
        self.outlines_ = PolyCollection(list(corners[..., ::-1]))
        self.outlines_.set(facecolor="none", edgecolor=OVERLAY_COLOR, linewidth=0.5)
        self.outlines_.set(**style)
        self.ax_.add_collection(self.outlines_, autolim=False)
        return self
