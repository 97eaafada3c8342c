"""What the displays share: axes, and one image's trip through a pipeline."""

from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from matplotlib.image import AxesImage

from .._core.images import check_image
from .._core.patches import Patches
from .._core.pipelines import flatten_steps
from .._steps.rows import RowsToImages

#: The colour of marks on a photograph.
MARK = "#ff9d00"


def own_axes(ax: Axes | None) -> Axes:
    """Return these axes, or those of a new figure."""
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def show(ax: Axes, picture: np.ndarray, **style: Any) -> AxesImage:
    """Draw an 8-bit picture, or values with their own style, with no frame."""
    ax.set_axis_off()
    style = {"cmap": "gray", "vmin": 0, "vmax": 255, **style}
    return ax.imshow(picture, **style)


def show_signed(ax: Axes, values: np.ndarray, **style: Any) -> AxesImage:
    """Draw values so that zero is white, and the two signs are red and blue."""
    limit = float(np.abs(values).max()) or 1
    return show(ax, values, **{"cmap": "RdBu_r", "vmin": -limit, "vmax": limit} | style)


def add_colorbar(ax: Axes, artist: AxesImage) -> Colorbar:
    """Put a colour bar of the image's own height beside it."""
    return ax.figure.colorbar(artist, cax=ax.inset_axes((1.03, 0, 0.04, 1)))


def steps_of(estimator: Any) -> list[Any]:
    """Return the steps of a pipeline or of a search's best one, past RowsToImages."""
    steps = flatten_steps(getattr(estimator, "best_estimator_", estimator))
    return [step for step in steps if not isinstance(step, RowsToImages)]


def patches_of(estimator: Any, image: Any, *, coded: bool) -> Patches:
    """Run steps on one image until they give its patches, or its codes."""
    value: Any = [check_image("image", image)]
    steps = steps_of(estimator)
    for step in steps:
        value = step.transform(value)
        if isinstance(value, Patches) and value.is_coded == coded:
            return value
    raise ValueError(
        f"Expected a pipeline with a PatchChopper{' and an encoder' if coded else ''}, "
        f"such as make_codec(); got {[type(step).__name__ for step in steps]}."
    )


def check_one_image(name: str, patches: Any) -> None:
    """Require the ``Patches`` of a single image."""
    if not isinstance(patches, Patches) or len(patches) != 1:
        got = patches if isinstance(patches, Patches) else type(patches).__name__
        raise ValueError(
            f"{name} must be the Patches of one image, such as {name}[0]; got {got}."
        )
