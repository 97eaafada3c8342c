"""The background from support vector regression along the scanlines."""

import numpy as np

from .._core.parameters import check_real
from ._background import ScanlineModel, to_lanes
from ._scanline_algebra import solve_shifted

_MAX_STEPS = 100  # About 15 are needed.
_GAP = 1e-9  # The duality gap at which to stop, per sample and unit of C.


class SVRBackground(ScanlineModel):
    """Fit each scanline by support vector regression with a linear-spline kernel.

    For positions in [0, 1] and ``m = min(x, y)``, the kernel is
    ``1 + x y + x y m / 2 - m³ / 6``.

    Parameters
    ----------
    C : float, default=1000.0
        The cost of errors, up to 1e9. A lower one gives a smoother background.
    epsilon : float, default=0.0
        Errors below this share of the image's range cost nothing.
    resolution : int or (int, int), default=30
        Rows and columns of the shrunken image, up to 256. A shorter side is kept.

    Examples
    --------
    >>> from skimage import data
    >>> from skpatchcode.interest import SVRBackground
    >>> image = data.camera()
    >>> smooth, close = (SVRBackground(C).transform([image])[0] for C in (1, 1000))
    >>> print((image - close).std() < (image - smooth).std())
    True
    """

    __module__ = "skpatchcode.interest"

    def __init__(
        self,
        C: float = 1000.0,
        *,
        epsilon: float = 0.0,
        resolution: int | tuple[int, int] = 30,
    ) -> None:
        self.C = C
        self.epsilon = epsilon
        self.resolution = resolution

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_real("C", self.C, "(0, 1e9]")
        check_real("epsilon", self.epsilon, "[0, 1]")

    def _fit_lines(self, lines: np.ndarray) -> list[np.ndarray]:
        gram = spline_kernel(np.linspace(0, 1, lines.shape[1]))
        fits = fit_svr(self.C * gram, to_lanes(lines), self.epsilon)
        return [fits.T[: len(lines)]]


def spline_kernel(x: np.ndarray) -> np.ndarray:
    """Return the Gram matrix of linear splines with a knot at every position."""
    product, least = np.outer(x, x), np.minimum.outer(x, x)
    return 1 + product + product * least / 2 - least**3 / 6


def fit_svr(gram: np.ndarray, targets: np.ndarray, epsilon: float) -> np.ndarray:
    """Return the SVR fit with C = 1 to each column, by a primal-dual interior point.

    The dual problem has two Lagrange multipliers in [0, 1] for each sample, α and α*.
    Their differences are the coefficients, which sum to zero.
    """
    sign = np.array([1.0, -1.0])[:, None, None]
    # Axis 0 is the bound, lower or upper; axis 1 is the multiplier, α or α*.
    slacks = np.full((2, 2, *targets.shape), 0.5)
    duals = np.ones_like(slacks)
    bias = targets.mean(axis=0)
    length = np.zeros_like(bias)
    for _ in range(_MAX_STEPS):
        fits = gram @ (slacks[0, 0] - slacks[0, 1]) + bias
        gap = (slacks * duals).mean(axis=(0, 1, 2))
        if gap.max() < _GAP:
            break
        # After a long step, the next can aim much closer to the optimum.
        barrier = gap * np.maximum((1 - length) ** 2, 0.02) / slacks
        ratios = duals / slacks
        curvature = ratios[0] + ratios[1]
        descent = barrier[0] - barrier[1] - epsilon - sign * (fits - targets)

        total = curvature[0] + curvature[1]
        rhs = (descent[0] * curvature[1] - descent[1] * curvature[0]) / total
        change, bias_change = _solve_zero_sum(gram, curvature.prod(axis=0) / total, rhs)
        alpha_change = (descent[0] + descent[1] + curvature[1] * change) / total
        slack_change = sign[..., None] * np.stack([alpha_change, alpha_change - change])
        dual_change = barrier - duals - ratios * slack_change

        rates = np.minimum(slack_change / slacks, dual_change / duals)
        length = (gap >= _GAP) / np.maximum(-rates.min(axis=(0, 1, 2)) / 0.99, 1)
        slacks += length * slack_change
        duals += length * dual_change
        bias += length * bias_change
    return fits


def _solve_zero_sum(
    gram: np.ndarray, shifts: np.ndarray, rhs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Solve ``(gram + diag(shifts)) x + b = rhs`` for b and an x that sums to 0."""
    solutions = np.stack([rhs, np.ones_like(rhs)])
    solve_shifted(gram, shifts, solutions)
    b = solutions[0].sum(axis=0) / solutions[1].sum(axis=0)
    return solutions[0] - b * solutions[1], b
