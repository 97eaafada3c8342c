"""What counts as a set of images, and the base of the steps that take one."""

from collections.abc import Callable
from functools import wraps
from operator import lt
from os import PathLike
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from .errors import ParameterError
from .values import find_unsound, float_dtype, refuse_masked

#: An (n, H, W[, C]) array, or a list of (H, W[, C]) arrays. Signals and volumes have
#: one axis and three in place of H and W.
Images: TypeAlias = np.ndarray | list[np.ndarray]

_AXES = {1: "length", 2: "height, width", 3: "depth, height, width"}
_CURES = "Write [image] for one image, or put RowsToImages first for flat rows."


class ContainerTransformer(TransformerMixin, BaseEstimator):
    """Base of the steps whose input is images or ``Patches``, not a matrix."""

    def __init_subclass__(cls, **options: Any) -> None:
        if cls.get_feature_names_out is ContainerTransformer.get_feature_names_out:
            options["auto_wrap_output_keys"] = None  # It has no columns for a frame.
            if "transform" in vars(cls):
                cls.transform = _keeping_index(cls.transform)
        super().__init_subclass__(**options)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray | None:
        """Return None: images and patches have no columns. Later steps name theirs."""
        return None

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing: images and patches do not fit in a data frame."""
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class StatelessTransformer(ContainerTransformer):
    """Base of the container steps that learn nothing, and work without ``fit``."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


def _keeping_index(transform: Callable[..., Any]) -> Callable[..., Any]:
    """Make a ``transform`` that is given a pandas Series of images return one."""

    @wraps(transform)
    def wrapper(self: BaseEstimator, X: Any, *args: Any, **options: Any) -> Any:
        result = transform(self, X, *args, **options)
        is_labelled = hasattr(X, "iloc") and isinstance(result, list)
        return as_series(result, X) if is_labelled else result

    return wrapper


def as_series(images: Images, like: Any) -> Any:
    """Return a pandas Series of images with another's index, for later steps."""
    return type(like)(np.fromiter(images, object, len(images)), like.index)


def common_dtype(images: Images) -> np.dtype:
    """Return the dtype to compute a whole set in."""
    if isinstance(images, np.ndarray):
        return float_dtype(images.dtype)
    return np.result_type(*{float_dtype(image.dtype) for image in images})


def check_layout(X: Any, n_axes: int = 2) -> Images:
    """Check the shapes of a set of images, without reading or copying its pixels."""
    if sparse.issparse(X):
        raise TypeError(f"Expected images; got a sparse matrix. {_CURES}")
    if hasattr(X, "patch_shape"):
        raise TypeError(
            "Expected images; got Patches. Steps on images go before PatchChopper."
        )
    refuse_masked(X)
    if not isinstance(X, list | tuple):
        kind, X = type(X).__name__, np.asarray(X)
        if X.ndim == 0:
            raise TypeError(f"Expected an array or a list of images; got {kind}.")
        if X.dtype != object or X.ndim != 1:
            return _check_stack(X, n_axes)
    for i, image in enumerate(X):
        refuse_masked(image, f"Image {i}")
        if isinstance(image, str | PathLike):
            raise TypeError(
                f"Expected images; got the path {image!r}. Read it with "
                "skpatchcode.io.load_images."
            )
    images = [np.asarray(image) for image in X]
    if not images:
        raise ValueError("The set of images is empty.")
    for i, image in enumerate(images):
        if image.ndim - n_axes not in (0, 1) or image.size == 0:
            raise ValueError(
                f"Image {i} has shape {image.shape}; expected ({_AXES[n_axes]}) or "
                f"({_AXES[n_axes]}, channels), with no empty axis. {_CURES} "
                "For signals or volumes, give patch_size one entry per axis."
            )
        if image.shape[n_axes:] != images[0].shape[n_axes:]:
            raise ValueError(
                f"Mixed channel counts: image {i} has shape {image.shape} and image 0 "
                f"has {images[0].shape}. Convert all to grey or all to colour."
            )
    return images


def _check_stack(X: np.ndarray, n_axes: int) -> np.ndarray:
    if X.ndim == n_axes or is_ambiguous(X.shape, n_axes):
        raise ValueError(
            f"An array of shape {X.shape} is ambiguous: it may be one image or a set. "
            f"{_CURES} For a set of narrow images, write list(images)."
        )
    if X.ndim - n_axes not in (1, 2):
        raise ValueError(
            f"Expected an (n, {_AXES[n_axes]}) or (n, {_AXES[n_axes]}, channels) "
            f"array, or a list of images; got shape {X.shape}."
        )
    if X.size == 0:
        raise ValueError(f"The set of images is empty: its shape is {X.shape}.")
    return X


