"""Check and fit the encoder of whitened patches, which may be a pipeline."""

import math

import numpy as np
from sklearn.base import BaseEstimator, clone

from .._core.pipelines import flatten_steps
from .._kernels.energy import row_energies
from .._solvers.gpu import check_device, find_gpu
from .._steps.codec import join_dictionary
from .._steps.dictionaries.base import Dictionary
from .._steps.dictionaries.random import draw_atoms
from .._steps.encoders.base import Encoder
from .._steps.encoders.threshold import SoftThresholdEncoder

#: The steps that give a coder.
Native = Encoder | Dictionary
#: Coates and Ng's atoms and threshold.
_N_ATOMS, ALPHA = 1600, 0.25


def check_encoder(encoder: BaseEstimator | None, device: str) -> None:
    """Require None, or a transformer that gives codes on this device."""
    check_device(device)
    is_transformer = hasattr(encoder, "fit") and hasattr(encoder, "transform")
    if encoder is not None and not is_transformer:
        raise TypeError(
            "encoder must be a transformer, such as OMPEncoder(), or None; got "
            f"{encoder!r}. For a number of atoms, write n_components=."
        )
    if device == "cpu":
        return
    for last in flatten_steps(encoder)[-1:]:
        if not isinstance(last, Native):
            raise ValueError(
                f"device={device!r} needs an encoder that ends in SoftThresholdEncoder "
                f"or OMPEncoder; got {type(last).__name__}. Use one, or device='cpu'."
            )
    find_gpu(device)


def default_encoder(
    patches: np.ndarray,
    n_atoms: int | None,
    alpha: float,
    is_raw: bool,
    rng: np.random.RandomState,
) -> SoftThresholdEncoder:
    """Return Coates and Ng's encoder, fitted: random patches and a soft threshold."""
    if patches.any():
        atoms = draw_atoms(patches, n_atoms or _N_ATOMS, rng)
    else:  # Flat images have no usable patch, so each atom is a single pixel.
        atoms = np.eye(patches.shape[1], dtype=patches.dtype)[:n_atoms]
    unit = math.sqrt(row_energies(patches).sum() / patches.size) if is_raw else 1
    encoder = SoftThresholdEncoder(atoms, alpha=alpha * unit, split_sign=True)
    return encoder.fit(patches)


def prepare_encoder(
    encoder: BaseEstimator,
    patch_shape: tuple[int, ...],
    split_sign: bool,
    rng: np.random.RandomState,
) -> BaseEstimator:
    """Return a clone, whose steps get the seeds and the patch shape that they lack."""
    encoder = clone(encoder)
    for last in flatten_steps(encoder, thaw=False)[-1:]:  # A frozen step is left alone.
        if split_sign and isinstance(last, SoftThresholdEncoder):
            last.set_params(split_sign=True)  # It chooses its level for both signs.
    for name, value in encoder.get_params().items():
        parameter = name.rpartition("__")[2] if value is None else None
        if parameter == "random_state":
            encoder.set_params(**{name: rng.randint(2**31 - 1)})
        elif parameter == "patch_shape" and len(coding_steps(encoder)) == 1:
            encoder.set_params(**{name: patch_shape})
    return join_dictionary(encoder)


def coding_steps(encoder: BaseEstimator) -> list[BaseEstimator]:
    """List an encoder's steps, but for a dictionary that hands atoms to the last."""
    match flatten_steps(encoder):
        case [*others, Dictionary(), Encoder() as last]:
            return [*others, last]
        case steps:
            return steps


def is_native(encoder: BaseEstimator) -> bool:
    """Tell whether all steps are this library's: thread-safe, and using no labels."""
    return all(isinstance(step, Native) for step in coding_steps(encoder))
