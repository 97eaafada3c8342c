"""Measure interest points and template search, beside scikit-image and scikit-learn."""

import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from harness import main, print_table, race, read_image
from scipy import sparse
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial.distance import cdist
from skimage import data, feature, transform, util
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR

from skpatchcode import interest
from skpatchcode.interest import InterestPointDetector, locate_template
from skpatchcode.interest._template_search import climb_from

N_POINTS = 500
TOLERANCE = 3


def ours(background=None, **options):
    detector = InterestPointDetector(background, max_points=N_POINTS, **options)
    return lambda image: detector.transform([image])[0]


def harris(image, sigma):
    response = feature.corner_harris(image, sigma=sigma)
    return feature.peak_local_max(response, num_peaks=N_POINTS)


def hessian(image):
    response = feature.hessian_matrix_det(image, sigma=3, approximate=False)
    return feature.peak_local_max(response, num_peaks=N_POINTS)


DETECTORS = {
    "default": ours(),
    "Harris": partial(harris, sigma=1),
    "Harris, sigma 2.5": partial(harris, sigma=2.5),
    "Hessian, sigma 3": hessian,
}
VARIANTS = {
    "regions": ours(selection="regions"),
    "sigma 1.5": ours(sigma=1.5),
    "sigma 2": ours(sigma=2),
    "sigma 3": ours(sigma=3),
    "RBF at 60": ours(interest.RBFBackground(20, resolution=60)),
    "RBF at 120": ours(interest.RBFBackground(40, resolution=120)),
    "PCA": ours(interest.PCABackground()),
    "MLP": ours(interest.MLPBackground()),
    "SVR": ours(interest.SVRBackground()),
    "evidence": ours(interest.EvidenceBackground()),
    "HMC": ours(interest.HMCBackground()),
}


def inside(points, shape):
    return ((points >= 0) & (points <= np.subtract(shape, 1))).all(axis=1)


def share_repeated(first, second, homography, first_shape, second_shape):
    """Return one-to-one matches over the smaller count in the common area."""
    warp = transform.ProjectiveTransform(homography)
    first = warp(first[:, ::-1])[:, ::-1]
    first = first[inside(first, second_shape)]
    second = second[inside(warp.inverse(second[:, ::-1])[:, ::-1], first_shape)]
    close = sparse.csr_array(cdist(first, second) <= TOLERANCE)
    return (maximum_bipartite_matching(close) >= 0).sum() / min(close.shape)


def read_views(scene):
    return [util.img_as_float32(read_image(scene / f"img{k}.png")) for k in (1, 2, 3)]


def measure_detector(name, detect, scenes):
    scores, times = [], []
    for scene in scenes:
        views = read_views(scene)
        calls = {k: partial(detect, view) for k, view in enumerate(views)}
        seconds, points = race(calls, rounds=1)
        times += seconds.values()
        for k in (1, 2):
            homography = np.loadtxt(scene / f"H1to{k + 1}p")
            shapes = views[0].shape, views[k].shape
            scores.append(share_repeated(points[0], points[k], homography, *shapes))
    return name, f"{np.mean(scores):.3f}", 1000 * np.median(times), *scores


def repeatability(folder: Path, variants: bool = False):
    """Measure the detectors on the Oxford affine set (Mikolajczyk et al.).

    The folder holds one folder per scene: img1.png to img3.png, in grey, and the
    homographies H1to2p and H1to3p. --variants adds other settings of our detector.
    """
    scenes = sorted(path.parent for path in folder.glob("*/H1to2p"))
    detectors = DETECTORS | VARIANTS if variants else DETECTORS
    # All run once before any is timed, so that all meet the same state of the heap.
    for detect in detectors.values():
        detect(read_views(scenes[0])[0])
    pairs = [f"{scene.name} 1-{k}" for scene in scenes for k in (2, 3)]
    rows = (measure_detector(*item, scenes) for item in detectors.items())
    print_table(["Detector", "Repeatability", "Time (ms)", *pairs], rows)


def cut_template(scene, size, rng):
    while True:
        top, left = rng.integers(0, np.subtract(scene.shape, size - 1))
        template = scene[top : top + size, left : left + size]
        if template.std() > 20:
            return (top, left), template + rng.normal(0, 10, template.shape)


def locate(scene, template, points=None):
    position, _, n_tried = locate_template(scene, template, points)
    return position, n_tried


def exhaustive(scene, template):
    scores = feature.match_template(scene, template)
    return np.unravel_index(scores.argmax(), scores.shape), scores.size


