"""Quality against whole files' sizes, beside JPEG and WebP.

    python examples/benchmarks/sizes.py FOLDER [PLOT.png]

FOLDER holds 8-bit colour photographs. K-SVD learns from scikit-image's, and its atoms
are left out of the files.
"""

import contextlib
import io
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from matplotlib import pyplot as plt
from PIL import Image
from skimage import data
from skimage.metrics import peak_signal_noise_ratio

import skpatchcode as spc
from skpatchcode.cli import main

RATES = [0.35, 0.5, 0.7, 1, 1.5]
PEERS = {"WebP": {"method": 6}, "JPEG": {"optimize": True}}
QUALITIES = [0, 3, 6, 10, 15, 22, 30, 40, 50, 60, 70, 78, 85, 90, 94, 98]


def command(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert main([*map(str, arguments), "--force", "--json"]) == 0
    return json.loads(out.getvalue())


def psnr(path, other):
    return peak_signal_noise_ratio(*(np.asarray(Image.open(x)) for x in (path, other)))


def ours(path, scratch, options, atoms=()):
    for rate in RATES:
        codes, rebuilt = scratch / "a.spc", scratch / "a.png"
        report = command("encode", path, "-o", codes, "--bpp", rate, *options, *atoms)
        assert 0.97 * rate < report["bits_per_pixel"] <= rate
        command("decode", codes, "-o", rebuilt, *atoms)
        yield psnr(path, rebuilt)


def peer(path, name):
    """Interpolate the PSNR between the peer's quality settings."""
    image, points = Image.open(path), []
    for quality in QUALITIES:
        image.save(file := io.BytesIO(), name, quality=quality, **PEERS[name])
        rate = 8 * file.tell() / (image.width * image.height)
        points.append((np.log(rate), psnr(path, file)))
    return np.interp(np.log(RATES), *np.transpose(sorted(points)), np.nan, np.nan)


def measure(paths, scratch):
    training = [
        data.astronaut(),
        data.coffee(),
        data.chelsea(),
        *data.stereo_motorcycle()[:1],
    ]
    learner = spc.KSVDDictionary(1024, n_nonzero_coefs=8, random_state=0)
    np.save(
        scratch / "atoms.npy",
        learner.fit(spc.PatchChopper(stride=4).transform(training)).components_,
    )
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


if __name__ == "__main__":
    figure, axes = plt.subplots(figsize=(6.4, 4), layout="constrained")
    print(f"{'mean PSNR at bits per pixel':38}", *(f"{rate:6}" for rate in RATES))
    with tempfile.TemporaryDirectory() as scratch:
        for name, table in measure(sorted(Path(sys.argv[1]).iterdir()), Path(scratch)):
            means = np.mean(table, axis=0)
            print(f"{name:38}", *(f"{mean:6.2f}" for mean in means), flush=True)
            axes.plot(RATES, means, "--" if name in PEERS else "o-", label=name)
    axes.set(xlabel="Bits per pixel, whole file", ylabel="Mean PSNR (dB)")
    axes.legend(frameon=False)
    if sys.argv[2:]:
        figure.savefig(sys.argv[2], dpi=110)
