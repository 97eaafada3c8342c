import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from skimage.data import astronaut, camera
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

import skpatchcode as spc
from skpatchcode.base import Encoder
from skpatchcode.interest import PCABackground
from skpatchcode.io import export_mat, load_codes, load_metadata, save_codes

GREY = [camera()[100:137, 200:250], camera()[300:324, 250:280]]
COLOUR = astronaut()[100:140, 180:260].reshape(2, 20, 80, 3) / 255
DATA = Path(__file__).parent / "data"


def atoms(n=20, **options):
    return spc.RandomPatchDictionary(n, random_state=0, **options)


def codec(encoder="omp", *, dictionary=None, laplacian=False, **chopping):
    return spc.make_codec(
        encoder,
        laplacian=laplacian,
        chopper=spc.PatchChopper(4, **chopping),
        dictionary=atoms() if dictionary is None else dictionary,
    )


PIPELINES = {
    "omp": lambda: codec(),
    "cg": lambda: codec("cg", stride=(3, 6), remove_mean=False),
    "threshold": lambda: codec("threshold", laplacian=True, method="contrast"),
    "points": lambda: codec(
        method=spc.InterestPointDetector(PCABackground()), dictionary=atoms(3)
    ),
    "foreign learner": lambda: codec(dictionary=PCA(5)),
    "dct": lambda: make_pipeline(
        spc.PatchChopper(4), spc.DCTDictionary(75), spc.OMPEncoder()
    ),
    "ksvd": lambda: make_pipeline(
        spc.PatchChopper(4),
        spc.KSVDDictionary(20, max_iter=2, random_state=0),
        spc.OMPEncoder(),
    ),
    "steps": lambda: make_pipeline(
        make_pipeline("passthrough", spc.PatchChopper((4, 5))),
        atoms(sampling="contrast"),
        spc.SoftThresholdEncoder(split_sign=True, sparse_output=False),
    ),
    "per patch": lambda: make_pipeline(
        spc.PatchChopper(4), spc.PerPatch(spc.OMPEncoder(atoms()))
    ),
    "no encoder": lambda: make_pipeline(spc.PatchChopper(4)),
}


def assert_same_images(got, expected):
    assert type(got) is type(expected)
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


@pytest.fixture
def saved(tmp_path):
    pipeline = codec()
    save_codes(path := tmp_path / "é a.SPC", pipeline.fit_transform(GREY), pipeline)
    return path


def rewrite(path, edit_header=None, arrays=None):
    with np.load(path) as old:
        members = dict(old) | (arrays or {})
    header = json.loads(members.pop("header.json"))
    if edit_header:
        edit_header(header)
    with open(path, "wb") as file:
        np.savez(file, **{k: v for k, v in members.items() if v is not None})
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", json.dumps(header))


