"""Handing codes over to MATLAB and Octave."""

from os import PathLike
from typing import Any

import numpy as np
from scipy.io import savemat
from sklearn.base import BaseEstimator

from .._core.matrices import check_codes
from .._core.patches import Patches, check_patches
from .._core.pipelines import find_step, flatten_steps
from .._solvers.coder import Coder
from .._solvers.threshold import ThresholdCoder
from .._steps.chopper import PatchChopper
from .._steps.encoders.base import Encoder
from .._steps.laplacian import LaplacianPreprocessor
from .._steps.per_patch import PerPatch
from .._steps.vectorizer import PatchVectorizer
from .._tiling.windows import hann
from ._atomic import replacing
from ._limits import check_bytes


def export_mat(path: str | PathLike[str], codes: Any, pipeline: BaseEstimator) -> None:
    """Write codes and their dictionary as a ``.mat`` file, in MATLAB's conventions.

    All numbers are doubles, indices start at 1, and patches are column-major. The
    manual has a function that rebuilds pictures. For P patches of d values and K atoms:

    =================== ================ ===============================================
    ``codes``           K × P, sparse    a column per patch
    ``dictionary``      d × K            a column per atom
    ``patch_size``      row              the sides, then any channels
    ``positions``       P × axes         each patch's first pixel
    ``means``           P × channels     the removed means, or zeros
    ``window``          column           the weights of a patch's pixels in overlaps
    ``image_index``     P × 1            the image of each patch
    ``image_sizes``     images × axes    the images' sides
    ``background``      cell per image   with gaps: the mean of each patch-sized cell
    ``encoder``         text             the class's name
    ``threshold``       scalar           α, for the soft threshold only
    ``laplacian_ridge`` scalar or empty  if set, the patches are of the filtered image
    =================== ================ ===============================================

    The soft threshold's codes are ``max(0, dictionary' * x - threshold)``, where
    ``dictionary`` has unit columns, followed by their negatives for ``split_sign``. A
    bare matrix's codes have no patch variables, and its atoms keep their order.

    Parameters
    ----------
    path : str or path-like
        The file, which is replaced atomically.
    codes : Patches or matrix
        What ``pipeline.transform`` returned.
    pipeline : Pipeline or encoder
        Fitted, with one encoder and no :class:`~skpatchcode.PerPatch` step.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from scipy.io import loadmat
    >>> from skimage.data import camera
    >>> from skpatchcode import make_codec
    >>> from skpatchcode.io import export_mat
    >>> codec = make_codec(random_state=0)
    >>> with TemporaryDirectory() as folder:
    ...     export_mat(f"{folder}/camera.mat", codec.fit_transform([camera()]), codec)
    ...     loadmat(f"{folder}/camera.mat", spmatrix=False)["dictionary"].shape
    (64, 256)
    """
    steps = flatten_steps(pipeline)
    encoders = [step for step in steps if isinstance(step, Encoder)]
    if len(encoders) != 1 or find_step(pipeline, PerPatch):
        raise ValueError(
            "export_mat needs a pipeline with one encoder and no PerPatch, so that the "
            f"atoms are pixels; got {[type(step).__name__ for step in steps]}."
        )
    if isinstance(steps[-1], PatchVectorizer) and not isinstance(codes, Patches):
        codes = steps[-1].inverse_transform(codes)

    variables = _encoder_variables(encoders[0])
    if isinstance(codes, Patches):
        variables |= _patch_variables(check_patches(codes, encoders[0], coded=True))
        codes.check_mark(encoders[0].get_coder().mark)
        atoms = variables["dictionary"]
        by_pixel = atoms.reshape(*codes.patch_shape, -1)
        variables["dictionary"] = by_pixel.reshape(atoms.shape, order="F")
        window = hann(codes.patch_size).reshape(codes.patch_size).ravel("F")[:, None]
        has_window = getattr(find_step(pipeline, PatchChopper), "window", None)
        variables["window"] = window if has_window else np.ones_like(window)
        codes = codes.data
    matrix = check_codes(codes, variables["dictionary"].shape[1])
    check_bytes(path, 12 * matrix.nnz)  # A MAT-file's variable holds 2 GiB at most.
    variables["codes"] = matrix.T.astype(float)
    ridges = [step.ridge for step in steps if isinstance(step, LaplacianPreprocessor)]
    variables["laplacian_ridge"] = np.array(ridges, float)
    with replacing(path) as file:
        savemat(file, variables, do_compression=True, oned_as="row")


def _encoder_variables(encoder: Encoder) -> dict[str, Any]:
    coder, name = encoder.get_coder(np.dtype(float)), type(encoder).__name__
    if isinstance(coder, ThresholdCoder):  # Its codes refer to unit atoms.
        atoms = np.vstack([coder.atoms.unit, -coder.atoms.unit])[: coder.n_codes]
        return {"encoder": name, "dictionary": atoms.T, "threshold": coder.alpha}
    if type(coder).decode is not Coder.decode:
        raise ValueError(
            f"{name} has a decoder of its own, so dictionary * codes would not give "
            "its patches. Export what inverse_transform returns, with save_images."
        )
    return {"encoder": name, "dictionary": coder.atoms.given.T}


def _patch_variables(patches: Patches) -> dict[str, Any]:
    no_means = np.zeros((len(patches.positions), patches.n_channels))
    images = np.repeat(np.arange(len(patches)), np.diff(patches.indptr))
    variables = {
        "patch_size": np.array(patches.patch_shape, float),
        "positions": patches.positions + 1.0,
        "means": no_means if patches.means is None else patches.means.astype(float),
        "image_index": images[:, None] + 1.0,
        "image_sizes": patches.image_shapes.astype(float),
    }
    if patches.background is not None:
        grids = -(-patches.image_shapes // patches.patch_size)
        ends = patches.background_indptr[1:-1]
        owned = np.split(patches.background.astype(float), ends)
        cells = (
            own.reshape(*grid, *patches.patch_shape[len(grid) :])
            for own, grid in zip(owned, grids, strict=True)
        )
        variables["background"] = np.fromiter(cells, object)
    return variables
