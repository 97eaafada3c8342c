"""How good a reconstruction is, how small its codes are, and scorers for both."""

from ._quality import snr, snrl
from ._scoring import (
    CODEC_SCORERS,
    CodecReport,
    best_under,
    evaluate_codec,
    snr_scorer,
    snrl_scorer,
)
from ._size import bits_per_pixel, code_rank, compression_ratio, storage_ratio

__all__ = [
    "CODEC_SCORERS",
    "CodecReport",
    "best_under",
    "bits_per_pixel",
    "code_rank",
    "compression_ratio",
    "evaluate_codec",
    "snr",
    "snr_scorer",
    "snrl",
    "snrl_scorer",
    "storage_ratio",
]
