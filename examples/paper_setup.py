"""What the ``plot_paper_*.py`` examples share: photographs, codecs and sweeps."""

import os

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import brentq
from skimage import color, data, transform
from sklearn.datasets import load_sample_image

from skpatchcode import PatchChopper, RandomPatchDictionary, make_codec
from skpatchcode.metrics import evaluate_codec


def prepare(photograph):
    """Return the central square, as 256×256 grey values from 0 to 1."""
    grey = color.rgb2gray(photograph) if photograph.ndim == 3 else photograph
    side = min(grey.shape)
    top, left = (np.array(grey.shape) - side) // 2
    return transform.resize(grey[top : top + side, left : left + side], (256, 256))


TRAIN = [
    prepare(photograph)
    for photograph in (
        data.coffee(),
        data.rocket(),
        data.stereo_motorcycle()[0],
        data.coins(),
        data.brick(),
        load_sample_image("china.jpg"),
    )
]
TEST = [
    prepare(photograph)
    for photograph in (
        data.camera(),
        data.astronaut(),
        data.chelsea(),
        load_sample_image("flower.jpg"),
    )
]
#: The middle of each test photograph: 800 patches in all, as many as the paper codes.
TEST_CROPS = [image[88:168, 48:208] for image in TEST]
if os.environ.get("GALLERY_SIZE") == "small":  # Enough to show that the scripts run.
    TEST_CROPS = [image[32:48, 40:120] for image in TEST_CROPS]

SIZES = 64, 128, 256
METRICS = "snr", "snrl"
TOLERANCES = 0.97, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.03
BUDGETS = 0.005, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.4
#: The paper's solver, at the tighter of the two tolerances that it suggests.
PAPER_CG = {"encoder": "cg", "variant": "paper", "tol": 1e-4}
#: Our OMP, to be given a ``compression_ratio``.
BUDGETED_OMP = {"encoder": "omp", "selection": "residual"}
#: The four codecs of the paper's section 4.2.
TECHNIQUES = {
    "Grid": {},
    "Grid, Laplacian": {"laplacian": True},
    "Contrast": {"method": "contrast"},
    "Contrast, Laplacian": {"method": "contrast", "laplacian": True},
}


def fit_codec(*, n_atoms=256, method="grid", **options):
    """Return a codec of 8×8 patches, whose atoms are random patches of ``TRAIN``."""
    chopper, dictionary = PatchChopper(method=method), RandomPatchDictionary(n_atoms)
    codec = make_codec(
        chopper=chopper, dictionary=dictionary, random_state=0, **options
    )
    return codec.fit(TRAIN)


def sweep(images, parameter, values, **options):
    """Return one report for each value of an encoder's parameter."""
    codecs = (fit_codec(**options, **{parameter: value}) for value in values)
    return [evaluate_codec(codec, images) for codec in codecs]


def read_off(reports, values, at, ratio="compression_ratio"):
    """Interpolate one value per report at some ratios; NaN outside the sweep."""
    ratios = np.array([getattr(report, ratio) for report in reports])
    order = np.argsort(ratios)
    return np.interp(at, ratios[order], np.take(values, order), np.nan, np.nan)


def score_at(reports, metric, at, ratio="compression_ratio"):
    """Interpolate a sweep's SNR or SNRL at some ratios."""
    return read_off(reports, [getattr(each, metric) for each in reports], at, ratio)


def report_at(target, image, parameter, bounds, **options):
    """Code an image, with a parameter set so that it has the target's non-zeros."""

    def report(value):
        return sweep([image], parameter, [value], **options)[0]

    def excess(value):
        return report(value).compression_ratio - target

    return report(brentq(excess, *bounds, rtol=1e-3))


def print_scores(curves):
    """Print SNR / SNRL at a few ratios, for the best of each curve's sweeps."""
    columns = {
        "3% non-zeros": (0.03, "compression_ratio"),
        "7% non-zeros": (0.07, "compression_ratio"),
        "15% non-zeros": (0.15, "compression_ratio"),
        "7% stored": (0.07, "storage_ratio"),
        "15% stored": (0.15, "storage_ratio"),
    }
    print(f"{'SNR / SNRL (dB)':22}", *(f"{title:>13}" for title in columns))
    for name, sweeps in curves.items():
        cells = (
            [best_score_at(sweeps, metric, *size) for metric in METRICS]
            for size in columns.values()
        )
        print(f"{name:22}", *(f"{snr:6.1f} /{snrl:5.1f}" for snr, snrl in cells))


def best_score_at(sweeps, metric, at, ratio="compression_ratio"):
    """Return the best of several sweeps' scores at each ratio."""
    return np.fmax.reduce([score_at(each, metric, at, ratio) for each in sweeps])


def show_reconstructions(reports, n_columns, original=None):
    """Draw each report's first image under its name and figures."""
    panels = {} if original is None else {"Original": original}
    for name, report in reports.items():
        panels[
            f"{name}\nSNR {report.snr:.1f} dB, SNRL {report.snrl:.1f} dB\n"
            f"{report.compression_ratio:.1%} non-zeros, "
            f"{report.storage_ratio:.1%} stored"
        ] = report.rebuilt[0]
    n_rows = len(panels) // n_columns
    _, axes = plt.subplots(
        n_rows, n_columns, figsize=(4 * n_columns, 4.8 * n_rows), layout="constrained"
    )
    for ax, (title, image) in zip(axes.flat, panels.items(), strict=True):
        ax.imshow(image, cmap="gray", vmin=0, vmax=1)
        ax.set_title(title, fontsize="medium")
        ax.set_axis_off()
