"""Flat rows to images and back."""

import math
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from .._core.images import (
    StatelessTransformer,
    as_series,
    check_images,
    check_pixels,
    is_ambiguous,
)
from .._core.output import MatrixOutputMixin, as_output
from .._core.parameters import check_int, check_option
from .._core.values import float_dtype, refuse_masked


class RowsToImages(MatrixOutputMixin, StatelessTransformer):
    """Reshape a matrix with one flattened image per row.

    The result is an (n, H, W) or (n, H, W, C) array. With pandas output set, a data
    frame gives a Series of images instead, so that later steps keep its index.

    Parameters
    ----------
    image_shape : tuple of int, default=None
        (height, width), or three sizes with the channels at ``channel_axis``. None
        means square and grey.
    order : {"C", "F"}, default="C"
        Whether a row lists the image row-major, or column-major as MATLAB does.
    channel_axis : int, default=-1
        Where ``image_shape`` has the channels. For planar rows such as CIFAR's, write
        ``RowsToImages((3, 32, 32), channel_axis=0)``. The output has them last.

    Notes
    -----
    Grey images so narrow that the set could be mistaken for one image with channels
    get a channel axis of length 1.

    Examples
    --------
    >>> RowsToImages((3, 2), order="F").transform([[1, 2, 3, 4, 5, 6]])
    array([[[1., 4.],
            [2., 5.],
            [3., 6.]]])
    """

    __module__ = "skpatchcode"

    def __init__(
        self,
        image_shape: tuple[int, ...] | None = None,
        *,
        order: Literal["C", "F"] = "C",
        channel_axis: int = -1,
    ) -> None:
        self.image_shape = image_shape
        self.order = order
        self.channel_axis = channel_axis

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters against the rows, and record their columns."""
        self._row_shape(self._check_rows(X, reset=True).shape[1])
        return self

    def _transform(self, X: Any) -> Any:
        rows = self._check_rows(X, reset=False)
        shape = self._row_shape(rows.shape[1])
        images = rows.reshape((len(rows), *shape), order=self.order)
        if len(shape) == 3:
            images = np.moveaxis(images, 1 + self.channel_axis % 3, -1)
        elif is_ambiguous(images.shape):
            images = images[..., None]
        images = np.array(images, float_dtype(images.dtype))
        check_pixels(images, allow_nan=True)
        if hasattr(X, "iloc") and hasattr(as_output(self, X, rows[:, :0]), "iloc"):
            return as_series(images, X.iloc[:, 0])
        return images

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return one row per image."""
        X = list(X) if is_ambiguous(getattr(X, "shape", ())) else X
        images = check_images(X, allow_nan=True)
        for i, image in enumerate(images if isinstance(images, list) else []):
            if image.shape != images[0].shape:
                raise ValueError(f"Image {i} differs in shape from image 0.")
        stack = np.asarray(images)
        shape = self._row_shape(stack[0].size)
        if stack.ndim == 4 and len(shape) == 3:
            stack = np.moveaxis(stack, -1, 1 + self.channel_axis % 3)
        if stack.shape[1:] not in (shape, (*shape, 1)):
            raise ValueError(
                f"Expected images of shape {shape}; got {stack.shape[1:]}."
            )
        return stack.reshape((len(stack), -1), order=self.order)

    def get_feature_names_out(self, input_features: Any = None) -> None:
        """Return None: images have no columns. Later steps name theirs."""

    set_output = TransformerMixin.set_output

    def _check_rows(self, X: Any, reset: bool) -> np.ndarray:
        refuse_masked(X)
        if not reset and not hasattr(self, "n_features_in_"):
            return check_array(X, ensure_all_finite=False, estimator=self)
        return validate_data(self, X, reset=reset, ensure_all_finite=False)

    def _row_shape(self, length: int) -> tuple[int, ...]:
        check_option("order", self.order, ("C", "F"))
        if self.channel_axis not in range(-3, 3):
            raise ValueError(
                f"channel_axis must be in -3..2; got {self.channel_axis!r}."
            )
        shape = self.image_shape
        if shape is None:
            shape = (math.isqrt(length),) * 2
        if np.ndim(shape) != 1 or len(shape) not in (2, 3):
            raise ValueError(f"image_shape must list 2 or 3 sizes; got {shape!r}.")
        for size in shape:
            check_int("Each size in image_shape", size)
        if math.prod(shape) != length:
            wanted = "square images" if self.image_shape is None else f"shape {shape}"
            raise ValueError(
                f"Rows of {length} values cannot have {wanted}. Set image_shape."
            )
        return tuple(shape)
