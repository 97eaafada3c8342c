import numpy as np
import pytest
from scipy import sparse
from scipy.io import loadmat, savemat
from skimage.data import astronaut, camera
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skpatchcode import (
    OMPEncoder,
    PatchChopper,
    PatchVectorizer,
    PerPatch,
    make_codec,
)
from skpatchcode.base import Coder, Encoder, Encoding
from skpatchcode.io import export_mat
from skpatchcode.metrics import CODEC_SCORERS

GREY = [camera()[100:124, 200:250], camera()[300:332, 250:280]]
COLOUR = [astronaut()[100:124, 180:230], astronaut()[300:332, 250:280]]

REBUILD = """
load codes.mat; load expected.mat
assert(issparse(codes) && isa(dictionary, 'double'))
images = cell(1, rows(image_sizes));
for k = 1:columns(codes)
  patch = reshape(dictionary * codes(:, k), patch_size);
  patch += reshape(means(k, :), 1, 1, []);
  down = positions(k, 1) + (0:patch_size(1) - 1);
  across = positions(k, 2) + (0:patch_size(2) - 1);
  images{image_index(k)}(down, across, 1:columns(means)) = patch;
end
assert(images, expected, 1e-3)
"""


@pytest.mark.parametrize(("images", "encoder"), [(GREY, "omp"), (COLOUR, "cg")])
def test_octave_rebuilds_the_images(tmp_path, octave, images, encoder):
    codec = make_codec(encoder, chopper=PatchChopper((4, 5)), random_state=0)
    export_mat(tmp_path / "codes.mat", codes := codec.fit_transform(images), codec)
    rebuilt = (image.astype(float) for image in codec.inverse_transform(codes))
    savemat(tmp_path / "expected.mat", {"expected": np.fromiter(rebuilt, object)})
    octave(REBUILD)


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
