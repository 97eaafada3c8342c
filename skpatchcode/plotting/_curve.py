"""Quality against compression ratio (Marcos, figure 4.1)."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from .._core.parameters import check_option
from ..metrics import CodecReport, evaluate_codec
from ._axes import Display

_METRICS = {"snr": "SNR (dB)", "snrl": "SNRL (dB)"}
_RATIOS = {
    "compression_ratio": "Compression ratio (non-zeros per image value)",
    "storage_ratio": "Storage ratio (stored numbers per image value)",
}


@dataclass(eq=False, repr=False)
class QualityCurveDisplay(Display):
    """Reconstruction quality against the size of the codes.

    Draw several on the same axes to compare codecs.

    Parameters
    ----------
    ratios, scores : array of shape (n_runs,)
        Each run's size and quality, in any order.
    metric : {"snr", "snrl"}, default="snr"
        What the scores are.
    ratio : {"compression_ratio", "storage_ratio"}, default="compression_ratio"
        What the ratios are. Use the storage ratio to compare different choppers.
    name : str, default=None
        The curve's label in the legend.

    Attributes
    ----------
    line_ : Line2D
        The curve.
    ax_, figure_ : Axes, Figure
        Its axes and figure.

    Examples
    --------
    >>> from skimage.data import camera, coins
    >>> from skpatchcode import make_codec
    >>> display = QualityCurveDisplay.from_estimator(
    ...     make_codec(random_state=0), [coins()], [camera()],
    ...     param_name="ompencoder__n_nonzero_coefs", param_range=[2, 4, 8],
    ... )
    >>> display.line_.get_xdata().round(2)
    array([0.03, 0.06, 0.12])
    """

    ratios: ArrayLike
    scores: ArrayLike
    _: KW_ONLY
    metric: str = "snr"
    ratio: str = "compression_ratio"
    name: str | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X_train: ArrayLike,
        X_test: ArrayLike,
        *,
        param_name: str,
        param_range: Iterable[object],
        **options: Any,
    ) -> Self:
        """Fit a clone of a codec for each value of a parameter, and draw the scores.

        Parameters
        ----------
        estimator : Pipeline
            A codec. Seed it, so that every clone draws the same atoms.
        X_train, X_test : images
            Those that feed the dictionary, and those that are scored.
        param_name : str
            Such as ``"ompencoder__n_nonzero_coefs"``.
        param_range : iterable
            Its values.
        **options
            Passed to :meth:`from_reports`.
        """
        codecs = (clone(estimator).set_params(**{param_name: v}) for v in param_range)
        reports = (evaluate_codec(codec.fit(X_train), X_test) for codec in codecs)
        return cls.from_reports(reports, **options)

    @classmethod
    def from_reports(
        cls,
        reports: Iterable[CodecReport],
        *,
        metric: str = "snr",
        ratio: str = "compression_ratio",
        name: str | None = None,
        **options: Any,
    ) -> Self:
        """Draw what :func:`~skpatchcode.metrics.evaluate_codec` found.

        Parameters
        ----------
        reports : iterable of CodecReport
            One per point.
        metric, ratio, name
            As for the class.
        **options
            Passed to :meth:`plot`.
        """
        _check_names(metric, ratio)
        points = [(getattr(each, ratio), getattr(each, metric)) for each in reports]
        ratios, scores = np.reshape(points, (-1, 2)).T
        display = cls(ratios, scores, metric=metric, ratio=ratio, name=name)
        return display.plot(**options)

    @classmethod
    def from_cv_results(
        cls,
        cv_results: Mapping[str, np.ndarray],
        *,
        metric: str = "snr",
        ratio: str = "compression_ratio",
        name: str | None = None,
        **options: Any,
    ) -> Self:
        """Draw the candidates of a search, as points that are not joined.

        Parameters
        ----------
        cv_results : dict
            ``cv_results_`` of a search with ``scoring=CODEC_SCORERS``.
        metric, ratio, name
            As for the class.
        **options
            Passed to :meth:`plot`.
        """
        _check_names(metric, ratio)
        columns = f"mean_test_neg_{ratio}", f"mean_test_{metric}"
        if not all(column in cv_results for column in columns):
            raise ValueError(
                f"cv_results lacks {' or '.join(columns)}. Search with "
                "scoring=CODEC_SCORERS."
            )
        ratios, scores = np.negative(cv_results[columns[0]]), cv_results[columns[1]]
        display = cls(ratios, scores, metric=metric, ratio=ratio, name=name)
        options = {"linestyle": "none", **options}
        return display.plot(**options)

    def plot(self, ax: Axes | None = None, **style: Any) -> Self:
        """Draw the curve, in order of ratio.

        Parameters
        ----------
        ax : Axes, default=None
            None makes a new figure.
        **style
            Properties of the line, such as ``color``.
        """
        _check_names(self.metric, self.ratio)
        ratios, scores = np.asarray(self.ratios), np.asarray(self.scores)
        if ratios.ndim != 1 or ratios.shape != scores.shape:
            raise ValueError(
                "ratios and scores must be vectors of one length; got shapes "
                f"{ratios.shape} and {scores.shape}."
            )
        order = np.argsort(ratios, kind="stable")
        (self.line_,) = self._use_axes(ax).plot(
            ratios[order], scores[order], marker="o", markersize=4, label=self.name
        )
        self.line_.set(**style)
        self.ax_.set(xlabel=_RATIOS[self.ratio], ylabel=_METRICS[self.metric])
        self.ax_.xaxis.set_major_formatter(PercentFormatter(1))
        self.ax_.grid(alpha=0.3)
        if self.ax_.get_legend_handles_labels()[0]:
            for text in self.ax_.legend().get_texts():
                text.set_parse_math(False)
        return self


def _check_names(metric: str, ratio: str) -> None:
    check_option("metric", metric, _METRICS)
    check_option("ratio", ratio, _RATIOS)
