"""Filter several overlapping patches with fewer multiplications than one by one.

Sliding a filter of r rows over m positions is the transpose of multiplying polynomials
of r and m coefficients. Their product is fixed by its values at r + m - 1 points, so
that many multiplications do the work of r * m (Toom and Cook; Winograd).
"""

from typing import NamedTuple

import numpy as np

# 0, infinity, ±1, ±2 and ±1/2, as fractions. More points would cost float32 its digits.
_POINTS = np.array([(0, 1), (1, 0), (1, 1), (-1, 1), (2, 1), (-2, 1), (1, 2), (-1, 2)])


class Scheme(NamedTuple):
    """Three matrices that turn a strip of pixel rows into a column of responses.

    The responses are ``responses @ ((filters @ filter) * (pixels @ strip))``, where
    each point's product is summed over the rows that it has and along them.
    """

    pixels: np.ndarray
    filters: np.ndarray
    responses: np.ndarray


def choose_scheme(height: int, row_length: int, adjacent: bool) -> Scheme:
    """Return the cheaper way to filter patches; adjacent ones start a row apart."""
    n_points = len(_POINTS)
    n_responses = n_points + 1 - height
    if adjacent and n_responses > 1:
        # Starting and storing a point's product cost about three multiply-adds.
        cost = n_points * (row_length + 3) / n_responses + n_points
        if cost < height * row_length:
            return Scheme(
                np.linalg.inv(_evaluation(n_points)).T.copy(),
                _evaluation(height),
                _evaluation(n_responses).T.copy(),
            )
    # The plain product: one point that has all of a patch's rows.
    return Scheme(np.eye(height), np.eye(height), np.ones((1, 1)))


def _evaluation(n_coefficients: int) -> np.ndarray:
    """Return the matrix that takes a polynomial to its values at the points."""
    powers = np.arange(float(n_coefficients))
    return _POINTS[:, :1] ** powers * _POINTS[:, 1:] ** powers[::-1]
