"""Repeatability and speed of interest points, beside scikit-image's detectors.

The folder holds one folder per scene of the Oxford affine set (Mikolajczyk et al.):
img1.png to img3.png, in grey, and the homographies H1to2p and H1to3p.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from harness import race
from scipy import sparse
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial.distance import cdist
from skimage import feature, io, transform, util

from skpatchcode import interest

N_POINTS = 500
TOLERANCE = 3


def ours(background=None, **options):
    detector = interest.InterestPointDetector(
        background, max_points=N_POINTS, **options
    )
    return lambda image: detector.transform([image])[0]


def harris(sigma):
    def detect(image):
        response = feature.corner_harris(image, sigma=sigma)
        return feature.peak_local_max(response, num_peaks=N_POINTS)

    return detect


def hessian(image):
    response = feature.hessian_matrix_det(image, sigma=3, approximate=False)
    return feature.peak_local_max(response, num_peaks=N_POINTS)


DETECTORS = {
    "default": ours(),
    "Harris": harris(1),
    "Harris, sigma 2.5": harris(2.5),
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


def repeatability(first, second, homography, first_shape, second_shape):
    """Return one-to-one matches over the smaller count in the common area."""
    warp = transform.ProjectiveTransform(homography)
    first = warp(first[:, ::-1])[:, ::-1]
    first = first[inside(first, second_shape)]
    second = second[inside(warp.inverse(second[:, ::-1])[:, ::-1], first_shape)]
    close = sparse.csr_array(cdist(first, second) <= TOLERANCE)
    return (maximum_bipartite_matching(close) >= 0).sum() / min(close.shape)


def measure(detect, folder):
    """Return a scene's two repeatabilities, its times and its fewest points."""
    views = [util.img_as_float32(io.imread(folder / f"img{k}.png")) for k in (1, 2, 3)]
    times, points = race({k: partial(detect, v) for k, v in enumerate(views)}, rounds=1)
    scores = [
        repeatability(
            points[0],
            points[k],
            np.loadtxt(folder / f"H1to{k + 1}p"),
            views[0].shape,
            views[k].shape,
        )
        for k in (1, 2)
    ]
    return scores, list(times.values()), min(map(len, points.values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--variants", action="store_true", help="other settings too")
    arguments = parser.parse_args()
    scenes = sorted(path.parent for path in arguments.folder.glob("*/H1to2p"))
    print("Pairs 1-2 and 1-3 of", ", ".join(scene.name for scene in scenes))
    detectors = DETECTORS | VARIANTS if arguments.variants else DETECTORS
    # All run once before any is timed, so that all meet the same state of the heap.
    for detect in detectors.values():
        detect(util.img_as_float32(io.imread(scenes[0] / "img1.png")))
    for name, detect in detectors.items():
        scores, times, counts = zip(*(measure(detect, s) for s in scenes), strict=True)
        print(
            f"{name:18} {np.mean(scores):.3f} {np.median(times) * 1e3:6.1f} ms  "
            f">= {min(counts)} points  {np.ravel(scores).round(2)}"
        )


if __name__ == "__main__":
    main()
