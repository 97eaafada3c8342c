"""What the page computes, without a browser."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from skimage import data

from skpatchcode._core.errors import as_python
from skpatchcode.gui._curve import Point, join_points, name_lines
from skpatchcode.gui._experiment import Experiment
from skpatchcode.gui._script import script
from skpatchcode.gui._settings import DictionarySettings, Settings
from skpatchcode.gui._source import Source, Upload, read

GREY = data.camera()[:256, 200:264].reshape(4, 64, 64)
PLAIN = Settings(
    DictionarySettings(1, 8, n_samples=64, seed=0), "omp", {"n_nonzero_coefs": 3}
)
FULL = Settings(
    DictionarySettings(1, 6, "random", "contrast", 64, 32, laplacian=True, seed=5),
    "threshold",
    {"alpha": 20.0},
    {"method": "contrast", "decay": 2.5, "threshold": 0.25},
)
SMALL = Settings(
    DictionarySettings(1, 16, "basis"), "omp", {"compression_ratio": 0.1}, quantize=True
)
LEARNED = DictionarySettings(1, 4, "ksvd", n_atoms=20, n_nonzeros=2, seed=1)


def load(folder, images):
    path = folder / 'it\'s "é".npy'
    np.save(path, images)
    return read(Source(path, {"variable": path.stem}))


def test_test_images_never_feed_the_dictionary(tmp_path):
    def atoms(changed):
        images = GREY.copy()
        images[changed] = data.brick()[:64, :64]
        return Experiment().encode(load(tmp_path, images), PLAIN).atoms

    assert_array_equal(atoms(changed=0), atoms(changed=[]))
    assert not np.array_equal(atoms(changed=1), atoms(changed=[]))


@pytest.mark.parametrize(
    ("images", "settings"),
    [
        (None, PLAIN),
        (GREY, FULL),
        (GREY, SMALL),
        (GREY, replace(PLAIN, dictionary=LEARNED)),
        (GREY[:1] / np.float32(255), PLAIN),
        (np.where(GREY % 50, GREY, np.nan), PLAIN),
        (data.astronaut()[None, :40, :50], PLAIN),
    ],
    ids=[
        "bundled",
        "the paper's",
        "DCT",
        "K-SVD",
        "one grey image",
        "missing pixels",
        "one colour image",
    ],
)
def test_the_script_repeats_the_run(tmp_path, images, settings):
    loaded = read(Source()) if images is None else load(tmp_path, images)
    run = Experiment().encode(loaded, settings)
    exec(script(loaded, settings), namespace := {})
    assert run.report.codes.data.nnz > 0
    assert_array_equal(namespace["report"].rebuilt[0], run.report.rebuilt[0])


def test_only_what_changed_is_computed_again(tmp_path):
    experiment, loaded = Experiment(), load(tmp_path, GREY)
    first = experiment.encode(loaded, PLAIN)
    assert experiment.encode(loaded, PLAIN) is first
    experiment.forget()
    assert experiment.encode(loaded, PLAIN) is not first
    denser = experiment.encode(loaded, replace(PLAIN, encoding={"n_nonzero_coefs": 6}))
    assert denser.codec[-1].dictionary is first.codec[-1].dictionary
    assert denser.report.snr > first.report.snr


def test_the_script_reads_only_the_uploaded_files(tmp_path, monkeypatch):
    upload = Upload(tmp_path, ["10.png", "2.png", "colour.png"])
    images = *GREY[:2], data.astronaut()[:64, :64], GREY[3]
    for name, image in zip([*upload.names, "1.png"], images, strict=True):
        Image.fromarray(image).save(tmp_path / name)
    for name in upload.names:
        (upload.folder / name).write_bytes((tmp_path / name).read_bytes())
    loaded = read(Source(upload.folder, upload=upload))
    monkeypatch.chdir(tmp_path)
    exec(script(loaded, PLAIN), namespace := {})
    assert_array_equal(namespace["images"], loaded.images)

    folder = upload.folder
    del upload, loaded
    assert not folder.exists()


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        ([(4, 1), (2, 1), (2, 5), (4, 5)], {"t=1": [2, 4], "t=5": [2, 4]}),
        ([(4, 3), (4, 1), (4, 2)], {"": [1, 2, 3]}),
        ([(2, 1), (4, 1), (8, 1), (8, 2), (8, 3)], {"t=1": [2, 4, 8], "k=8": [2, 3]}),
    ],
)
def test_a_line_follows_one_setting(pairs, expected):
    points = [Point({"encoder": 0, "k": k, "t": t}, ["k", "t"], {}) for k, t in pairs]
    lines = join_points(points)
    names = [name.partition(", ")[2] for name in name_lines(lines, as_python)]
    values = [[point.settings[level] for point in own] for level, own in lines]
    assert dict(zip(names, values, strict=True)) == expected
