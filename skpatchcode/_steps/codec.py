"""The paper's whole method as one pipeline."""

from copy import copy
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline, make_pipeline

from .._core.errors import ParameterError
from .._core.parameters import Seed, check_option
from .._core.pipelines import flatten_steps
from .chopper import PatchChopper
from .dictionaries.base import Dictionary
from .dictionaries.sources import AtomSource, Cache
from .encoders.base import Encoder
from .encoders.cg import CGSparseCoder
from .encoders.omp import OMPEncoder
from .encoders.threshold import SoftThresholdEncoder
from .laplacian import LaplacianPreprocessor
from .quantizer import CodeQuantizer

#: The one table of encoders: ``make_codec`` and the apps read it.
ENCODERS: dict[str, type[Encoder]] = {
    "omp": OMPEncoder,
    "cg": CGSparseCoder,
    "threshold": SoftThresholdEncoder,
}


def make_codec(
    encoder: str = "omp",
    *,
    laplacian: bool = False,
    chopper: PatchChopper | None = None,
    dictionary: AtomSource = None,
    quantize: bool = False,
    memory: Cache = None,
    random_state: Seed = None,
    **encoder_params: Any,
) -> Pipeline:
    """Build the pipeline that chops and codes images, from plain options.

    Parameters
    ----------
    encoder : {"omp", "cg", "threshold"}, default="omp"
        :class:`OMPEncoder`, :class:`CGSparseCoder` or :class:`SoftThresholdEncoder`.
    laplacian : bool, default=False
        Whether to start with a :class:`LaplacianPreprocessor`.
    chopper : PatchChopper, default=None
        None means an 8×8 grid, with the encoder's ``missing``.
    dictionary : array or estimator, default=None
        The encoder's ``dictionary``. None means 256 random patches.
    quantize : bool, default=False
        Whether to end with a :class:`CodeQuantizer`, which makes files small.
    memory : str, path or joblib.Memory, default=None
        The encoder's ``memory``: a folder that keeps learned atoms, so that a search
        learns them once per fold and not once per candidate.
    random_state : int, RandomState or None, default=None
        Seeds the dictionary.
    **encoder_params
        Passed to the encoder.

    Returns
    -------
    Pipeline
        Not yet fitted.

    Examples
    --------
    >>> list(make_codec("cg", laplacian=True, target_ratio=0.05).named_steps)
    ['laplacianpreprocessor', 'patchchopper', 'cgsparsecoder']
    """
    check_option("encoder", encoder, ENCODERS)
    if chopper is None:
        chopper = PatchChopper(missing=encoder_params.get("missing", "raise"))
    if laplacian and encoder_params.get("missing") == "ignore":
        raise ParameterError(
            "{laplacian} and {missing} conflict: the filter needs every value.",
            laplacian=laplacian,
            missing="ignore",
        )
    size = getattr(chopper, "patch_size", 8)
    n_axes = np.size(size) if np.ndim(size) else None
    return make_pipeline(
        *([LaplacianPreprocessor(n_axes=n_axes)] if laplacian else []),
        chopper,
        ENCODERS[encoder](
            dictionary, memory=memory, random_state=random_state, **encoder_params
        ),
        *([CodeQuantizer()] if quantize else []),
    )


def join_dictionary(estimator: Any) -> Any:
    """Return a pipeline for matrices, with each dictionary step inside its encoder.

    An encoder that is fitted stays so. Anything else is returned as it is.
    """
    given = flatten_steps(estimator, thaw=False)
    steps: list[Any] = []
    for before, step in pairwise([None, *given]):
        match flatten_steps(before), step:
            case [Dictionary() as source], Encoder(dictionary=None):
                if not getattr(source, "patch_shape_in_", None):
                    step = copy(step).set_params(dictionary=clone(steps.pop()))
        steps.append(step)
    return estimator if len(steps) == len(given) else make_pipeline(*steps)
