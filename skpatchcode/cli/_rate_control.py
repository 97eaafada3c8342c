"""Choose a codec's sparsity, to meet a file's size or a picture's quality."""

import math
from collections.abc import Callable

import numpy as np
from sklearn.pipeline import Pipeline

from .._core.errors import ParameterError
from .._core.images import Images
from .._core.levels import value_range
from .._core.patches import Patches
from .._steps.encoders.base import Encoder
from ..metrics._quality import measure

#: The PSNR of a default ``encode``, whose peak is the width of the images' range.
DEFAULT_PSNR = 35
# In photographs a quantised non-zero takes about 5.5 bits, and the error at a usual
# quality falls as their count to the power 0.75. These only start the search.
_BITS, _ERROR_POWER, _USUAL_BPP = 5.5, 0.75, 1.2
_MAX_TRIALS = 20


def code_to_size(
    codec: Pipeline, images: Images, bpp: float, count_bytes: Callable[[Patches], int]
) -> Patches:
    """Return the codes of the largest file within a cap, and set the codec to them."""
    cap = bpp * sum(math.prod(image.shape[:2]) for image in images) / 8
    codes, excess = _search(
        codec, images, lambda codes: math.log(count_bytes(codes) / cap), bpp, 0.9, 0.01
    )
    if excess > 0:
        n_bytes = count_bytes(codes)
        raise ParameterError(
            "{bpp} cannot be met: the least is {:g}, a file of {} bytes.",
            math.ceil(1e4 * bpp * n_bytes / cap) / 1e4,
            n_bytes,
            bpp=bpp,
        )
    return codes


def code_to_quality(codec: Pipeline, images: Images) -> Patches:
    """Return the sparsest codes of ``DEFAULT_PSNR``, and set the codec to them."""
    low, high = value_range(images)
    n_values = sum(image.size for image in images)
    allowed = ((high - low) or 1) * 10 ** (-DEFAULT_PSNR / 20) * math.sqrt(n_values)

    def excess(codes: Patches) -> float:
        errors = measure(images, codec.inverse_transform(codes), n_filtered=0)[1]
        return math.log(max(np.hypot.reduce(errors) / allowed, 1e-9))

    one_decibel = math.log(10) / 20
    return _search(codec, images, excess, _USUAL_BPP, -_ERROR_POWER, one_decibel)[0]


def _search(
    codec: Pipeline,
    images: Images,
    find_excess: Callable[[Patches], float],
    bpp: float,
    slope: float,
    tolerance: float,
) -> tuple[Patches, float]:
    """Bring an excess to just under zero, by secants over a parameter's logarithm.

    It starts from the ratio that ``bpp`` suggests, or from the level that ``fit``
    chose, with a guess at the ``slope``. If nothing will do, the least excess wins.
    """
    at = next(i for i, step in enumerate(codec) if isinstance(step, Encoder))
    patches, encoder = codec[:at].transform(images), codec[at]
    if name := encoder._level:  # A penalty or a threshold: lower gives more non-zeros.
        unit, sign = getattr(encoder, f"{name}_"), -1
        low, x, high = -math.log(1e6), 0.0, math.log(1e3)
    else:
        name, unit, sign = "compression_ratio", 1, 1
        low, high = math.log(0.5 / patches.image_sizes.max()), 0.0
        x = min(max(math.log(bpp / _BITS / patches.n_channels), low), high)

    def code(x: float) -> Patches:
        # The file's header pays for each digit.
        encoder.set_params(**{name: float(f"{unit * math.exp(sign * x):.5g}")})
        return codec[at:].transform(patches)

    trials: dict[float, float] = {}
    while True:
        excess = find_excess(codes := code(x))
        if trials:
            last, earlier = next(reversed(trials.items()))
            # On a plateau, the steps grow fourfold.
            slope *= max((excess - earlier) / (x - last) / slope, 0.25)
        trials[x] = excess
        low, high = (low, x) if excess * slope > 0 else (x, high)
        if -tolerance <= excess <= 0 or high - low < 1e-3 or len(trials) == _MAX_TRIALS:
            break
        x = min(max(x - (excess + tolerance / 2) / slope, low), high)
        x = (low + high) / 2 if x in trials else x
    best = min(trials, key=lambda x: (trials[x] > 0, abs(trials[x]), x))
    return codes if best == x else code(best), trials[best]
