"""Wrote old_pickles.joblib, when run in a checkout of commit 73ad0e9."""

import sys

import joblib
from skimage import data
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import skpatchcode as spc
from skpatchcode import interest


def codec(*steps):
    return make_pipeline(spc.PatchChopper(4), *steps)


def estimators():
    atoms = spc.RandomPatchDictionary(12, random_state=0)
    ksvd = spc.KSVDDictionary(12, max_iter=2, random_state=0)
    pooled = {"patch_size": 3, "max_patches": 500, "random_state": 0}
    small = {"resolution": 8}
    return {
        "omp": codec(atoms, spc.OMPEncoder(n_nonzero_coefs=3)),
        "budget": codec(spc.DCTDictionary(16), spc.OMPEncoder(compression_ratio=0.1)),
        "ksvd": codec(ksvd, spc.OMPEncoder(selection="residual")),
        "cg": spc.make_codec(
            "cg", laplacian=True, chopper=spc.PatchChopper(4), dictionary=ksvd
        ),
        "threshold": spc.make_codec(
            "threshold",
            chopper=spc.PatchChopper(4, method="contrast"),
            dictionary=atoms,
            split_sign=True,
        ),
        "vectors": codec(spc.PerPatch(PCA(3)), spc.PatchVectorizer()),
        "pooled": spc.PooledPatchFeatures(n_components=8, **pooled),
        "pooled omp": spc.PooledPatchFeatures(
            spc.OMPEncoder(atoms), split_sign=True, pooling="max", **pooled
        ),
        "pooled pca": spc.PooledPatchFeatures(PCA(4), **pooled),
        "denoiser": spc.SparseDenoiser(
            spc.DCTDictionary(25), sigma=10, patch_size=4, refine=False
        ),
        "default denoiser": spc.SparseDenoiser(patch_size=4, random_state=0),
        "detector": spc.InterestPointDetector(),
        "RBF": interest.RBFBackground(**small),
        "PCA": interest.PCABackground(),
        "SVR": interest.SVRBackground(**small),
        "MLP": interest.MLPBackground(3, n_iter=5, **small),
        "Evidence": interest.EvidenceBackground(3, n_iter=5, **small),
        "HMC": interest.HMCBackground(3, n_samples=3, random_state=0, **small),
        "Scanline": interest.ScanlineBackground(Ridge(), **small),
        "search": GridSearchCV(
            codec(atoms, spc.OMPEncoder()),
            {"ompencoder__n_nonzero_coefs": [1, 2]},
            scoring=spc.CODEC_SCORERS,
            refit=spc.best_under(compression_ratio=0.1),
            cv=2,
        ),
    }


def cases():
    """Yield a name, a fitted estimator, its input and its output."""
    images = data.camera()[100:148, 200:224].reshape(2, 24, 24) / 1.0
    fitted = {}
    for name, estimator in estimators().items():
        fitted[name] = clone(estimator).fit(images)
        yield name, fitted[name], images, fitted[name].transform(images)
    frozen = FrozenEstimator(fitted["omp"][1])
    encoder = codec(spc.OMPEncoder(frozen)).fit(images)
    yield "frozen", encoder, images, encoder.transform(images)
    rows = images.reshape(2, -1)
    yield "rows", spc.RowsToImages().fit(rows), rows, images


if __name__ == "__main__":
    dump = {name: case for name, *case in cases()}
    for name in ("omp", "budget", "cg", "threshold"):
        dump[name].append(dump[name][0].inverse_transform(dump[name][2]))
    joblib.dump(dump, sys.argv[1], compress=9)
