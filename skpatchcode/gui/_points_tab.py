"""Interest points, with the background and the residual that they come from."""

from collections.abc import Callable

import numpy as np
from nicegui import ui
from sklearn.base import BaseEstimator

from .. import InterestPointDetector, interest
from ..plotting import to_picture
from ._image_tab import ImageTab, ImageView
from ._pictures import Png
from ._widgets import ControlGroup, Values

_BACKGROUNDS: dict[str, Callable[[], BaseEstimator | None]] = {
    "Radial basis functions": lambda: None,  # The default adapts to small images.
    "Principal components": interest.PCABackground,
    "Multilayer perceptron": interest.MLPBackground,
    "Support vector regression": interest.SVRBackground,
    "Bayesian, by evidence": interest.EvidenceBackground,
    "Bayesian, by Monte Carlo": interest.HMCBackground,
}


class PointsTab(ImageTab):
    """Detects the points of one image."""

    heading, stage = "Detector", "Detecting"
    titles = "Interest points", "Background", "Residual"

    def _add_controls(self, form: ControlGroup) -> list[ui.button]:
        form.select("background", "Background", {name: name for name in _BACKGROUNDS})
        rules = {"peaks": "Peaks", "regions": "Regions"}
        hint = "Regions is the paper's rule: one point per patch of large residuals."
        form.toggle("selection", "Selection", rules, hint)
        hint = "The share of pixels to search."
        form.slider("fraction", "Fraction", 0.1, (0.01, 1), hint, step=0.01)
        form.slider("max_points", "Most points", 150, (1, 2000))
        with form.only_for("selection", "peaks"):
            form.slider("sigma", "Smoothing", 2.5, (0.5, 16), step=0.1)
        return []

    @staticmethod
    def _view(image: np.ndarray, values: Values) -> ImageView:
        names = values.keys() & {"selection", "fraction", "sigma"}
        background = _BACKGROUNDS[values["background"]]()
        detector = InterestPointDetector(background, **{n: values[n] for n in names})
        found = detector.detect(image)
        points, note = found.points[: values["max_points"]], f"{len(found.points):,}"
        if len(points) < len(found.points):
            note = f"the strongest {len(points):,} of {note}"
        radius = max(image.shape[:2]) / 120
        ring = f"m-{radius:.3f} 0a{radius:.3f} {radius:.3f} 0 1 0 0-.001z"
        pictures = [
            (Png(to_picture(image)), f"{note} found"),
            (Png(to_picture(found.background, like=image)), "what the model learnt"),
            (Png(to_picture(np.abs(found.residual))), "what it could not"),
        ]
        rings = "".join(f"M{x + 0.5} {y + 0.5}{ring}" for y, x in points.tolist())
        return ImageView(image.shape, pictures, rings)
