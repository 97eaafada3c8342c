"""Wrote the folder c0ebcfe/, when run on x86 with the package of commit c0ebcfe.

The files stand for what users have stored, so they must never be written again.
"""

import sys
from pathlib import Path

import joblib
import numpy as np
from skimage import data
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline

import skpatchcode as spc
from skpatchcode import interest
from skpatchcode.io import save_codes

RNG = np.random.default_rng(0)
GREY = data.camera()[100:148, 200:224].reshape(2, 24, 24) / 1.0
COLOUR = data.astronaut()[100:132, 200:216].reshape(2, 16, 16, 3)
SIGNALS = data.camera()[[120, 300], 180:260]
VOLUMES = np.stack([data.camera()[100 + z : 116 + z, 200:208] for z in range(8)])[None]
MATRIX = spc.PatchChopper(8).transform(GREY).data
LABELS = np.arange(len(MATRIX)) % 2
CLEAN = data.camera()[None, 100:164, 180:244]
NOISY = (CLEAN + RNG.normal(0, 20, CLEAN.shape)).astype(np.float32).round()
NOISY_COLOUR = (COLOUR + RNG.normal(0, 20, COLOUR.shape)).round()
PHOTONS = RNG.poisson(np.tile(np.linspace(2, 200, 96), (1, 96, 1))).astype(np.uint8)
HOLED = np.where(RNG.random(GREY.shape) < 0.2, np.nan, GREY)

RANDOM = spc.RandomPatchDictionary(12, random_state=0)
KSVD = spc.KSVDDictionary(12, max_iter=2, random_state=0)
L1 = spc.L1Dictionary(12, max_iter=2, random_state=0)
OMP = spc.OMPEncoder(n_nonzero_coefs=3)


def chopped(*steps, size=4, **options):
    return make_pipeline(spc.PatchChopper(size, **options), *steps)


def estimators():
    """Return each case's estimator and input."""
    pooled = {"patch_size": 3, "max_patches": 500, "random_state": 0}
    pool = spc.PooledPatchFeatures(n_components=8, **pooled)
    stack = spc.StackedPatchFeatures((8, 12), random_state=0)
    restoring = {"patch_size": 4, "random_state": 0}
    denoiser = spc.SparseDenoiser(KSVD, **restoring)
    small = {"resolution": 8}
    cg, threshold = spc.CGSparseCoder(), spc.SoftThresholdEncoder()
    patches = spc.PatchChopper(4).transform(GREY)
    frozen = FrozenEstimator(clone(KSVD).fit(patches))
    detector = spc.InterestPointDetector(interest.PCABackground())
    return {
        "chopper": (spc.PatchChopper(4, stride=3), COLOUR),
        "contrast chopper": (spc.PatchChopper(4, method="contrast"), GREY),
        "laplacian": (spc.LaplacianPreprocessor(), GREY),
        "rows": (spc.RowsToImages(), GREY.reshape(2, -1)),
        "quantizer": (spc.CodeQuantizer(), MATRIX),
        "vectorizer": (spc.PatchVectorizer(), patches),
        "per patch": (spc.PerPatch(spc.OMPEncoder(RANDOM)), patches),
        "dct": (spc.DCTDictionary(70), MATRIX),
        "random": (RANDOM, MATRIX),
        "ksvd": (KSVD, MATRIX),
        "l1": (L1, MATRIX),
        "omp": (spc.OMPEncoder(RANDOM), MATRIX),
        "cg": (spc.CGSparseCoder(RANDOM), MATRIX),
        "threshold": (spc.SoftThresholdEncoder(RANDOM), MATRIX),
        "patches, ksvd, omp": (chopped(KSVD, OMP), GREY),
        "patches, dct, omp": (chopped(spc.DCTDictionary(75), OMP), COLOUR),
        "patches, square dct, omp": (chopped(spc.DCTDictionary(None), OMP), GREY),
        "patches, l1, cg": (chopped(L1, cg), GREY),
        "patches, random, threshold": (chopped(RANDOM, threshold), COLOUR),
        "patches, frozen, omp": (chopped(frozen, OMP), GREY),
        "patches, ksvd, vectorizer": (chopped(KSVD, spc.PatchVectorizer()), GREY),
        "patches, pca": (chopped(spc.PerPatch(PCA(3)), spc.PatchVectorizer()), GREY),
        "patches, points": (chopped(RANDOM, OMP, method=detector), GREY),
        "quantized codec": (
            spc.make_codec(dictionary=RANDOM, laplacian=True, quantize=True),
            GREY,
        ),
        "matrix, square dct, omp": (make_pipeline(spc.DCTDictionary(64), OMP), MATRIX),
        "matrix, ksvd, omp": (make_pipeline(KSVD, OMP), MATRIX),
        "matrix, l1, cg": (make_pipeline(L1, cg), MATRIX),
        "matrix, ksvd, classifier": (make_pipeline(KSVD, RidgeClassifier()), MATRIX),
        "pooled": (pool, GREY),
        "pooled colour": (pool, COLOUR),
        "pooled omp": (spc.PooledPatchFeatures(spc.OMPEncoder(RANDOM), **pooled), GREY),
        "stacked": (stack, GREY),
        "stacked colour": (stack, COLOUR),
        "denoiser, given noise": (clone(denoiser).set_params(sigma=20), NOISY_COLOUR),
        "denoiser, estimated noise": (spc.SparseDenoiser(**restoring), NOISY),
        "denoiser, photons": (denoiser, PHOTONS),
        "inpainter": (spc.SparseInpainter(**restoring), HOLED),
        "detector": (spc.InterestPointDetector(), GREY),
        "RBF": (interest.RBFBackground(**small), GREY),
        "PCA": (interest.PCABackground(), GREY),
        "SVR": (interest.SVRBackground(**small), GREY),
        "MLP": (interest.MLPBackground(3, n_iter=5, **small), GREY),
        "Evidence": (interest.EvidenceBackground(3, n_iter=5, **small), GREY),
        "HMC": (interest.HMCBackground(3, n_samples=3, **small), GREY),
        "Scanline": (interest.ScanlineBackground(Ridge(), **small), GREY),
    }


