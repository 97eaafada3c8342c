"""Fit the encoder of whitened patches, and choose the pooler that suits it."""

import math
from copy import copy
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone

from .._core.pipelines import flatten_steps
from .._kernels.energy import row_energies
from .._steps.dictionaries.base import Dictionary
from .._steps.dictionaries.random import draw_atoms
from .._steps.encoders.base import Encoder
from .._steps.encoders.threshold import SoftThresholdEncoder
from .batches import Pooler
from .fused import FusedPooler
from .steps import last_step, with_last_step
from .stepwise import StepwisePooler, encode
from .whitening import Whitener

_N_ATOMS = 1600
_THRESHOLD = 0.25


def check_encoder(encoder: Any) -> None:
    """Require None, or a transformer that gives codes."""
    if encoder is None:
        return
    if not (hasattr(encoder, "fit") and hasattr(encoder, "transform")):
        raise TypeError(
            "encoder must be a transformer, such as OMPEncoder(), or None; got "
            f"{encoder!r}. For a number of atoms, write n_components=."
        )
    if isinstance(last := last_step(encoder), Dictionary):
        raise TypeError(
            f"encoder ends in {type(last).__name__}, which makes atoms but no codes. "
            f"Write SoftThresholdEncoder({last!r}, alpha=0.25, split_sign=True), or "
            "give it to another encoder."
        )


def default_encoder(
    patches: np.ndarray, n_atoms: int | None, whitener: Whitener, random_state: Any
) -> SoftThresholdEncoder:
    """Return Coates and Ng's encoder, fitted: random patches and a soft threshold."""
    if patches.any():
        atoms = draw_atoms(patches, n_atoms or _N_ATOMS, random_state)
    else:  # Flat images have nothing to draw, so single pixels serve.
        atoms = np.eye(patches.shape[1], dtype=patches.dtype)[:n_atoms]
    is_raw = whitener.variance_floor is None and whitener.matrix is None
    unit = math.sqrt(row_energies(patches).sum() / patches.size) if is_raw else 1
    encoder = SoftThresholdEncoder(atoms, alpha=_THRESHOLD * unit, split_sign=True)
    return encoder.fit(patches)


def fit_encoder(
    encoder: Any,
    patches: np.ndarray,
    labels: Any,
    patch_shape: tuple[int, ...],
    split_sign: bool,
    random_state: Any,
) -> Any:
    """Fit a clone, whose steps get the seeds and the patch shape that they lack."""
    encoder = clone(encoder)
    # A frozen step is the user's own, and must not be changed.
    last = next(reversed(flatten_steps(encoder, thaw=False)), None)
    if split_sign and isinstance(last, SoftThresholdEncoder):
        last.set_params(split_sign=True)  # Only it can see the negative responses.
    for name, value in encoder.get_params().items():
        parameter = name.rpartition("__")[2] if value is None else None
        if parameter == "random_state":
            encoder.set_params(**{name: random_state.randint(2**31 - 1)})
        elif parameter == "patch_shape" and _codes_patches(encoder):
            encoder.set_params(**{name: patch_shape})
    with config_context(transform_output="default"):
        encoder.fit(patches, labels)
    if isinstance(last, Encoder) and last.n_jobs is None:
        last.set_params(n_jobs=1)  # From here on, the threads take whole batches.
    return encoder


def make_pooler(
    encoder: Any,
    whitener: Whitener,
    patches: np.ndarray,
    patch_shape: tuple[int, ...],
    split_sign: bool,
) -> Pooler:
    """Return the fused pooler for a soft threshold, and else the general one."""
    last = last_step(encoder)
    if isinstance(last, SoftThresholdEncoder):
        if split_sign and not last.split_sign:  # It is frozen, so a copy splits them.
            last = copy(last).set_params(split_sign=True)
            encoder = with_last_step(encoder, last)
        split_sign = False
    if type(last) is SoftThresholdEncoder and _codes_patches(encoder):
        return FusedPooler.fold(whitener, last, patch_shape)
    n_columns = (
        len(last.get_feature_names_out())
        if isinstance(last, Encoder)
        else encode(encoder, patches[:2].copy()).shape[1]
    )
    size = patch_shape[0], patch_shape[1]
    return StepwisePooler(size, whitener, encoder, n_columns, split_sign)


def _codes_patches(encoder: Any) -> bool:
    """Tell whether the patches reach the last step as they are."""
    return all(isinstance(step, Dictionary) for step in flatten_steps(encoder)[:-1])
