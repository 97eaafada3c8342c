"""The background from any scikit-learn regressor."""

import numpy as np
from sklearn.base import BaseEstimator, clone

from ._background import ScanlineModel, check_step


class ScanlineBackground(ScanlineModel):
    """Fit each scanline with a clone of a scikit-learn regressor.

    Parameters
    ----------
    regressor : estimator
        It gets one feature, the position in [0, 1], and targets scaled to [0, 1] by the
        image's range. Seed it if it is random.
    resolution : int or (int, int), default=30
        Rows and columns of the shrunken image, up to 256. A shorter side is kept.

    Examples
    --------
    >>> from skimage import data
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> from skpatchcode.interest import ScanlineBackground
    >>> model = ScanlineBackground(KNeighborsRegressor(5))
    >>> model.transform([data.coins()])[0].shape
    (303, 384)
    """

    __module__ = "skpatchcode.interest"

    def __init__(
        self, regressor: BaseEstimator, *, resolution: int | tuple[int, int] = 30
    ) -> None:
        self.regressor = regressor
        self.resolution = resolution

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_step("regressor", self.regressor, "predict", "KernelRidge(kernel='rbf')")

    def _fit_lines(self, lines: np.ndarray) -> list[np.ndarray]:
        x = np.linspace(0, 1, lines.shape[1])[:, None]
        fits = [clone(self.regressor).fit(x, line).predict(x) for line in lines]
        return [np.reshape(fits, lines.shape)]