@pytest.mark.parametrize("images", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("name", PIPELINES)
def test_the_loaded_pipeline_decodes_and_encodes_alike(tmp_path, name, images):
    pipeline = PIPELINES[name]()
    codes = pipeline.fit(images).transform(images)
    save_codes(tmp_path / "a.spc", codes, pipeline)
    loaded_codes, loaded = load_codes(tmp_path / "a.spc")
    public = [
        [sorted(key for key in vars(step) if key[0] != "_") for step in steps[1:]]
        for steps in (pipeline, loaded)
    ]
    assert public[0] == public[1]
    expected = pipeline.inverse_transform(codes)
    assert_same_images(loaded.inverse_transform(loaded_codes), expected)
    assert_same_images(loaded.inverse_transform(loaded.transform(images)), expected)
    assert_same_images(
        loaded.inverse_transform(clone(loaded).fit_transform(images)), expected
    )


@pytest.mark.parametrize("sparse_output", [True, False])
def test_matrices_of_codes(tmp_path, sparse_output):
    rows = COLOUR.reshape(2, -1)
    frozen = FrozenEstimator(atoms().fit(spc.PatchChopper(4).transform(COLOUR)))
    pipeline = make_pipeline(
        spc.RowsToImages((20, 80, 3)),
        spc.PatchChopper(4),
        frozen,
        spc.OMPEncoder(random_state=np.random.RandomState(0)),
        spc.PatchVectorizer(sparse_output),
    )
    save_codes(tmp_path / "a.spc", codes := pipeline.fit_transform(rows), pipeline)
    loaded_codes, loaded = load_codes(tmp_path / "a.spc")
    assert type(loaded_codes) is type(codes)
    assert_same_images(
        loaded.inverse_transform(loaded_codes), pipeline.inverse_transform(codes)
    )


def test_a_lone_encoder_keeps_its_feature_names(tmp_path):
    table = pd.DataFrame([[3.0, 2.0, 1.0]], columns=["a", "b", "c"])
    encoder = spc.OMPEncoder(np.eye(3), n_nonzero_coefs=np.int64(2))
    save_codes(tmp_path / "a.spc", encoder.fit_transform(table), encoder)
    codes, loaded = load_codes(tmp_path / "a.spc")
    assert (
        codes.toarray().tolist()
        == loaded.transform(table).toarray().tolist()
        == [[3, 2, 0]]
    )


def test_a_file_is_not_tied_to_the_machine_that_wrote_it(tmp_path):
    pipeline = codec()
    codes = pipeline.fit_transform(GREY)
    pipeline[-1].set_params(device="cuda:3", n_jobs=64)
    save_codes(tmp_path / "a.spc", codes, pipeline)
    encoder = load_codes(tmp_path / "a.spc")[1][-1]
    assert (encoder.device, encoder.n_jobs) == ("cpu", None)


def test_an_image_without_patches(tmp_path):
    pipeline = codec(method="contrast").fit(GREY)
    flat = [np.full((16, 16), 7, np.float32)]
    save_codes(tmp_path / "a.spc", pipeline.transform(flat), pipeline)
    codes, loaded = load_codes(tmp_path / "a.spc")
    assert_same_images(loaded.inverse_transform(codes), flat)


def test_files_are_reproducible_and_carry_metadata(saved, tmp_path):
    assert load_metadata(saved) == {}
    save_codes(again := tmp_path / "again.spc", *load_codes(saved))
    assert again.read_bytes() == saved.read_bytes()
    save_codes(again, *load_codes(saved), metadata={"camera": ["é", 1]})
    assert load_metadata(again) == {"camera": ["é", 1]}


@pytest.mark.parametrize("name", ["omp", "cg", "threshold"])
def test_version_1_files_still_decode(name):
    """These files were written once. Never write them again."""
    codes, pipeline = load_codes(DATA / f"version1_{name}.spc")
    with np.load(DATA / "version1_decoded.npz") as decoded:
        np.testing.assert_allclose(
            pipeline.inverse_transform(codes), decoded[name], atol=0.01
        )


@pytest.mark.parametrize("write", [save_codes, export_mat])
@pytest.mark.parametrize(
    "change",
    [
        lambda pipeline: pipeline.fit(GREY[:1]),
        lambda pipeline: pipeline.set_params(softthresholdencoder__alpha=3),
        lambda pipeline: codec("cg").fit(GREY),
    ],
    ids=["fitted again", "another threshold", "another encoder"],
)
def test_codes_of_another_fit_are_not_written(tmp_path, write, change):
    pipeline = codec("threshold")
    codes = pipeline.fit_transform(GREY)
    with pytest.raises(ValueError, match="other atoms, another threshold"):
        write(tmp_path / "a", codes, change(pipeline))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["omp", "cg", "threshold"])
def test_version_1_codes_get_their_mark(name):
    codes, pipeline = load_codes(DATA / f"version1_{name}.spc")
    encoder = next(step for step in pipeline if isinstance(step, Encoder))
    encoder.components_ = encoder.components_[::-1]
    with pytest.raises(ValueError, match="other atoms"):
        pipeline.inverse_transform(codes[:1])


