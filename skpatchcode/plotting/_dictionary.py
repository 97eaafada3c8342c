"""A dictionary's atoms, side by side."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from .._core.parameters import check_int, check_pair
from ._axes import Display, show, steps_of
from ._pictures import tile, to_picture


@dataclass(eq=False, repr=False)
class DictionaryDisplay(Display):
    """A dictionary's atoms as tiles, each at full contrast and with zero as grey.

    Parameters
    ----------
    atoms : array of shape (n_atoms, n_features)
        One atom per row, in (row, column, channel) order.
    patch_size : int or (int, int), default=None
        The atoms' height and width. None means square, in grey or RGB.

    Attributes
    ----------
    im_ : AxesImage
        The tiles.
    ax_, figure_ : Axes, Figure
        Their axes and figure.

    Examples
    --------
    >>> from skimage.data import camera
    >>> from skpatchcode import make_codec
    >>> codec = make_codec(random_state=0).fit([camera()])
    >>> DictionaryDisplay.from_estimator(codec).im_.get_size()
    (143, 143)
    """

    atoms: ArrayLike
    _: KW_ONLY
    patch_size: int | tuple[int, int] | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        *,
        patch_size: int | tuple[int, int] | None = None,
        **options: Any,
    ) -> Self:
        """Draw the atoms of a fitted dictionary, encoder, pipeline or search.

        Parameters
        ----------
        estimator : estimator
            It, or one of its steps, has ``components_`` or ``cluster_centers_``.
        patch_size : int or (int, int), default=None
            None takes it from the estimator's steps, or else means square.
        **options
            Passed to :meth:`plot`.
        """
        steps = steps_of(estimator)
        atoms = _last_attribute(steps, "components_", "cluster_centers_")
        if atoms is None:
            raise ValueError(
                f"Found no components_ in {[type(step).__name__ for step in steps]}. "
                "Fit it first, or write DictionaryDisplay(atoms).plot()."
            )
        if patch_size is None:
            patch_size = _last_attribute(steps, "patch_size")
        return cls(atoms, patch_size=patch_size).plot(**options)

    def picture(
        self, *, n_columns: int | None = None, max_atoms: int | None = None
    ) -> np.ndarray:
        """Return what :meth:`plot` would draw, as an 8-bit RGBA array."""
        check_int("n_columns", n_columns, optional=True)
        check_int("max_atoms", max_atoms, optional=True)
        atoms = check_array(self.atoms, input_name="atoms", dtype=float)[:max_atoms]
        tiles = atoms.reshape(len(atoms), *self._size(atoms.shape[1]), -1)
        peaks = np.abs(atoms).max(axis=1)
        pictures = [
            to_picture(atom, like=[-peak, peak])
            for atom, peak in zip(tiles, peaks, strict=True)
        ]
        return tile(pictures, n_columns)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        n_columns: int | None = None,
        max_atoms: int | None = None,
    ) -> Self:
        """Draw the atoms.

        Parameters
        ----------
        ax : Axes, default=None
            None makes a new figure.
        n_columns : int, default=None
            None makes the grid as square as it can be.
        max_atoms : int, default=None
            Draw only this many atoms, from the first.
        """
        picture = self.picture(n_columns=n_columns, max_atoms=max_atoms)
        self.im_ = show(self._use_axes(ax), picture, interpolation="nearest")
        return self

    def _size(self, length: int) -> tuple[int, int]:
        if self.patch_size is not None:
            height, width = check_pair("patch_size", self.patch_size)
            if length % (height * width):
                raise ValueError(
                    f"Atoms of {length} values are not {height}×{width} patches. "
                    "Undo any step that changes their length, or set patch_size."
                )
            return height, width
        for n_channels in (1, 3):
            side = math.isqrt(length // n_channels)
            if side * side * n_channels == length:
                return side, side
        raise ValueError(
            f"Atoms of {length} values are not square. Set patch_size=(height, width)."
        )


def _last_attribute(steps: list[BaseEstimator], *names: str) -> Any:
    for step in reversed(steps):
        for name in names:
            if hasattr(step, name):
                return getattr(step, name)
    return None
