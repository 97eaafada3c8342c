"""Time each estimator and metric beside the obvious NumPy, SciPy or scikit-learn way.

Each line gives our time and the speed-up on a small and a large input, and how time and
peak memory grow from a tenth of the large input to all of it. The first line, a plain
copy, shows how much of that growth is the machine's caches.

python examples/benchmarks/everything.py [one | 32] [words in the steps' names ...]
"""

import sys
import tracemalloc
from functools import cache, partial
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
from harness import large_photograph, problem, race
from PIL import Image
from scipy import fft, ndimage, sparse
from scipy.io import loadmat, savemat
from skimage.feature import corner_harris, corner_peaks
from sklearn.preprocessing import StandardScaler

import skpatchcode as spc
from skpatchcode import io, metrics

ATOMS = problem(64, 256, 2000)[1].astype(np.float32)


def tiles(stack):
    n, height, width = stack.shape
    rows = (
        stack.reshape(n, height // 8, 8, width // 8, 8).swapaxes(2, 3).reshape(-1, 64)
    )
    means = rows.mean(axis=1, keepdims=True)
    return rows - means, means


def untile(rows, means, shape):
    cells = (rows + means).reshape(shape[0], shape[1] // 8, shape[2] // 8, 8, 8)
    return cells.swapaxes(2, 3).reshape(shape)


def laplace(stack):
    return ndimage.laplace(stack, axes=(1, 2))


def deconvolve(stack):
    y, x = (
        2 - 2 * np.cos(np.pi * np.arange(n, dtype="f4") / n) for n in stack.shape[1:]
    )
    return fft.idctn(
        fft.dctn(stack, axes=(1, 2)) / (y[:, None] + x + 0.25), axes=(1, 2)
    )


def plain_snr(a, b):
    return 10 * np.log10(np.sum(a**2, dtype=float) / np.sum((a - b) ** 2, dtype=float))


def random_atoms(rows):
    norms = np.linalg.norm(rows, axis=1)
    chosen = np.random.default_rng(0).choice(np.flatnonzero(norms > 1e-5), 32, False)
    return rows[chosen] / norms[chosen, None]


def cut_signals(signals):
    rows = signals.reshape(-1, 64)
    return rows - rows.mean(axis=1, keepdims=True)


def cut_volume(volume):
    depth, height, width = np.array(volume.shape) // 4
    cubes = volume.reshape(depth, 4, height, 4, width, 4).transpose(0, 2, 4, 1, 3, 5)
    return cut_signals(cubes)


def cut_known(stack):
    rows = stack.reshape(-1, 8, stack.shape[2] // 8, 8).swapaxes(1, 2).reshape(-1, 64)
    return rows - np.nanmean(rows, axis=1, keepdims=True)


def round_codes(codes):
    rounded = codes.copy()
    rounded.data = np.rint(rounded.data / 0.05) * 0.05
    rounded.eliminate_zeros()
    return rounded


def cases(X):
    """Yield (name, our call, the obvious call or None)."""
    chopper, filtering = spc.PatchChopper(), spc.LaplacianPreprocessor()
    patches, noisy = chopper.transform(X), X + np.float32(0.05) * X[:, ::-1]
    holed = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
    yield "copy", X.copy, None
    yield "Laplacian", partial(filtering.transform, X), lambda: 0.25 * X - laplace(X)
    inverse = partial(filtering.inverse_transform, X)
    yield "Laplacian inverse", inverse, partial(deconvolve, X)
    yield "grid chop", partial(chopper.transform, X), partial(tiles, X)
    inverse = partial(chopper.inverse_transform, patches)
    yield "grid stitch", inverse, partial(untile, *tiles(X), X.shape)
    hann = spc.PatchChopper(stride=4, window="hann")
    yield "Hann stitch", partial(hann.inverse_transform, hann.transform(X)), None
    signals, volume = X.reshape(len(X), -1), X.reshape(-1, 32, 32)[: X.size // 4096 * 4]
    chop = partial(spc.PatchChopper((64,)).transform, signals)
    yield "signal chop", chop, partial(cut_signals, signals)
    chop = partial(spc.PatchChopper((4, 4, 4)).transform, [volume])
    yield "volume chop", chop, partial(cut_volume, volume)
    masking = spc.PatchChopper(missing="ignore")
    yield "missing chop", partial(masking.transform, holed), partial(cut_known, holed)
    contrast = spc.PatchChopper(method="contrast")
    yield (
        "contrast chop",
        partial(contrast.transform, X),
        lambda: [ndimage.gaussian_laplace(x, s) for x in X for s in (1, 2, 4)],
    )
    peaks = cache(partial(contrast.transform, X))
    yield "contrast stitch", lambda: contrast.inverse_transform(peaks()), None
    fit = partial(spc.RandomPatchDictionary(32).fit, patches)
    yield "random atoms", fit, partial(random_atoms, patches.data)
    learners = {
        "atoms by contrast": spc.RandomPatchDictionary(32, sampling="contrast"),
        "DCT": spc.DCTDictionary(),
        "K-SVD": spc.KSVDDictionary(32, max_iter=2),
        "L1 learning": spc.L1Dictionary(32, max_iter=2),
    }
    for name, learner in learners.items():
        yield f"{name} fit", partial(learner.fit, patches), None
    yield (
        "PerPatch",
        partial(spc.PerPatch(StandardScaler()).fit_transform, patches),
        partial(StandardScaler().fit_transform, patches.data),
    )
    encoders = {
        "threshold": spc.SoftThresholdEncoder(ATOMS),
        "L1": spc.CGSparseCoder(ATOMS),
        "non-negative OMP": spc.OMPEncoder(ATOMS, positive=True),
        "masked OMP": spc.OMPEncoder(ATOMS, missing="ignore"),
    }
    for name, encoder in encoders.items():
        rows = masking.transform(holed) if "masked" in name else patches
        yield from fit_and_transform(name, encoder, rows)
    omp = spc.OMPEncoder(ATOMS)
    yield from fit_and_transform("OMP", omp, patches)
    codes = omp.fit_transform(patches)
    inverse = partial(omp.inverse_transform, codes)
    yield "OMP inverse", inverse, partial(codes.data.dot, ATOMS)
    quantize = partial(spc.CodeQuantizer(0.05).fit(codes).transform, codes)
    yield "CodeQuantizer", quantize, partial(round_codes, codes.data)
    yield "bits_per_pixel", partial(metrics.bits_per_pixel, quantize()), None
    vectorizer = spc.PatchVectorizer().fit(codes)
    parts = codes.data, sparse.csr_array(codes.means)
    yield (
        "PatchVectorizer",
        partial(vectorizer.transform, codes),
        lambda: sparse.hstack([part.reshape(len(X), -1) for part in parts], "csr"),
    )
    inverse = partial(vectorizer.inverse_transform, vectorizer.transform(codes))
    yield "PatchVectorizer inverse", inverse, None
    yield "snr", partial(metrics.snr, X, noisy), partial(plain_snr, X, noisy)
    yield (
        "snrl",
        partial(metrics.snrl, X, noisy),
        lambda: plain_snr(laplace(X), laplace(noisy)),
    )
    yield (
        "storage_ratio",
        partial(metrics.storage_ratio, codes),
        lambda: np.count_nonzero(codes.data.data) / X.size,
    )
    yield (
        "code_rank",
        partial(metrics.code_rank, codes),
        lambda: np.linalg.matrix_rank(codes.data.toarray()),
    )
    codec = spc.make_codec(dictionary=ATOMS).fit(X)
    yield "CODEC_SCORERS", partial(spc.CODEC_SCORERS, codec, X), None
    yield from fit_and_transform("pooled", spc.PooledPatchFeatures(n_components=64), X)
    stacked = spc.StackedPatchFeatures((32, 64))
    yield from fit_and_transform("stacked", stacked, X)
    yield from fit_and_transform("denoiser", spc.SparseDenoiser(sigma=0.1, stride=2), X)
    yield from fit_and_transform("inpainter", spc.SparseInpainter(), holed)
    yield (
        "interest points",
        partial(spc.InterestPointDetector().transform, X),
        lambda: [
            corner_peaks(corner_harris(x), num_peaks=500, threshold_rel=0.01) for x in X
        ],
    )


def fit_and_transform(name, step, X):
    fitted = cache(partial(step.fit, X))
    yield f"{name} fit", partial(step.fit, X), None
    yield f"{name} transform", lambda: fitted().transform(X), None


def file_cases(X):
    """Yield the readers and writers, which get new files each time."""
    X = np.uint8(X * 255)
    with TemporaryDirectory() as top:
        paths = (Path(top, str(i)) for i in count())

        def write_folder(form):
            (folder := next(paths)).mkdir()
            for i, image in enumerate(X):
                Image.fromarray(image).save(folder / f"{i}.{form}", quality=95)
            return folder

        def read_folder(folder):
            return np.stack([Image.open(path) for path in sorted(folder.iterdir())])

        for form in "png", "jpg":
            yield (
                f"write a folder of {form}",
                lambda form=form: io.save_images(next(paths), X, folder_format=form),
                partial(write_folder, form),
            )
            folder = write_folder(form)
            yield (
                f"read a folder of {form}",
                partial(io.load_images, folder),
                partial(read_folder, folder),
            )
        for name, write, read in [
            ("pages.tif", partial(tifffile.imwrite, metadata=None), tifffile.imread),
            ("ImageJ.tif", partial(tifffile.imwrite, imagej=True), tifffile.imread),
            ("array.npy", np.save, np.load),
            ("array.npz", np.savez_compressed, lambda path: np.load(path)["arr_0"]),
            (
                "array.mat",
                lambda path, X: savemat(path, {"X": X.transpose(1, 2, 0)}),
                lambda path: (
                    loadmat(path, spmatrix=False)["X"].transpose(2, 0, 1).copy()
                ),
            ),
        ]:
            yield (
                f"write {name}",
                lambda name=name: io.save_images(f"{next(paths)}{name}", X),
                lambda name=name, write=write: write(f"{next(paths)}{name}", X),
            )
            write(path := Path(top, name), X)
            yield f"read {name}", partial(io.load_images, path), partial(read, path)


def code_file_cases(X):
    """Yield the files of codes, beside ``np.savez_compressed``."""
    codec, quantizer = spc.make_codec(dictionary=ATOMS), spc.CodeQuantizer()
    codes = codec.fit_transform(X)
    rounded = quantizer.transform(codes)
    with TemporaryDirectory() as top:
        paths = (Path(top, f"{i}.npz") for i in count())
        for name, own in {"floats": codes, "quantised": rounded}.items():
            csr = own.data
            arrays = csr.data, csr.indices, csr.indptr, own.means, own.positions, ATOMS

            def load(path, shape=csr.shape):
                arrays = tuple(np.load(path).values())
                return sparse.csr_array(arrays[:3], shape), arrays[3:]

            yield (
                f"save_codes, {name}",
                lambda own=own: io.save_codes(next(paths), own, codec),
                lambda arrays=arrays: np.savez_compressed(next(paths), *arrays),
            )
            io.save_codes(ours := next(paths), own, codec)
            np.savez_compressed(plain := next(paths), *arrays)
            yield (
                f"load_codes, {name}",
                partial(io.load_codes, ours),
                partial(load, plain),
            )


def measure(X, words):
    for name, ours, obvious in chain(cases(X), file_cases(X), code_file_cases(X)):
        if not any(word in name for word in words or [""]):
            continue
        ours()  # Compile, and make what the call needs.
        tracemalloc.start()
        ours()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        calls = {"ours": ours} | ({"obvious": obvious} if obvious else {})
        times = race(calls, seconds=0.5, burst=2)[0]
        yield name, times["ours"], times.get("obvious", np.nan) / times["ours"], peak


def main():
    photograph = large_photograph(2400, 3200)
    thumbnails = photograph.reshape(75, 32, 100, 32).swapaxes(1, 2).reshape(-1, 32, 32)
    inputs = {
        "one image: 256×256, 2400×3200": (
            photograph[None, :256, :256],
            photograph[None, :240],
            photograph[None],
        ),
        "32×32 images: 10, 7,500": (thumbnails[::750], thumbnails[::10], thumbnails),
    }
    for title in [
        key for key in inputs if key.startswith(tuple(sys.argv[1:2] or [""]))
    ]:
        runs = (measure(np.ascontiguousarray(X), sys.argv[2:]) for X in inputs[title])
        print(f"{title:32}{'small':>8}{'large':>22}{'10x input: time':>26} memory")
        for a, b, c in zip(*runs, strict=True):
            line = (
                f"{a[0]:26}{1000 * a[1]:9.2f} ms {a[2]:5.1f}x{1000 * c[1]:12.1f} ms "
                f"{c[2]:5.1f}x{c[1] / b[1]:17.1f}x{c[3] / b[3]:7.1f}x"
            )
            print(line.replace("nanx", "   -"), flush=True)


if __name__ == "__main__":
    main()
