"""Template search, by default and from interest points, beside two other searches.

Templates are cut from the grey 8-bit PNG photographs of a folder. They have a standard
deviation above 20, and then get Gaussian noise of standard deviation 10.
"""

import argparse
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from harness import race
from skimage import feature, io, transform

from skpatchcode.interest import InterestPointDetector, locate_template
from skpatchcode.interest._template_search import climb_from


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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", type=int, default=24)
    parser.add_argument("--templates", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--noisy-scene", action="store_true", help="the same noise")
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    paths = sorted(arguments.folder.glob("*.png"))
    scenes = [io.imread(path).astype(float) for path in paths]
    locate_template(scenes[0], scenes[0][:99, :99])

    results = defaultdict(list)
    for i in range(arguments.templates):
        scene = scenes[i % len(scenes)]
        truth, template = cut_template(scene, arguments.size, rng)
        if arguments.noisy_scene:
            scene = scene + rng.normal(0, 10, scene.shape)
        peaks = InterestPointDetector().detect(scene).points
        regions = InterestPointDetector(selection="regions").detect(scene).points
        random = rng.integers(0, scene.shape, peaks.shape)
        search = partial(locate, scene, template)
        searches = {
            "default": search,
            "peaks": partial(search, peaks),
            "as many random points": partial(search, random),
            "regions": partial(search, regions),
            "two-level pyramid": partial(pyramid, scene, template),
            "match_template": partial(exhaustive, scene, template),
            "match_template, float32": partial(
                exhaustive, scene.astype(np.float32), template.astype(np.float32)
            ),
        }
        n_positions = np.prod(np.subtract(scene.shape, arguments.size - 1))
        times, answers = race(searches, rounds=1)
        for name, (position, n_tried) in answers.items():
            found = np.hypot(*np.subtract(position, truth)) <= 2
            results[name].append((found, n_tried / n_positions, times[name]))

    for name, rows in results.items():
        found, tried, elapsed = np.transpose(rows)
        print(
            f"{name:24} found {found.mean():6.1%}  tried {tried.mean():6.1%} "
            f"(at most {tried.max():6.1%})  {np.median(elapsed) * 1e3:5.1f} ms"
        )


if __name__ == "__main__":
    main()
