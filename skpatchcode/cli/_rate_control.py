"""Choose a codec's sparsity, to meet a file's size or a picture's quality."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from sklearn.pipeline import Pipeline

from .. import ParameterError, Patches
from .._core.levels import value_range
from .._core.patches import join_patches
from ..base import Encoder
from ..metrics import RunningSNR
from ._batches import Batches

#: The PSNR of a default ``encode``, whose peak is the width of the images' range.
DEFAULT_PSNR = 35
# In photographs a quantised non-zero takes about 5.5 bits, and the error at a usual
# quality falls as their count to the power 0.75. These only start the search.
_BITS, _ERROR_POWER, _USUAL_BPP = 5.5, 0.75, 1.2
_MAX_TRIALS = 20


def code_to_size(
    codec: Pipeline, batches: Batches, bpp: float, count_bytes: Callable[[Patches], int]
) -> list[Patches]:
    """Return the codes of the largest file within a cap, and set the codec to them."""
    cap = bpp * sum(math.prod(image.shape[:2]) for image in batches.placeholders) / 8

    def find_excess(codes: list[Patches]) -> float:
        return math.log(count_bytes(join_patches(codes)) / cap)

    codes, excess = _search(codec, batches, find_excess, bpp, 0.9, 0.01)
    if excess > 0:
        n_bytes = count_bytes(join_patches(codes))
        raise ParameterError(
            "{bpp} cannot be met: the least is {:g}, a file of {} bytes.",
            math.ceil(1e4 * bpp * n_bytes / cap) / 1e4,
            n_bytes,
            bpp=bpp,
        )
    return codes


def code_to_quality(codec: Pipeline, batches: Batches) -> list[Patches]:
    """Return the sparsest codes of ``DEFAULT_PSNR``, and set the codec to them."""
    measured = [(value_range(own), sum(x.size for x in own)) for own in batches]
    ranges, sizes = zip(*measured, strict=True)
    allowed = (np.ptp(ranges) or 1) * 10 ** (-DEFAULT_PSNR / 20) * math.sqrt(sum(sizes))

    def excess(codes: list[Patches]) -> float:
        return math.log(max(measure_codes(codec, batches, codes).error / allowed, 1e-9))

    one_decibel = math.log(10) / 20
    return _search(codec, batches, excess, _USUAL_BPP, -_ERROR_POWER, one_decibel)[0]


def measure_codes(
    codec: Pipeline, batches: Batches, codes: list[Patches]
) -> RunningSNR:
    """Decode each batch's codes, and compare them with its images."""
    quality = RunningSNR()
    for images, own in zip(batches, codes, strict=True):
        quality.update(images, codec.inverse_transform(own))
    return quality


def _search(
    codec: Pipeline,
    batches: Batches,
    find_excess: Callable[[list[Patches]], float],
    bpp: float,
    slope: float,
    tolerance: float,
) -> tuple[list[Patches], float]:
    """Find the codes that just meet a target, by the secant method.

    The excess is the logarithm of the size or error over its target, and the variable
    is the logarithm of the encoder's sparsity parameter. The search starts from ``bpp``
    or from the fitted level. If no trial meets the target, the closest is returned.
    """
    at = next(i for i, step in enumerate(codec) if isinstance(step, Encoder))
    chop = lru_cache(1)(lambda i: codec[:at].transform(batches.get(i)))
    encoder, n_channels = codec[at], chop(0).n_channels
    if name := encoder.level_parameter:
        # It is a penalty or a threshold, so a lower value gives more non-zeros.
        unit, sign = getattr(encoder, f"{name}_"), -1
        low, x, high = -math.log(1e6), 0.0, math.log(1e3)
    else:
        name, unit, sign = "compression_ratio", 1, 1
        # Each image gets a non-zero: without any, its means would be kept more finely.
        n_pixels = min(math.prod(image.shape[:2]) for image in batches.placeholders)
        low, high = min(math.log(1.5 / n_pixels / n_channels), 0.0), 0.0
        x = min(max(math.log(bpp / _BITS / n_channels), low), high)

    def code(x: float) -> list[Patches]:
        # The value is rounded, since each digit takes a byte in the file's header.
        encoder.set_params(**{name: float(f"{unit * math.exp(sign * x):.5g}")})
        return [codec[at:].transform(chop(i)) for i in batches.numbers()]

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
