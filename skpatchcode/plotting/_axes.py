"""What the displays share: axes, and running a pipeline on one image."""

from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._core.images import Images, check_image
from .._core.levels import value_range
from .._core.patches import Patches
from .._core.pipelines import flatten_steps
from .._steps.rows import RowsToImages

#: The colour of points and outlines that are drawn over an image.
OVERLAY_COLOR = "#ff9d00"


class Display:
    """Base of the displays that draw on one pair of axes."""

    def _use_axes(self, ax: Axes | None) -> Axes:
        self.ax_ = plt.subplots(layout="constrained")[1] if ax is None else ax
        self.figure_ = self.ax_.figure
        return self.ax_


def show(ax: Axes, picture: np.ndarray, **style: Any) -> AxesImage:
    """Draw an array with no frame. It is an 8-bit picture, unless the style differs."""
    ax.set_axis_off()
    style = {"cmap": "gray", "vmin": 0, "vmax": 255, **style}
    return ax.imshow(picture, **style)


def show_signed(ax: Axes, values: np.ndarray, **style: Any) -> AxesImage:
    """Draw values so that zero is white, and the two signs are red and blue."""
    limit = max(map(abs, value_range([values]))) or 1
    return show(ax, values, **{"cmap": "RdBu_r", "vmin": -limit, "vmax": limit} | style)


def add_colorbar(ax: Axes, artist: AxesImage) -> None:
    """Put a colour bar of the image's own height beside it."""
    ax.figure.colorbar(artist, cax=ax.inset_axes((1.03, 0, 0.04, 1)))


def steps_of(estimator: BaseEstimator) -> list[BaseEstimator]:
    """Return the steps of a pipeline or a search's best one, except RowsToImages."""
    steps = flatten_steps(getattr(estimator, "best_estimator_", estimator))
    return [step for step in steps if not isinstance(step, RowsToImages)]


def patches_of(estimator: BaseEstimator, image: ArrayLike, *, coded: bool) -> Patches:
    """Run steps on one image until they give its patches, or its codes."""
    value: Images | Patches = [check_image("image", image)]
    steps = steps_of(estimator)
    for step in steps:
        value = step.transform(value)
        if isinstance(value, Patches) and value.is_coded == coded:
            return value
    raise ValueError(
        f"Expected a pipeline with a PatchChopper{' and an encoder' if coded else ''}, "
        f"such as make_codec(); got {[type(step).__name__ for step in steps]}."
    )


def check_one_image(name: str, patches: object) -> None:
    """Require the ``Patches`` of a single image."""
    if not isinstance(patches, Patches) or len(patches) != 1:
        got = patches if isinstance(patches, Patches) else type(patches).__name__
        raise ValueError(
            f"{name} must be the Patches of one image, such as {name}[0]; got {got}."
        )
    if len(patches.patch_size) != 2:
        raise ValueError(
            f"Only 2-D images can be drawn; {name} has patch_size={patches.patch_size}."
        )
