"""Filter several overlapping patches with fewer multiplications than one by one.

Sliding a filter of r rows over m positions is the transpose of multiplying polynomials
of r and m coefficients. Their product is fixed by its values at r + m - 1 points, so
that many multiplications do the work of r * m (Toom and Cook; Winograd).
"""

import math
from typing import NamedTuple

import numpy as np

# 0, infinity, ±1, ±2 and ±1/2, as fractions. More points are too inexact in float32.
_POINTS = np.array([(0, 1), (1, 0), (1, 1), (-1, 1), (2, 1), (-2, 1), (1, 2), (-1, 2)])


class Scheme(NamedTuple):
    """Three matrices that turn a strip of pixel rows into a column of responses.

    The responses are ``responses @ ((filters @ filter) * (pixels @ strip))``, where
    each point's product is summed over the rows that it has and along them.
    """

    pixels: np.ndarray
    filters: np.ndarray
    responses: np.ndarray


def count_points(height: int, row_length: int, n_adjacent: int) -> int:
    """Return the cheapest number of points for patches that start a row apart.

    One point is the plain product.
    """

    def cost(n_points: int) -> int:
        if n_points == 1:
            return n_adjacent * height * row_length
        n_responses = n_points + 1 - height
        n_stacks = math.ceil(n_adjacent / n_responses)
        # Starting and storing a point's product cost about three multiply-adds.
        return n_stacks * n_points * (row_length + 3 + n_responses)

    return min([1, *range(height + 1, len(_POINTS) + 1)], key=cost)


def make_scheme(height: int, n_points: int) -> Scheme:
    """Return the way to filter patches of this height with ``n_points`` points."""
    if n_points == 1:  # The plain product: one point holds all of a patch's rows.
        return Scheme(np.eye(height), np.eye(height), np.ones((1, 1)))

    def evaluation(n_coefficients: int) -> np.ndarray:
        """Return the matrix that takes a polynomial to its values at the points."""
        powers, points = np.arange(float(n_coefficients)), _POINTS[:n_points]
        return points[:, :1] ** powers * points[:, 1:] ** powers[::-1]

    return Scheme(
        np.linalg.inv(evaluation(n_points)).T.copy(),
        evaluation(height),
        evaluation(n_points + 1 - height).T.copy(),
    )
