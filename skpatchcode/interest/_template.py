"""Template search that starts from interest points."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from skimage.transform import resize, rotate

from .._core.images import check_image
from .._core.parameters import check_int, check_real
from .._kernels.jit import read_only
from ._detector import Detection, InterestPointDetector
from ._grey import luminance, rounding_error
from ._selection import select_peaks
from ._template_search import climb_from, correlate_at


@dataclass(frozen=True)
class TemplateMatch:
    """Where a template was found. It unpacks as ``position, correlation, n_tried``.

    Attributes
    ----------
    position : (int, int)
        Row and column of the top-left corner of the box around the template.
    correlation : float
        Normalised correlation there, from -1 to 1.
    n_tried : int
        Positions at which it was computed, summed over scales and angles.
    scale, angle : float
        The best of those that were listed.
    shape : (int, int)
        Height and width of the box, which holds the scaled and rotated template.
    """

    __module__ = "skpatchcode.interest"

    position: tuple[int, int]
    correlation: float
    n_tried: int
    scale: float
    angle: float
    shape: tuple[int, int]

    def __iter__(self) -> Iterator[Any]:
        return iter((self.position, self.correlation, self.n_tried))


def locate_template(
    scene: ArrayLike,
    template: ArrayLike,
    points: ArrayLike | None = None,
    *,
    scales: ArrayLike = (1.0,),
    angles: ArrayLike = (0.0,),
    n_anchors: int = 4,
    n_climbs: int = 30,
) -> TemplateMatch:
    """Find a template in a scene, searching from the scene's interest points only.

    The template's own strongest peaks are laid on each point in turn. From the best of
    those positions, the search climbs the normalised correlation pixel by pixel.

    Parameters
    ----------
    scene, template : array of shape (height, width) or (height, width, channels)
        Colour is reduced to luminance. Their brightness and contrast need not agree.
    points : array of shape (n_points, 2), default=None
        Rows and columns in the scene. None runs :class:`InterestPointDetector`; pass
        its points to search for several templates in one scene.
    scales : sequence of float, default=(1.0,)
        Sizes to try, relative to the template's. Those that do not fit are skipped.
    angles : sequence of float, default=(0.0,)
        Counter-clockwise rotations to try at each scale, in degrees.
    n_anchors : int, default=4
        Peaks of the template that are laid on each point.
    n_climbs : int, default=30
        Positions to climb from, at each scale and angle.

    Returns
    -------
    match : TemplateMatch
        The best position found. A low correlation means that the template is absent,
        or was missed.

    Examples
    --------
    >>> from skimage import data
    >>> from skpatchcode.interest import locate_template
    >>> scene = data.camera()
    >>> position, correlation, n_tried = locate_template(scene, scene[140:172, 260:292])
    >>> position, round(correlation, 3), n_tried < 0.04 * scene.size
    ((140, 260), 1.0, True)
    """
    check_int("n_anchors", n_anchors)
    check_int("n_climbs", n_climbs)
    poses = product(
        _check_numbers("scales", scales, "(0, 1e6)"),
        _check_numbers("angles", angles, "(-inf, inf)"),
    )
    image, pattern = check_image("scene", scene), check_image("template", template)
    grey, dtype, pattern = (
        read_only(luminance(image)),
        pattern.dtype,
        luminance(pattern),
    )
    rounding = rounding_error(pattern, dtype)
    if np.ptp(pattern) <= rounding:
        raise ValueError(
            "The template is flat; correlation needs one with some detail."
        )
    detector = InterestPointDetector()
    if points is None:
        points = detector.detect(image).points
        points = points if len(points) else [np.array(grey.shape) // 2]
    origins = _check_points(points, grey.shape)

    best, n_tried = None, 0
    for scale, angle in poses:
        posed = _pose(pattern, scale, angle, grey.shape)
        if posed is None or np.nanstd(posed) == 0:
            continue
        posed = posed - np.nanmean(posed)
        peaks = select_peaks(posed, 1.0, rounding, detector.sigma)[0]
        anchors = np.vstack([peaks, np.array(posed.shape) // 2])[:n_anchors]
        starts = (origins[:, None] - anchors).reshape(-1, 2)
        position, correlation, count = _search(grey, posed, starts, n_climbs)
        n_tried += count
        if best is None or correlation > best.correlation:
            best = TemplateMatch(position, correlation, 0, scale, angle, posed.shape)
    if best is None:
        raise ValueError(
            f"At every scale and angle, the template of shape {pattern.shape} is "
            f"too large for the scene of shape {grey.shape} or shrunk to nothing. "
            "Pass the scene first, and check scales."
        )
    return replace(best, n_tried=n_tried)


def _pose(
    template: np.ndarray, scale: float, angle: float, room: tuple[int, ...]
) -> np.ndarray | None:
    """Scale and rotate, with NaN around the result. Return None if it does not fit."""
    height, width = shape = [round(scale * side) for side in template.shape]
    if not 0 < height * width <= math.prod(room) or max(shape) > math.hypot(*room):
        return None
    if scale != 1:
        template = resize(template, shape, mode="edge")
    quarters, angle = divmod(angle, 90)
    template = np.rot90(template, int(quarters))
    if angle:
        inside = rotate(np.ones(template.shape), angle, resize=True) >= 0.5
        turned = rotate(template, angle, resize=True, mode="edge")
        template = np.where(inside, turned, np.nan)
    return template if np.less_equal(template.shape, room).all() else None


def _search(
    scene: np.ndarray, template: np.ndarray, starts: np.ndarray, n_climbs: int
) -> tuple[tuple[int, int], float, int]:
    """Return a zero-mean template's best position, its score and the number tried."""
    support = read_only(~np.isnan(template), float)
    template = np.nan_to_num(template)
    template = read_only(template / np.linalg.norm(template))
    known = np.full(np.subtract(scene.shape, template.shape) + 1, -np.inf)
    cells = np.unique(np.ravel_multi_index(tuple(starts.T), known.shape, mode="clip"))
    starts = np.column_stack(np.unravel_index(cells, known.shape))
    correlate_at(scene, template, support, starts, known)
    promising = np.argsort(-known.flat[cells], kind="stable")[:n_climbs]
    climb_from(scene, template, support, starts[promising], known)
    row, column = divmod(int(known.argmax()), known.shape[1])
    correlation = float(known[row, column].clip(-1, 1))
    return (row, column), correlation, int(np.count_nonzero(known > -np.inf))


def _check_numbers(name: str, values: ArrayLike, interval: str) -> list[float]:
    numbers = np.ravel(values).tolist()
    if not numbers:
        raise ValueError(f"{name} is empty; list at least one, or leave it out.")
    for number in numbers:
        check_real(f"Each of {name}", number, interval)
    return [float(number) for number in numbers]


def _check_points(points: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    if isinstance(points, Detection | InterestPointDetector):
        raise TypeError(
            f"points must be an array; got {type(points).__name__}. Write "
            "detector.detect(scene).points."
        )
    points = np.asarray(points, dtype=float)
    if points.ndim != 2 or points.shape[1] != 2 or not len(points):
        raise ValueError(
            "points must have shape (n_points, 2), with at least one point; got shape "
            f"{points.shape}. Write detector.transform([scene])[0], or leave it out."
        )
    inside = ((points >= 0) & (points < shape)).all(axis=1)
    if not inside.all():
        raise ValueError(
            f"The point {points[~inside][0].tolist()} is outside the scene of shape "
            f"{shape}. Points are (row, column), not (x, y)."
        )
    return points.round().astype(np.intp)