def test_the_format_can_be_read_without_the_library():
    with np.load(DATA / "version1_omp.spc") as file:
        header = json.loads(file["header.json"])
        csr = header["codes"]["patches"]["data"]["csr"]
        parts = tuple(
            file[csr[key]["array"]] for key in ("values", "indices", "indptr")
        )
        encoder = header["pipeline"]["step"]["params"]["steps"][-1]["tuple"][1]["step"]
        components = file[encoder["fitted"]["components_"]["array"]]
        patches = (
            sparse.csr_array(parts, csr["shape"]) @ components + file["codes.means"]
        )
    with np.load(DATA / "version1_decoded.npz") as decoded:
        np.testing.assert_allclose(
            patches[0], decoded["omp"][0, :4, :4].ravel(), atol=0.01
        )


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    codes, path = codec().fit_transform(GREY), tmp_path / "a.spc"
    foreign = make_pipeline(spc.PatchChopper(4), spc.PerPatch(PCA(3)))
    with pytest.raises(TypeError, match=r"Cannot save PCA.*joblib"):
        save_codes(path, foreign.fit_transform(GREY), foreign)
    with pytest.raises(ValueError, match="not fitted"):
        save_codes(path, codes, codec())
    with pytest.raises(ValueError, match="20 columns"):
        save_codes(path, codes, codec(dictionary=atoms(9)).fit(GREY))
    with pytest.raises(TypeError, match="Expected a pipeline"):
        save_codes(path, codec().fit(GREY), codes)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.999])
def test_truncated(saved, share):
    saved.write_bytes(saved.read_bytes()[: int(share * saved.stat().st_size)])
    with pytest.raises(ValueError, match="truncated"):
        load_codes(saved)


def first_step(header):
    return header["pipeline"]["step"]["params"]["steps"][0]["tuple"][1]["step"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda h: h.update(version=3), r"version 3 .* Upgrade"),
        (lambda h: h.pop("pipeline"), "header lacks"),
        (lambda h: first_step(h).update({"class": "os.system"}), "not a step"),
        (
            lambda h: h["pipeline"]["step"]["params"].update(memory="cache"),
            "may not set",
        ),
        (lambda h: h["codes"]["patches"].update(stride=None), "no background"),
        (lambda h: h.update(metadata={"a": " " * 2**26}), "the limit is 64 MiB"),
    ],
)
def test_bad_headers(saved, edit, message):
    rewrite(saved, edit)
    with pytest.raises(ValueError, match=message):
        load_codes(saved)


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("codes.data.indices", lambda a: a + 20, "indices must be <"),
        ("codes.data.values", lambda a: a * np.nan, "NaN"),
        ("codes.positions", lambda a: a + 1, "outside image 0"),
        ("codes.image_shapes", lambda a: a * 2, "does not match"),
        ("codes.image_shapes", lambda a: a * 1000, "limit is 175,000,000"),
        ("codes.means", lambda a: a[1:], "means has shape"),
        ("codes.means", lambda a: None, "lacks the array"),
        ("codes.means", lambda a: a.astype(object), "lacks the array"),
        ("pipeline.steps.1.1.components_", lambda a: a[:, :9], "other atoms"),
    ],
)
def test_inconsistent_arrays(saved, name, edit, message):
    with np.load(saved) as file:
        array = file[name]
    rewrite(saved, arrays={name: edit(array)})
    with pytest.raises(ValueError, match=message):
        load_codes(saved)


def test_huge_arrays_are_refused_from_their_headers(saved):
    with zipfile.ZipFile(saved, "a") as archive, archive.open("x.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": (2**28 + 1,)}
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(ValueError, match="the limit is 2 GiB"):
        load_codes(saved)


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_a_run_killed_while_writing_leaves_the_old_file_whole(saved):
    old = saved.read_bytes()
    # The kernel kills the process as soon as a file grows past 1,000 bytes.
    script = """
import resource, signal, sys
from skpatchcode.io import export_mat, load_codes, save_codes
loaded = load_codes(sys.argv[1])
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
save_codes(sys.argv[1], *loaded, metadata={"new": True})
"""
    assert subprocess.run([sys.executable, "-B", "-c", script, saved]).returncode < 0
    assert [draft.stat().st_size for draft in saved.parent.glob(".*.part")] == [1000]
    assert saved.read_bytes() == old