def write_estimators(folder):
    """Store each fitted estimator, its input, its output, and any inverse of that."""
    dump = {}
    for name, (estimator, X) in estimators().items():
        fitted = clone(estimator).fit(X, LABELS if X is MATRIX else None)
        if "classifier" in name:
            dump[name] = fitted, X, fitted.decision_function(X), None
            continue
        output = fitted.transform(X)
        if name in ("dct", "random", "ksvd", "l1"):
            output = np.array(output)  # The lazy codes are in a file of their own.
        rebuilt = None
        if hasattr(fitted, "inverse_transform"):
            rebuilt = fitted.inverse_transform(output)
        dump[name] = fitted, X, output, rebuilt
    joblib.dump(dump, folder / "estimators.joblib", compress=("xz", 9))


def write_lazy_codes(folder):
    """Store what a dictionary step's transform returned, and the plain codes."""
    dump = {}
    patches = spc.PatchChopper(4).transform(GREY)
    for name, X in {"matrix": MATRIX, "patches": patches}.items():
        step = clone(KSVD).fit(X)
        read = step.transform(X)
        dump[name] = step, X, step.transform(X), read.codes
        dump[f"{name}, already read"] = step, X, read, read.codes
        dump[f"{name}, selected"] = step, X[1:], step.transform(X)[1:], read.codes[1:]
    # With as many atoms as features, an encoder's decoded rows had a class too.
    square = make_pipeline(spc.DCTDictionary(64), clone(OMP)).fit(MATRIX)
    rows = square[-1].inverse_transform(codes := square.transform(MATRIX))
    dump["decoded rows"] = square[-1], codes, rows, np.array(rows)
    joblib.dump(dump, folder / "lazy_codes.joblib", compress=("xz", 9))


def dct_codec(size, *count, quantize=True):
    steps = spc.OMPEncoder(spc.DCTDictionary(*count)), spc.CodeQuantizer()
    return chopped(*steps[: 1 + quantize], size=size)


def write_codes(folder):
    """Store files of codes, and what each decodes to."""
    vectors = spc.RowsToImages(), chopped(RANDOM, OMP), spc.PatchVectorizer()
    cases = {
        "dct_signals": (dct_codec((16,)), SIGNALS),
        "dct_signals_odd": (dct_codec((16,), 11), SIGNALS),
        "dct_grey": (dct_codec(8), GREY),
        "dct_grey_odd": (dct_codec(8, 101), GREY),
        "dct_grey_few": (dct_codec((6, 12), 31), GREY),
        "dct_colour": (dct_codec(8), COLOUR),
        "dct_colour_odd": (dct_codec(8, 77), COLOUR),
        "dct_volumes": (dct_codec((8, 8, 8)), VOLUMES),
        "dct_volumes_odd": (dct_codec((4, 4, 4), 91), VOLUMES),
        "dct_volumes_few": (dct_codec((6, 6, 6), 57), VOLUMES),
        "dct_floats": (dct_codec(8, quantize=False), GREY),
        "dct_step": (chopped(spc.DCTDictionary(21), OMP, spc.CodeQuantizer()), GREY),
        "ksvd_step": (chopped(KSVD, OMP), COLOUR),
        "l1_step": (chopped(L1, spc.CGSparseCoder()), GREY),
        "no_encoder": (chopped(KSVD), GREY),
        "per_patch": (chopped(spc.PerPatch(spc.OMPEncoder(RANDOM))), GREY),
        "vectors": (make_pipeline(*vectors), GREY.reshape(2, -1)),
        "matrix": (spc.SoftThresholdEncoder(RANDOM), MATRIX),
        "matrix_ksvd_step": (make_pipeline(KSVD, OMP), MATRIX),
        "matrix_square_step": (make_pipeline(spc.DCTDictionary(64), OMP), MATRIX),
        "omitted": (chopped(spc.OMPEncoder(RANDOM), spc.CodeQuantizer()), GREY),
    }
    decoded = {}
    for name, (pipeline, X) in cases.items():
        pipeline = clone(pipeline)
        codes, omit = pipeline.fit_transform(X), name == "omitted"
        save_codes(folder / f"{name}.spc", codes, pipeline, omit_atoms=omit)
        decoded[name] = np.asarray(pipeline.inverse_transform(codes), np.float32)
        if omit:
            np.save(folder / "omitted_atoms.npy", pipeline[1].components_)
    np.savez_compressed(folder / "decoded.npz", **decoded)


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir()
    for write in (write_estimators, write_lazy_codes, write_codes):
        write(folder)
