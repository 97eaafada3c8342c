"""Template search: at every position, or from interest points."""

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
from ._template_bounds import search_everywhere
from ._template_search import climb_from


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
        Positions that were searched, summed over scales and angles.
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
    mask: ArrayLike | None = None,
    scales: ArrayLike = (1.0,),
    angles: ArrayLike = (0.0,),
    n_anchors: int = 4,
    n_climbs: int = 30,
) -> TemplateMatch:
    """Find where a template correlates best with a scene.

    Without ``points`` the result is the true maximum, over all positions and channels.
    Of equal matches, it is the one nearest to the template in brightness and contrast.

    Parameters
    ----------
    scene, template : array of shape (height, width) or (height, width, channels)
        Their brightness and contrast need not agree. NaN in either is ignored, and so
        are the transparent pixels of a template with alpha in a mostly opaque scene.
        If only one of them has colour, it is reduced to luminance.
    points : array of shape (n_points, 2), default=None
        Rows and columns in the scene, for the paper's search, which can miss. It lays
        the template's strongest peaks on each point, and from the best of those
        positions it climbs the correlation of the luminance, pixel by pixel.
    mask : array of the template's height and width, default=None
        True where the template counts, and False where it is to be ignored.
    scales : sequence of float, default=(1.0,)
        Sizes to try, relative to the template's. Those that do not fit are skipped.
    angles : sequence of float, default=(0.0,)
        Counter-clockwise rotations to try at each scale, in degrees.
    n_anchors : int, default=4
        With ``points``, the peaks of the template that are laid on each.
    n_climbs : int, default=30
        With ``points``, the positions to climb from, at each scale and angle.

    Returns
    -------
    match : TemplateMatch
        The best position. A low correlation means that the template is absent.

    Examples
    --------
    >>> from skimage import data
    >>> from skpatchcode.interest import locate_template
    >>> scene = data.astronaut()
    >>> match = locate_template(scene, scene[140:172, 260:292])
    >>> match.position, round(match.correlation, 3)
    ((140, 260), 1.0)
    """
    check_int("n_anchors", n_anchors)
    check_int("n_climbs", n_climbs)
    poses = product(
        _check_numbers("scales", scales, "(0, 1e6)"),
        _check_numbers("angles", angles, "(-inf, inf)"),
    )
    image, pattern, rounding = _check_pair(scene, template, mask, points is not None)
    origins = None if points is None else _check_points(points, image.shape[:2])

    best, n_tried = None, 0
    for scale, angle in poses:
        posed = _pose(pattern, scale, angle, image.shape[:2])
        if posed is None or not _peak_to_peak(posed) > rounding:
            continue
        if origins is None:
            scores = search_everywhere(image, posed)
            n_tried += scores.size
            position = _best_position(image, posed, scores)
        else:
            centred = posed[..., 0] - np.nanmean(posed)
            peaks = select_peaks(centred, 1.0, rounding, InterestPointDetector().sigma)
            anchors = np.vstack([peaks[0], np.array(centred.shape) // 2])[:n_anchors]
            starts = (origins[:, None] - anchors).reshape(-1, 2)
            scores = climb_from(image, posed, starts, n_climbs)
            n_tried += int(np.count_nonzero(scores > -np.inf))
            position = divmod(int(scores.argmax()), scores.shape[1])
        correlation = float(scores[position].clip(-1, 1))
        if best is None or correlation > best.correlation:
            box = len(posed), posed.shape[1]
            best = TemplateMatch(position, correlation, 0, scale, angle, box)
    if best is None:
        raise ValueError(
            f"At every scale and angle, the template of shape {pattern.shape[:2]} is "
            f"too large for the scene of shape {image.shape[:2]} or shrunk to nothing. "
            "Pass the scene first, and check scales."
        )
    return replace(best, n_tried=n_tried)


def _check_pair(
    scene: ArrayLike, template: ArrayLike, mask: ArrayLike | None, as_grey: bool
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return both with the same channels, and the template's rounding error."""
    image = np.atleast_3d(check_image("scene", scene, allow_nan=True))
    pattern = np.atleast_3d(check_image("template", template, allow_nan=True))
    dtype = pattern.dtype
    used = np.ones(pattern.shape[:2], bool) if mask is None else np.asarray(mask) != 0
    if used.shape != pattern.shape[:2]:
        raise ValueError(
            f"mask must have the template's height and width, {pattern.shape[:2]}; got "
            f"shape {used.shape}."
        )
    if image.shape[2] == 4 and (pattern.shape[2] < 4 or _is_alpha(image[..., 3])):
        image = image[..., :3]
    if pattern.shape[2] in (2, 4) and pattern.shape[2] != image.shape[2]:
        pattern, opacity = pattern[..., :-1], pattern[..., -1]
        used &= opacity >= np.fmax.reduce(opacity, axis=None) / 2
    if as_grey or image.shape[2] != pattern.shape[2]:
        image = luminance(image)[..., None] if image.shape[2] > 1 else image
        pattern = luminance(pattern)[..., None]
    image, pattern = _mask_out(image), _mask_out(pattern.astype(float), ~used)
    if np.isnan(pattern).all():
        raise ValueError("Invalid template: every pixel is NaN or masked out.")
    rounding = rounding_error(pattern, dtype)
    if _peak_to_peak(pattern) <= rounding:
        raise ValueError("The template is flat; correlation needs some detail.")
    return image, pattern, rounding


def _is_alpha(plane: np.ndarray) -> bool:
    """Take a scene's fourth channel for alpha if most of it is at its maximum."""
    return bool(np.mean(plane == np.fmax.reduce(plane, axis=None)) > 0.5)


def _mask_out(image: np.ndarray, unwanted: np.ndarray | bool = False) -> np.ndarray:
    """Set to NaN the unwanted pixels, and those that are NaN in any channel."""
    if np.any(unwanted) or np.isnan(image.min()):
        unwanted = unwanted | np.isnan(image).any(axis=2)
        image = np.where(unwanted[..., None], np.nan, image)
    return read_only(image)


def _peak_to_peak(values: np.ndarray) -> float:
    return np.fmax.reduce(values, axis=None) - np.fmin.reduce(values, axis=None)


def _pose(
    template: np.ndarray, scale: float, angle: float, limit: tuple[int, ...]
) -> np.ndarray | None:
    """Scale and rotate, with NaN around the result. Return None if it does not fit."""
    height, width = shape = [round(scale * side) for side in template.shape[:2]]
    if not 0 < height * width <= math.prod(limit) or max(shape) > math.hypot(*limit):
        return None
    # The last layer is each pixel's weight, so that interpolation can leave NaN out.
    layers = np.dstack([np.nan_to_num(template), ~np.isnan(template[..., 0])])
    if scale != 1:
        layers = resize(layers, shape, mode="edge", clip=False)
    quarters, angle = divmod(angle, 90)
    layers = np.rot90(layers, int(quarters))
    coverage = layers[..., -1:]
    if angle:
        coverage = rotate(coverage, angle, resize=True, clip=False)
        layers = rotate(layers, angle, resize=True, mode="edge", clip=False)
    posed = layers[..., :-1] / np.where(coverage >= 0.5, layers[..., -1:], np.nan)
    return read_only(posed) if np.less_equal(posed.shape[:2], limit).all() else None


def _best_position(
    scene: np.ndarray, template: np.ndarray, scores: np.ndarray
) -> tuple[int, int]:
    """Break ties by how near each window is to the template's two extreme values."""
    ties = np.flatnonzero(scores >= scores.max() - 1e-12)
    rows, columns = np.divmod(ties, scores.shape[1])
    ends = [np.nanargmin(template), np.nanargmax(template)]
    i, j, channel = np.unravel_index(ends, template.shape)
    found = scene[rows[:, None] + i, columns[:, None] + j, channel]
    best = np.nansum(np.abs(found - template[i, j, channel]), axis=1).argmin()
    return int(rows[best]), int(columns[best])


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
