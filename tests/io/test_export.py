import re
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.io import loadmat, savemat
from skimage.data import astronaut, camera
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skpatchcode import (
    DCTDictionary,
    OMPEncoder,
    PatchChopper,
    PatchVectorizer,
    PerPatch,
    make_codec,
)
from skpatchcode._steps.codec import ENCODERS
from skpatchcode.base import Coder, Encoder, Encoding
from skpatchcode.io import export_mat
from skpatchcode.metrics import CODEC_SCORERS

GREY = [camera()[100:124, 200:250], camera()[300:332, 250:280]]
COLOUR = [astronaut()[100:124, 180:230], astronaut()[300:332, 250:280]]

MANUAL = Path(__file__).parents[2] / "docs" / "files.md"
VOLUME = np.stack([np.roll(COLOUR[0][:10, :9], i, axis=0) for i in range(7)])
CASES = [
    ("omp", GREY, None, PatchChopper((4, 5))),
    ("cg", COLOUR, None, PatchChopper((4, 5), stride=3, window="hann")),
    ("threshold", GREY, None, PatchChopper(5, remove_mean=False)),
    ("omp", GREY, 0, PatchChopper(4, stride=6)),
    *(
        (name, COLOUR, 0.25, PatchChopper((4, 5), method="contrast"))
        for name in ENCODERS
    ),
    ("omp", [GREY[0][3], GREY[1][5]], 0.25, PatchChopper((6,), stride=7)),
    ("omp", [VOLUME], 0.25, PatchChopper((2, 3, 4), stride=(3, 2, 5))),
]


def test_the_manuals_recipe_rebuilds_the_images_in_octave(tmp_path, octave):
    recipe = re.search(r"```matlab\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)[1]
    (tmp_path / "rebuild.m").write_text(recipe)
    checks = []
    for n, (encoder, images, ridge, chopper) in enumerate(CASES):
        options = {"split_sign": bool(ridge)} if encoder == "threshold" else {}
        codec = make_codec(
            encoder,
            laplacian=ridge is not None,
            chopper=chopper,
            dictionary=DCTDictionary(30),
            quantize=encoder == "cg",
            **options,
        )
        if ridge is not None:
            codec[0].set_params(ridge=ridge)
        codes = codec.fit_transform([image / 1 for image in images])
        export_mat(tmp_path / f"{n}.mat", codes, codec)
        for i, image in enumerate(codec.inverse_transform(codes), 1):
            savemat(tmp_path / f"{n}_{i}.mat", {"x": image}, oned_as="column")
            checks += [f"load {n}_{i}.mat", f"assert(rebuild('{n}.mat', {i}), x, 1e-4)"]
    checks += ["load 0.mat", "assert(issparse(codes) && isa(dictionary, 'double'))"]
    octave("\n".join(checks))


def test_thresholded_codes_come_with_the_atoms_that_they_measure(tmp_path):
    atoms = np.random.default_rng(0).normal(size=(9, 60))
    chopper = PatchChopper((4, 5), method="contrast")
    codec = make_codec("threshold", chopper=chopper, dictionary=atoms, split_sign=True)
    export_mat(tmp_path / "a.mat", codec.fit_transform(COLOUR), codec)
    mat = loadmat(tmp_path / "a.mat", spmatrix=False)
    row, column = mat["positions"][-1].astype(int) - 1
    patch = COLOUR[1][row : row + 4, column : column + 5] - mat["means"][-1]
    expected = np.maximum(0, patch.ravel("F") @ mat["dictionary"] - mat["threshold"][0])
    assert expected.any()
    np.testing.assert_allclose(mat["codes"].toarray()[:, -1], expected, atol=1e-3)
    cell_means = COLOUR[1].reshape(8, 4, 6, 5, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(mat["background"][0, 1], cell_means, atol=1e-3)


def test_vectorized_codes_and_bare_matrices(tmp_path):
    codec = make_pipeline(make_codec(laplacian=True, random_state=0), PatchVectorizer())
    export_mat(tmp_path / "a.mat", codec.fit_transform(GREY[:1]), codec)
    mat = loadmat(tmp_path / "a.mat", spmatrix=False)
    assert (mat["codes"] != codec[0].transform(GREY[:1]).data.T).nnz == 0
    assert mat["laplacian_ridge"] == codec[0][0].ridge

    encoder = OMPEncoder(np.eye(3)[:2], n_nonzero_coefs=2)
    export_mat(tmp_path / "a.mat", encoder.fit_transform([[3, 2, 1]]), encoder)
    mat = loadmat(tmp_path / "a.mat", spmatrix=False)
    assert (mat["dictionary"] @ mat["codes"]).tolist() == [[3], [2], [0]]


def test_atoms_that_are_not_pixels_are_refused(tmp_path):
    codec = make_pipeline(PatchChopper(), PerPatch(StandardScaler()), OMPEncoder())
    with pytest.raises(ValueError, match="no PerPatch"):
        export_mat(tmp_path / "a.mat", codec.fit_transform(GREY), codec)


class Projection(Coder):
    def encode(self, rows):
        return Encoding(sparse.csr_array(rows @ self.atoms.given.T))


class Doubled(Projection):
    def decode(self, codes):
        return 2 * super().decode(codes)


class OutsideEncoder(Encoder):
    def __init__(self, dictionary=None, coder=Projection):
        self.dictionary, self.coder = dictionary, coder

    def make_coder(self, atoms):
        return self.coder(atoms)


def test_an_encoder_from_outside_is_scored_and_exported(tmp_path):
    codec = make_pipeline(make_pipeline(PatchChopper(4)), OutsideEncoder(np.eye(16)))
    export_mat(tmp_path / "a.mat", codec.fit_transform(GREY), codec)
    assert CODEC_SCORERS(codec, GREY)["snr"] > 100
    mat = loadmat(tmp_path / "a.mat", spmatrix=False)
    first = (mat["dictionary"] @ mat["codes"])[:, 0] + mat["means"][0]
    np.testing.assert_allclose(first, GREY[0][:4, :4].ravel("F"), atol=1e-3)
    codec[-1].set_params(coder=Doubled)
    with pytest.raises(ValueError, match="decoder of its own"):
        export_mat(tmp_path / "a.mat", codec.fit_transform(GREY), codec)
