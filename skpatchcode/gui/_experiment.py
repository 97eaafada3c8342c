"""The paper's experiment: take atoms from some images, and code the others."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from sklearn.pipeline import Pipeline

from .. import Patches, make_codec, metrics
from ..io import Images
from ..metrics import CodecReport
from ._settings import DictionarySettings, Settings
from ._source import Data, photographs
from ._work import images_from


@dataclass(frozen=True, eq=False)
class Run:
    """One encoding of the test images."""

    data: Data
    settings: Settings
    atoms: np.ndarray
    codec: Pipeline
    report: CodecReport
    statistics: dict[str, float]

    def statistics_of(self, i: int) -> dict[str, float]:
        """Return the statistics of one test image."""
        if len(self.report.codes) == 1:
            return self.statistics
        pair = [self.data.codable[i]], [self.report.rebuilt[i]]
        return _statistics(
            self.report.codes[i], metrics.snr(*pair), metrics.snrl(*pair)
        )


class Experiment:
    """Makes runs, and repeats no stage whose input has not changed."""

    def __init__(self) -> None:
        self._learn = lru_cache(maxsize=4)(_learn)
        self._last: Run | None = None

    def encode(self, data: Data, settings: Settings) -> Run:
        """Encode the test images, which are the first ones."""
        last = self._last
        if last and (last.data, last.settings) == (data, settings):
            return last
        n_test, options = settings.dictionary.n_test, settings.codec_options()
        with images_from(n_test):
            train, atoms = self._learn(data, settings.dictionary)
            codec = make_codec(settings.encoder, dictionary=atoms, **options)
            codec.fit(train[:1])  # The atoms are given, so one image is enough.
        # Coding a corner first keeps the loading of kernels out of the reported time.
        codec.transform([train[0][:32, :32]])
        report = metrics.evaluate_codec(codec, data.codable[:n_test])
        statistics = _statistics(report.codes, report.snr, report.snrl)
        self._last = run = Run(data, settings, atoms, codec, report, statistics)
        return run

    def forget(self, *, atoms: bool = False) -> None:
        """Drop the last run, and optionally the cached atoms, to free their images."""
        self._last = None
        if atoms:
            self._learn.cache_clear()


def _learn(data: Data, settings: DictionarySettings) -> tuple[Images, np.ndarray]:
    """Return the training images, and the atoms that they give."""
    train = data.codable[settings.n_test :]
    if not len(train):
        train = photographs(as_gray=data.images[0].ndim == 2)
    return train, settings.learner().fit(train)[-1].components_


def _statistics(codes: Patches, snr: float, snrl: float) -> dict[str, float]:
    return {
        "snr": snr,
        "snrl": snrl,
        "compression_ratio": metrics.compression_ratio(codes),
        "storage_ratio": metrics.storage_ratio(codes),
        "bits_per_pixel": metrics.bits_per_pixel(codes),
        "rank": metrics.code_rank(codes),
        "n_patches": len(codes.positions),
    }