def is_ambiguous(shape: tuple[int, ...], n_axes: int = 2) -> bool:
    """Tell whether a stack's last axis is so short that it may be one image's channels.

    Any other array that a step is given has its samples on the first axis.
    """
    if len(shape) != n_axes + 1:
        return False
    return shape[-1] in (3, 4) or shape[-1] < 3 < shape[-2]


def count_axes(X: Any) -> int:
    """Return 1 or 3 for a set that can only be signals or volumes, and otherwise 2."""
    if not isinstance(X, list | tuple) and getattr(X, "dtype", None) != "O":
        return 3 if getattr(X, "ndim", 0) == 5 else 2
    shapes = {getattr(image, "shape", ()) for image in X}
    lengths, depths = set(map(len, shapes)), {shape[2:] for shape in shapes}
    if lengths == {4} or (lengths == {3} and len(depths) > 1 and max(depths) > (4,)):
        return 3
    return 1 if lengths == {1} else 2


def check_image_or_set(X: Any, n_axes: int = 2, *, strict: bool = True) -> Images:
    """Read an argument that may be one image or a set, as a set.

    A cube could be either. Unless its first axis is the odd one out, ``strict``
    refuses it: set that wherever the reading changes the answer.
    """
    if isinstance(X, list | tuple) and (not X or np.ndim(X[0]) >= n_axes):
        return check_layout(X, n_axes)
    refuse_masked(X)
    array = np.asarray(X)
    shape = array.shape
    if array.dtype != object and (len(shape) <= n_axes or is_ambiguous(shape, n_axes)):
        return check_layout([np.array(array, ndmin=n_axes, copy=None)], n_axes)
    is_cube = len(shape) == n_axes + 1 > 2 and min(shape) > 1
    if strict and is_cube and np.ptp(np.log(shape[:-1])) <= np.ptp(np.log(shape[1:])):
        raise ValueError(
            f"An array of shape {shape} is ambiguous: it may be {shape[0]} images, "
            f"or one with {shape[-1]} channels. Write list(images) or [image], or "
            "set n_axes=3 for a volume."
        )
    return check_layout(array, n_axes)


def check_pixels(
    images: Images, *, first: int = 0, allow_nan: bool = False, dtype: Any = None
) -> Images:
    """Return well-shaped images as finite floats; errors count them from ``first``."""
    dtype = dtype or common_dtype(images)
    if isinstance(images, list):
        return [
            check_pixels(image[None], first=i, allow_nan=allow_nan, dtype=dtype)[0]
            for i, image in enumerate(images, first)
        ]
    stack = images.astype(dtype, copy=False)
    if images.dtype.kind == "f" and (found := find_unsound(stack, np.inf, allow_nan)):
        raise ParameterError(
            "Image {index} contains {}.", found[1], index=first + found[0]
        )
    return stack


def check_images(X: Any, n_axes: int = 2, *, allow_nan: bool = False) -> Images:
    """Return a set of images as finite floats, in the form (array or list) it has."""
    return check_pixels(check_layout(X, n_axes), allow_nan=allow_nan)


def check_image(name: str, image: Any, *, allow_nan: bool = False) -> np.ndarray:
    """Return a single image as floats, naming the argument in errors."""
    image = np.asanyarray(image)
    if image.ndim not in (2, 3) or image.size == 0:
        raise ValueError(
            f"{name} must be one (height, width) or (height, width, channels) image; "
            f"got shape {image.shape}."
        )
    try:
        return check_images([image], allow_nan=allow_nan)[0]
    except ValueError as error:
        raise ValueError(f"Invalid {name}: {error}") from None


def same_patch_shape(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    """Tell whether two patch shapes agree. One channel may have an axis or not."""
    return a in (b, (*b, 1)) or b == (*a, 1)


def check_fits_patch(images: Images, size: tuple[int, ...]) -> None:
    """Require that every image holds at least one patch."""
    for i, image in enumerate(images[:1] if isinstance(images, np.ndarray) else images):
        if any(map(lt, image.shape, size)):
            raise ParameterError(
                "Image {index} is {}, smaller than the {} patch. Lower {patch_size}. "
                "(Channels go on the last axis, and a single image goes in a list.)",
                "×".join(map(str, image.shape[: len(size)])),
                "×".join(map(str, size)),
                index=i,
            )


def like(images: Images, results: list[np.ndarray]) -> Images:
    """Return one result per image in the form, array or list, of ``images``."""
    return np.stack(results) if isinstance(images, np.ndarray) else results