def pyramid(scene, template, factor=3):
    """Search everywhere at a third of the size, then climb from the 30 best peaks."""
    small = (transform.downscale_local_mean(x, factor) for x in (scene, template))
    scores = feature.match_template(*small)
    peaks = feature.peak_local_max(scores, num_peaks=30, exclude_border=False)
    known = climb_from(scene[..., None], template[..., None], factor * peaks, 30)
    position = np.unravel_index(known.argmax(), known.shape)
    return position, scores.size + np.isfinite(known).sum()


def searches(scene, template, rng):
    """Return calls that give a position, and the number of positions they tried."""
    peaks = InterestPointDetector().detect(scene).points
    regions = InterestPointDetector(selection="regions").detect(scene).points
    random = rng.integers(0, scene.shape, peaks.shape)
    search = partial(locate, scene, template)
    in_float32 = scene.astype(np.float32), template.astype(np.float32)
    return {
        "default": search,
        "peaks": partial(search, peaks),
        "as many random points": partial(search, random),
        "regions": partial(search, regions),
        "two-level pyramid": partial(pyramid, scene, template),
        "match_template": partial(exhaustive, scene, template),
        "match_template, float32": partial(exhaustive, *in_float32),
    }


def templates(folder: Path, size: int = 24, count: int = 100, seed: int = 0):
    """Search for templates that are cut from a folder's grey 8-bit PNG photographs.

    They have a standard deviation above 20, and then get Gaussian noise of 10.
    """
    rng, results = np.random.default_rng(seed), defaultdict(list)
    scenes = [read_image(path).astype(float) for path in sorted(folder.glob("*.png"))]
    locate_template(scenes[0], scenes[0][:99, :99])  # Compile.
    for i in range(count):
        scene = scenes[i % len(scenes)]
        truth, template = cut_template(scene, size, rng)
        n_positions = np.prod(np.subtract(scene.shape, size - 1))
        times, answers = race(searches(scene, template, rng), rounds=1)
        for name, (position, n_tried) in answers.items():
            found = np.hypot(*np.subtract(position, truth)) <= 2
            results[name].append((found, n_tried / n_positions, times[name]))
    rows = []
    for name, own in results.items():
        found, tried, seconds = np.transpose(own)
        shares = f"{found.mean():.1%}", f"{tried.mean():.1%}"
        rows.append([name, *shares, 1000 * np.median(seconds)])
    print_table(["Search", "Found", "Positions tried", "Time (ms)"], rows, digits=1)


def mlp_regressors(lines):
    x = np.linspace(-1, 1, lines.shape[1])[:, None]
    model = MLPRegressor(
        hidden_layer_sizes=(10,),
        activation="tanh",
        solver="lbfgs",
        alpha=0,
        max_iter=50,
        tol=0,
        random_state=0,
    )
    return [model.fit(x, line).predict(x) for line in lines]


def svrs(lines):
    """Use SVRBackground's kernel: linear splines with a knot at every position."""
    x = np.linspace(0, 1, lines.shape[1])
    product, least = np.outer(x, x), np.minimum.outer(x, x)
    gram = 1 + product + product * least / 2 - least**3 / 6
    model = SVR(kernel="precomputed", C=1000, epsilon=0)
    return [model.fit(gram, line).predict(gram) for line in lines]


def scanlines():
    """Time the fits to the 60 scanlines of a 30×30 image, beside scikit-learn's."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    small = transform.resize(data.camera(), (30, 30), anti_aliasing=True)
    lines = np.vstack([small, small.T])

    def fitter(model):
        model._fit_lines(lines)  # Compile.
        return lambda: model._fit_lines(lines)[0]

    calls = {
        "MLP": fitter(interest.MLPBackground()),
        "scikit-learn's MLPRegressor": partial(mlp_regressors, lines),
        "SVR": fitter(interest.SVRBackground()),
        "scikit-learn's SVR": partial(svrs, lines),
        "evidence": fitter(interest.EvidenceBackground()),
        "HMC": fitter(interest.HMCBackground()),
    }
    times, fits = race(calls)
    errors = {name: np.sqrt(np.mean((fits[name] - lines) ** 2)) for name in calls}
    rows = [[name, 1000 * times[name], f"{errors[name]:.4f}"] for name in calls]
    print_table(["Model", "Time (ms)", "RMS error"], rows, digits=1)


if __name__ == "__main__":
    main(__doc__, repeatability, templates, scanlines)
