"""Measure one channel's noise in its plainest windows.

As in Ponomarenko et al., *An Automatic Approach to Lossy Compression of AVIRIS Images*,
the windows with least energy at low frequencies are taken to hold only noise. If their
spectrum, the floor, is level at the top, the noise is white. Otherwise the floor is
correlated noise, as a camera's is, or it is texture: so it counts only as far as the
picture bears that out.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .curves import fit_curve
from .noise import RESOLUTION, variance_at
from .spectra import MIN_WINDOWS, PLAIN, Spectra

# Correlated noise has the strength of the first share of the windows, the plainest,
# and the spectrum of the second share, which is surer.
_PLAINEST, _TYPICAL = 0.03, 0.3
# Two bands are level if their powers are within this factor. Sampling error keeps white
# noise inside it, and scikit-image's textures fall by more, also when they are reduced.
_LEVEL = 1.3
# The geometric mean of a band's power is under this share of its mean if it has peaks.
_PEAKS = 0.1
# Rounding and dithering leave a deviation of at most half a step between levels.
_ROUNDING = 0.6
# These, the independence and the dead zone were fitted to 91 noisy photographs and some
# 500 clean pictures, crops and textures. Noise falls in amplitude by this factor from
# the middle band to its quietest frequencies, and the picture has this many times its
# contrast.
_FALL, _CONTRAST = 3.15, 2.6
# Texture is alike in all colours. A floor that is not may be this much stronger again.
_INDEPENDENCE = 3
# A floor is uniform if the plain windows have this share of the plainer half's
# amplitude. It must still have this fall, and the picture this contrast. These three
# were set on simulated JPEG, enlarged and blurred noise.
_UNIFORM = 0.93, 2.0, 1.0
# A colour camera's JPEG drops faint noise from plain windows only: so many steps of it.
_DEAD_ZONE = 3.6
# Demosaicing makes the channels' noise agree more at fine frequencies than at low ones,
# as no texture does. A floor with this uniformity, fall and excess is noise at any
# contrast. They were set on four crops from smartphones.
_DEMOSAICED = 0.85, 2.0, 0.3

#: For a mean of channels, their floors' correlation at low and at fine frequencies.
Correlations: TypeAlias = tuple[float, float] | None


class ChannelNoise(NamedTuple):
    """One channel's entries in a ``NoiseModel``. The defaults are for no noise."""

    variance: float = 0.0
    gain: float = 0.0
    curvature: float = 0.0
    min_variance: float = 0.0
    level: float = 0.0
    spectrum: np.ndarray | None = None

    def scaled(self, factor: float) -> "ChannelNoise":
        """Return the same noise with its variance multiplied, at every brightness."""
        terms: Any = np.multiply(self[:4], factor)
        return ChannelNoise._make([*terms, self.level, self.spectrum])


def measure_channel(
    windows: np.ndarray, *, is_white: bool = False, correlations: Correlations = None
) -> ChannelNoise:
    """Return the noise in one channel's windows, which may be known to be white."""
    spectra = Spectra(windows)
    if len(spectra.means) < MIN_WINDOWS:
        return ChannelNoise()
    level = float(spectra.means.mean())
    curve = fit_curve(spectra, level)
    relative = variance_at(spectra.means - level, 1, *curve)
    middle = spectra.bands.middle  # A curve can make texture uniform, so this is first.
    uniformity = _agreement(*(spectra.floor(share)[middle] for share in (PLAIN, 0.5)))
    spectra.power /= relative[:, None]
    floor = spectra.floor(PLAIN)
    if _is_pattern(floor, spectra):
        return ChannelNoise()
    step = np.median(spectra.steps[spectra.plainest(PLAIN, spectra.coarse)])
    high, top = (floor[band].mean() for band in spectra.bands[3:])
    if is_white or top / _LEVEL < high < _LEVEL * top:
        variance, spectrum = _white_variance(spectra), None
    else:
        variance, spectrum = _correlated(spectra, floor, step, uniformity, correlations)
    least = max(_ROUNDING * step, spectra.width / RESOLUTION)
    if not variance * relative.max() > least**2:
        return ChannelNoise()
    return ChannelNoise(1, *curve, level, spectrum).scaled(variance)


def _is_pattern(floor: np.ndarray, spectra: Spectra) -> bool:
    """Tell whether a floor is plainly something other than noise."""
    low, _, high, top = (floor[band].mean() for band in spectra.bands[1:])
    if _LEVEL * low <= min(high, top):
        return True  # It rises, as for dithering or a high tone.
    if spectra.is_sparse and low > _LEVEL * top:
        return True  # It is the few dense windows of a drawing.
    shares = floor[spectra.bands.low] / low
    return np.prod(shares ** (1 / len(shares))) < _PEAKS  # Stripes, or a gradient.


def _white_variance(spectra: Spectra) -> float:
    """Return the power at fine frequencies, in the windows that are plain at others."""
    fine = spectra.power[:, spectra.fine]
    chosen = spectra.plainest(PLAIN, spectra.coarse)
    # Strong noise leaves many more windows plain, and they make the estimate surer.
    is_plain = spectra.power[:, spectra.coarse].mean(axis=1) < fine[chosen].mean()
    plain = fine[is_plain if is_plain.sum() > len(chosen) else chosen]
    return float(plain.mean())


def _correlated(
    spectra: Spectra,
    plain: np.ndarray,
    step: float,
    uniformity: float,
    correlations: Correlations,
) -> tuple[float, np.ndarray]:
    """Return the variance that is taken for noise in a floor, and its spectrum.

    Unlike texture, noise is even over the windows, falls steeply with frequency as
    interpolation makes it, is faint beside the picture, and differs between colours.
    The product of the four scores says how much of the floor's amplitude counts. All of
    it does if it is uniform over half the picture, or has the mark of demosaicing.
    """
    lowest, low, middle = spectra.bands[:3]
    plainest, typical = spectra.floor(_PLAINEST), spectra.floor(_TYPICAL)
    quietest = np.sort(plain[spectra.fine])[: len(spectra.fine) // 4].mean()
    evenness = _agreement(plainest[low], typical[low])
    fall = math.sqrt(plain[middle].mean() / max(quietest, plain[middle].mean() / 100))
    contrast = spectra.means.std() / math.sqrt(typical[low].mean())
    at_low, at_fine = correlations or (1, 1)
    independence = 1 + _INDEPENDENCE * (1 - at_low)
    scores = (
        evenness**1.5,
        min(1, fall / _FALL) ** 3,
        contrast / _CONTRAST,
        independence,
    )
    share = min(1, math.prod(scores)) ** 3
    is_uniform = np.greater([uniformity, fall, contrast], _UNIFORM).all()
    is_demosaiced = np.greater([uniformity, fall, at_fine - at_low], _DEMOSAICED).all()
    if is_uniform or is_demosaiced:
        share = 1

    # The lowest frequencies hold shading too, so the spectrum is levelled there.
    height = min(typical[lowest].mean(), typical[low[:3]].max())
    spectrum = np.minimum(typical, height)
    spectrum[[0, *lowest]] = height
    variance = spectrum.mean() * evenness**2
    if correlations and spectrum.mean() > (_ROUNDING * step) ** 2:
        variance += (_DEAD_ZONE * step) ** 2
    return variance * share**2, spectrum.reshape(spectra.size) / spectrum.mean()


def _agreement(*powers: np.ndarray) -> float:
    """Return the smaller of two amplitudes as a share of the larger."""
    least, most = sorted(each.mean() for each in powers)
    return math.sqrt(least / most) if most else 0.0
