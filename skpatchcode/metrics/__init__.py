"""How good a reconstruction is, how small its codes are, and scorers for both."""

from .._core.levels import data_range
from ._quality import RunningSNR, psnr, snr, snrl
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
    "RunningSNR",
    "best_under",
    "bits_per_pixel",
    "code_rank",
    "compression_ratio",
    "data_range",
    "evaluate_codec",
    "psnr",
    "snr",
    "snr_scorer",
    "snrl",
    "snrl_scorer",
    "storage_ratio",
]
