"""Time work on whole images: the codec, budgets, the other steps, and files."""

from functools import partial
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory

import harness
import numpy as np
import tifffile
from harness import import_peer, large_photograph, main, print_table, race
from PIL import Image
from scipy import fft, ndimage, sparse
from scipy.io import loadmat, savemat
from skimage.feature import corner_harris, corner_peaks
from sklearn.feature_extraction.image import (
    extract_patches_2d,
    reconstruct_from_patches_2d,
)
from sklearn.preprocessing import StandardScaler

import skpatchcode as spc
from skpatchcode import io, metrics

spams = import_peer("spams")

ATOMS = harness.patches_and_atoms(64, 256, 1)[1].astype(np.float32)


def tiles(images, side):
    """Cut an image, or each of a stack, into squares."""
    grid = images.reshape(-1, side, images.shape[-1] // side, side)
    return grid.swapaxes(1, 2).reshape(-1, side, side)


def untile(rows, shape):
    return rows.reshape(-1, shape[-1] // 8, 8, 8).swapaxes(1, 2).reshape(shape)


def centre(patches, mean=np.mean):
    """Return rows of 64 values less their means, and the means."""
    rows = patches.reshape(-1, 64)
    means = mean(rows, axis=1, keepdims=True)
    return rows - means, means


def round_trip_by_spams(image, stride):
    patches = tiles(image, 8) if stride == 8 else extract_patches_2d(image, (8, 8))
    rows, means = centre(patches)
    options = {"L": 8, "eps": 0.0, "lambda1": 0.0, "numThreads": harness.THREADS}
    rebuilt = spams.omp(rows.T, ATOMS.T, **options).T @ ATOMS + means
    if stride == 8:
        return untile(rebuilt, image.shape)
    return reconstruct_from_patches_2d(rebuilt.reshape(patches.shape), image.shape)


def round_trip(pipeline, image):
    return pipeline.inverse_transform(pipeline.transform([image]))[0]


def codec():
    """Time chopping, OMP, decoding and stitching, beside SPAMS with NumPy."""
    small, large, rows = large_photograph(512, 512), large_photograph(3000, 4000), []
    options = {"n_nonzero_coefs": 8, "selection": "residual", "dictionary": ATOMS}
    for image, stride in [(small, 1), (large, 8)]:
        ours = spc.make_codec(chopper=spc.PatchChopper(stride=stride), **options)
        calls = {
            "ours": partial(round_trip, ours.fit([small]), image),
            "peer": partial(round_trip_by_spams, image, stride),
        }
        calls["ours"]()  # Compile.
        times, results = race(calls)
        scores = [metrics.snr(image, result) for result in results.values()]
        if abs(scores[0] - scores[1]) > 0.01:
            raise SystemExit(f"The answers differ: {scores} dB.")
        title = "{}×{} at stride {}".format(*image.shape, stride)
        speed_up = times["peer"] / times["ours"]
        rows.append([title, f"{1000 * times['ours']:.0f} ms", speed_up])
    print_table(["Image", "Time", "Speed-up"], rows, digits=1)


def cost_of_budget(patches, n_nonzero):
    limits = {"n_nonzero_coefs": n_nonzero, "compression_ratio": n_nonzero / 64}
    calls = {}
    for name, limit in limits.items():
        encoder = spc.OMPEncoder(ATOMS, selection="residual", **{name: limit})
        calls[name] = partial(encoder.fit(ATOMS[:1]).transform, patches)
    times, _ = race(calls, 5, np.inf, pause=0)
    return times["compression_ratio"] / times["n_nonzero_coefs"]


def budget():
    """Give the time of compression_ratio over that of a count with the same total."""
    large, rows = large_photograph(3000, 4000), []
    sets = {
        "one of 512×512": [large_photograph(512, 512)],
        "12 megapixels": [large],
        "35 of 512×512": tiles(large[:2560, :3584], 512),
        "3,100 of 32×32": tiles(large[:992, :3200], 32),
    }
    for name, images in sets.items():
        patches = spc.PatchChopper().transform(images)
        rows.append([name, cost_of_budget(patches, 4), cost_of_budget(patches, 8)])
    print_table(["Images", "4 per patch", "8 per patch"], rows, digits=1)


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


def cut_volume(volume):
    depth, height, width = np.array(volume.shape) // 4
    cubes = volume.reshape(depth, 4, height, 4, width, 4).transpose(0, 2, 4, 1, 3, 5)
    return centre(cubes)


def round_codes(codes):
    rounded = codes.copy()
    rounded.data = np.rint(rounded.data / 0.05) * 0.05
    rounded.eliminate_zeros()
    return rounded


def harris_corners(image):
    return corner_peaks(corner_harris(image), num_peaks=500, threshold_rel=0.01)


def image_steps(X):
    """Yield the name of each step that takes images, our call, and the plain call."""
    filtering = spc.LaplacianPreprocessor()
    yield "Laplacian", partial(filtering.transform, X), lambda: 0.25 * X - laplace(X)
    ours = partial(filtering.inverse_transform, X)
    yield "Laplacian inverse", ours, partial(deconvolve, X)

    chopper, (rows, means) = spc.PatchChopper(), centre(tiles(X, 8))
    yield "grid chop", partial(chopper.transform, X), lambda: centre(tiles(X, 8))
    ours = partial(chopper.inverse_transform, chopper.transform(X))
    yield "grid stitch", ours, lambda: untile(rows + means, X.shape)
    signals, volume = X.reshape(len(X), -1), X.reshape(-1, 32, 32)[: X.size // 4096 * 4]
    ours = partial(spc.PatchChopper((64,)).transform, signals)
    yield "signal chop", ours, partial(centre, signals)
    ours = partial(spc.PatchChopper((4, 4, 4)).transform, [volume])
    yield "volume chop", ours, partial(cut_volume, volume)
    holed = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
    ours = partial(spc.PatchChopper(missing="ignore").transform, holed)
    yield "missing chop", ours, lambda: centre(tiles(holed, 8), np.nanmean)
    yield (
        "contrast chop",
        partial(spc.PatchChopper(method="contrast").transform, X),
        lambda: [ndimage.gaussian_laplace(x, s) for x in X for s in (1, 2, 4)],
    )

    noisy = X + np.float32(0.05) * X[:, ::-1]
    yield "snr", partial(metrics.snr, X, noisy), partial(plain_snr, X, noisy)
    ours = partial(metrics.snrl, X, noisy)
    yield "snrl", ours, lambda: plain_snr(laplace(X), laplace(noisy))
    ours = partial(spc.InterestPointDetector().transform, X)
    yield "interest points", ours, lambda: [harris_corners(x) for x in X]


def patch_steps(X):
    """Yield the same for the steps that take patches or codes."""
    patches = spc.PatchChopper().transform(X)
    ours = partial(spc.RandomPatchDictionary(32).fit, patches)
    yield "random atoms", ours, partial(random_atoms, patches.data)
    ours = partial(spc.PerPatch(StandardScaler()).fit_transform, patches)
    yield "PerPatch", ours, partial(StandardScaler().fit_transform, patches.data)

    omp = spc.OMPEncoder(ATOMS)
    codes = omp.fit_transform(patches)
    ours = partial(omp.inverse_transform, codes)
    yield "OMP inverse", ours, partial(codes.data.dot, ATOMS)
    ours = partial(spc.CodeQuantizer(0.05).fit(codes).transform, codes)
    yield "CodeQuantizer", ours, partial(round_codes, codes.data)
    parts = codes.data, sparse.csr_array(codes.means)
    yield (
        "PatchVectorizer",
        partial(spc.PatchVectorizer().fit(codes).transform, codes),
        lambda: sparse.hstack([part.reshape(len(X), -1) for part in parts], "csr"),
    )
    ours = partial(metrics.storage_ratio, codes)
    yield "storage_ratio", ours, lambda: np.count_nonzero(codes.data.data) / X.size
    ours = partial(metrics.code_rank, codes)
    yield "code_rank", ours, lambda: np.linalg.matrix_rank(codes.data.toarray())


def speed_ups(cases):
    for name, ours, plain in cases:
        ours()  # Compile.
        times, _ = race({"ours": ours, "plain": plain}, seconds=0.5)
        yield name, times["plain"] / times["ours"]


def steps(height: int = 2400, width: int = 3200, tile: int = 0):
    """Time the other steps beside the obvious NumPy, SciPy or scikit-learn lines.

    The input is one image, whose sides are multiples of 32. --tile cuts it into many
    square images of that side.
    """
    image = large_photograph(height, width)
    X = tiles(image, tile) if tile else image[None]
    cases = chain(image_steps(X), patch_steps(X))
    print_table(["Step", "Speed-up"], speed_ups(cases), digits=1)


def write_folder(folder, X, form):
    folder.mkdir()
    for i, image in enumerate(X):
        Image.fromarray(image).save(folder / f"{i}.{form}", quality=95)


def read_folder(folder):
    return np.stack([Image.open(path) for path in sorted(folder.iterdir())])


#: The plain way to write and to read each kind of folder or file.
FORMATS = {
    "png": (partial(write_folder, form="png"), read_folder),
    "jpg": (partial(write_folder, form="jpg"), read_folder),
    "pages.tif": (partial(tifffile.imwrite, metadata=None), tifffile.imread),
    "ImageJ.tif": (partial(tifffile.imwrite, imagej=True), tifffile.imread),
    "array.npy": (np.save, np.load),
    "array.npz": (np.savez_compressed, lambda path: np.load(path)["arr_0"]),
    "array.mat": (
        lambda path, X: savemat(path, {"X": X.transpose(1, 2, 0)}),
        lambda path: loadmat(path, spmatrix=False)["X"].transpose(2, 0, 1).copy(),
    ),
}


def image_files(X, folder, name):
    """Yield the writing and the reading of one format. Each write gets a new path."""
    paths, (write, read) = (folder / f"{i}-{name}" for i in count()), FORMATS[name]
    save = (
        io.save_images if "." in name else partial(io.save_images, folder_format=name)
    )
    yield f"write {name}", lambda: save(next(paths), X), lambda: write(next(paths), X)
    write(path := next(paths), X)
    yield f"read {name}", partial(io.load_images, path), partial(read, path)


def code_files(codes, codec, folder, name):
    """Yield the saving and the loading of codes, beside ``np.savez_compressed``."""
    paths, csr = (folder / f"{i}-{name}.npz" for i in count()), codes.data
    arrays = csr.data, csr.indices, csr.indptr, codes.means, codes.positions, ATOMS

    def load(path):
        arrays = tuple(np.load(path).values())
        return sparse.csr_array(arrays[:3], csr.shape), arrays[3:]

    yield (
        f"save_codes, {name}",
        lambda: io.save_codes(next(paths), codes, codec),
        lambda: np.savez_compressed(next(paths), *arrays),
    )
    io.save_codes(ours := next(paths), codes, codec)
    np.savez_compressed(plain := next(paths), *arrays)
    yield f"load_codes, {name}", partial(io.load_codes, ours), partial(load, plain)


def files(height: int = 2400, width: int = 3200, tile: int = 0):
    """Time the readers and writers beside the plain calls, on the input of steps."""
    image = large_photograph(height, width)
    X = tiles(image, tile) if tile else image[None]
    codec = spc.make_codec(dictionary=ATOMS)
    codes, pixels = codec.fit_transform(X), np.uint8(X * 255)
    rounded = spc.CodeQuantizer().transform(codes)
    with TemporaryDirectory() as folder:
        cases = chain(
            *(image_files(pixels, Path(folder), name) for name in FORMATS),
            code_files(codes, codec, Path(folder), "floats"),
            code_files(rounded, codec, Path(folder), "quantised"),
        )
        print_table(["Step", "Speed-up"], speed_ups(cases), digits=1)


if __name__ == "__main__":
    main(__doc__, codec, budget, steps, files)
