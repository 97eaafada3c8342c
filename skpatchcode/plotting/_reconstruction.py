"""An image beside its reconstruction and the error."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline

from .._core.images import check_image
from ..metrics import evaluate_codec, snr, snrl
from ._axes import add_colorbar, show, show_signed, steps_of
from ._pictures import to_picture


@dataclass(eq=False, repr=False)
class ReconstructionDisplay:
    """An original, its reconstruction on the same scale, and their difference.

    The difference is in the image's units. In colour, it is that of the channel which
    is furthest off.

    Parameters
    ----------
    original, rebuilt : array of shape (height, width) or (height, width, channels)
        One image each.
    name : str, default="Reconstruction"
        The middle panel's title, above its SNR and SNRL.

    Attributes
    ----------
    images_ : list of AxesImage
        The three panels.
    ax_ : ndarray of Axes
        Their axes.
    figure_ : Figure
        Their figure.

    Examples
    --------
    >>> from skimage.data import camera, coins
    >>> from skpatchcode import make_codec
    >>> codec = make_codec(random_state=0).fit([coins()])
    >>> ReconstructionDisplay.from_estimator(codec, camera()).rebuilt.shape
    (512, 512)
    """

    original: ArrayLike
    rebuilt: ArrayLike
    _: KW_ONLY
    name: str = "Reconstruction"

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        image: ArrayLike,
        *,
        name: str | None = None,
        **options: Any,
    ) -> Self:
        """Code and rebuild an image, and draw the result.

        Parameters
        ----------
        estimator : Pipeline or search
            A codec. Fit it on other images, or the result will look too good.
        image : array
            One image.
        name : str, default=None
            None gives the compression and storage ratios.
        **options
            Passed to :meth:`plot`.
        """
        image = check_image("image", image)
        report = evaluate_codec(make_pipeline(*steps_of(estimator)), [image])
        if name is None:
            name = (
                f"{report.compression_ratio:.1%} non-zeros, "
                f"{report.storage_ratio:.1%} stored"
            )
        return cls(image, report.rebuilt[0], name=name).plot(**options)

    def plot(self, ax: Sequence[Axes] | np.ndarray | None = None) -> Self:
        """Draw the three panels.

        Parameters
        ----------
        ax : three Axes, default=None
            None makes a new figure.
        """
        original = check_image("original", self.original)
        rebuilt = check_image("rebuilt", self.rebuilt)
        pair = [original], [rebuilt]
        scores = f"SNR {snr(*pair):.1f} dB, SNRL {snrl(*pair):.1f} dB"
        if ax is None:
            height = np.clip(3.2 * original.shape[0] / original.shape[1], 1, 6) + 0.6
            ax = plt.subplots(1, 3, figsize=(10.5, height), layout="constrained")[1]
        self.ax_ = np.ravel(np.array(ax, object))
        if len(self.ax_) != 3:
            raise ValueError(
                "ax must be three axes, as from plt.subplots(1, 3); got "
                f"{len(self.ax_)}."
            )
        self.figure_ = self.ax_[0].figure

        errors = np.atleast_3d(rebuilt - original)
        worst = np.abs(errors).argmax(axis=2, keepdims=True)
        self.images_ = [
            show(self.ax_[0], to_picture(original)),
            show(self.ax_[1], to_picture(rebuilt, like=original)),
            show_signed(self.ax_[2], np.take_along_axis(errors, worst, 2)[..., 0]),
        ]
        add_colorbar(self.ax_[2], self.images_[2])
        titles = "Original", f"{self.name}\n{scores}", "Error"
        for axes, title in zip(self.ax_, titles, strict=True):
            axes.set_title(title, fontsize="medium", parse_math=False)
        return self
