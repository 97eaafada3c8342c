"""Measure compression: PSNR against the size of whole files, beside JPEG and WebP."""

import contextlib
import io
import json
import tempfile
from pathlib import Path

import numpy as np
from harness import main, print_table, psnr, read_image
from matplotlib import pyplot as plt
from PIL import Image
from skimage import data

from skpatchcode import KSVDDictionary, PatchChopper, cli

RATES = [0.35, 0.5, 0.7, 1, 1.5]
PEERS = {"WebP": {"method": 6}, "JPEG": {"optimize": True}}
QUALITIES = [0, 3, 6, 10, 15, 22, 30, 40, 50, 60, 70, 78, 85, 90, 94, 98]


def command(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert cli.main([*map(str, arguments), "--force", "--json"]) == 0
    return json.loads(out.getvalue())


def ours(path, scratch, options, atoms=()):
    for rate in RATES:
        codes, rebuilt = scratch / "a.spc", scratch / "a.png"
        report = command("encode", path, "-o", codes, "--bpp", rate, *options, *atoms)
        assert 0.97 * rate < report["bits_per_pixel"] <= rate
        command("decode", codes, "-o", rebuilt, *atoms)
        yield psnr(read_image(path), read_image(rebuilt))


def peer(path, name):
    """Interpolate the PSNR between the peer's quality settings."""
    image, points = Image.open(path), []
    for quality in QUALITIES:
        image.save(file := io.BytesIO(), name, quality=quality, **PEERS[name])
        rate = 8 * file.tell() / (image.width * image.height)
        points.append((np.log(rate), psnr(image, read_image(file))))
    return np.interp(np.log(RATES), *np.transpose(sorted(points)), np.nan, np.nan)


def measure(paths, scratch):
    motorcycle = data.stereo_motorcycle()[0]
    training = [data.astronaut(), data.coffee(), data.chelsea(), motorcycle]
    learner = KSVDDictionary(1024, n_nonzero_coefs=8, random_state=0)
    learner.fit(PatchChopper(stride=4).transform(training))
    np.save(scratch / "atoms.npy", learner.components_)
    recipes = {
        "DCTDictionary(None), 16×16": ([],),
        "1,024 K-SVD atoms, 8×8, not counted": (
            ["--omit-atoms"],
            ["--dictionary", scratch / "atoms.npy"],
        ),
        "DCTDictionary(256), 8×8": (["--learner", "dct", "--atoms", 256],),
    }
    for name, recipe in recipes.items():
        yield name, [list(ours(path, scratch, *recipe)) for path in paths]
    for name in PEERS:
        yield name, [peer(path, name) for path in paths]


def sizes(folder: Path, plot: Path | None = None):
    """Give the mean PSNR of a folder's 8-bit colour photographs, beside JPEG and WebP.

    K-SVD learns from scikit-image's photographs, and its atoms are left out of the
    files. --plot saves the curves as a picture.
    """
    with tempfile.TemporaryDirectory() as scratch:
        scores = dict(measure(sorted(folder.iterdir()), Path(scratch)))
    rows = [[name, *np.mean(own, axis=0)] for name, own in scores.items()]
    print_table(["Mean PSNR at bits per pixel", *map(str, RATES)], rows)
    if plot:
        figure, axes = plt.subplots(figsize=(6.4, 4), layout="constrained")
        for name, *means in rows:
            axes.plot(RATES, means, "--" if name in PEERS else "o-", label=name)
        axes.set(xlabel="Bits per pixel, whole file", ylabel="Mean PSNR (dB)")
        axes.legend(frameon=False)
        figure.savefig(plot, dpi=110)


if __name__ == "__main__":
    main(__doc__, sizes)
