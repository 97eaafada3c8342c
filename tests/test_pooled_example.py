"""The CIFAR-10 example reads each format as its publisher describes it."""

import gzip
import struct
import tarfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from examples import cifar10


@pytest.fixture
def dataset():
    """Return 10 training and 2 test images: stripes that run across or down."""
    images = np.random.default_rng(0).integers(40, size=(12, 32, 32, 3), dtype="u1")
    images[0::2, ::2] += 200
    images[1::2, :, ::2] += 200
    labels = np.arange(12, dtype="u1") % 2
    return images[:10], labels[:10], images[10:], labels[10:]


def write_binary(folder, dataset):
    inner = folder / "cifar-10-batches-bin"
    inner.mkdir()
    records = [
        bytes([label]) + b"".join(image[..., c].tobytes() for c in range(3))
        for images, labels in (dataset[:2], dataset[2:])
        for image, label in zip(images, labels, strict=True)
    ]
    for i in range(6):
        name = f"data_batch_{i + 1}.bin" if i < 5 else "test_batch.bin"
        (inner / name).write_bytes(records[2 * i] + records[2 * i + 1])
    return inner


def write_archive(folder, dataset):
    path = folder / "cifar-10-binary.tar.gz"
    with tarfile.open(path, "w:gz") as archive:
        archive.add(write_binary(folder, dataset), "cifar-10-batches-bin")
    return path


def write_npz(folder, dataset):
    keys = "train_images", "train_labels", "test_images", "test_labels"
    np.savez(folder / "set.npz", **dict(zip(keys, dataset, strict=True)))
    return folder / "set.npz"


@pytest.mark.parametrize("write", [write_binary, write_archive, write_npz])
def test_cifar_formats(tmp_path, dataset, write):
    loaded = cifar10.load(write(tmp_path, dataset))
    for actual, expected in zip(loaded, dataset, strict=True):
        assert_array_equal(actual, expected)


def test_idx_files(tmp_path, dataset):
    grey = [array[..., :20, 0] if array.ndim > 1 else array for array in dataset]
    names = "train-images", "train-labels", "t10k-images", "t10k-labels"
    for name, array in zip(names, grey, strict=True):
        header = struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape)
        path = tmp_path / f"{name}-idx{array.ndim}-ubyte.gz"
        path.write_bytes(gzip.compress(header + array.tobytes()))
    for actual, expected in zip(cifar10.load(tmp_path), grey, strict=True):
        assert_array_equal(actual, expected)


def test_the_python_version_is_refused(tmp_path, capsys):
    (tmp_path / "data_batch_1").touch()
    with pytest.raises(SystemExit):
        cifar10.main([str(tmp_path)])
    assert "Expected the binary version" in capsys.readouterr().err


def test_every_encoder_is_scored(tmp_path, dataset, capsys):
    names = ["stacked", "threshold", "omp", "cg"]
    options = ["--layers", "4", "8", "--atoms", "8", "--ridge", "1", "--mirror"]
    cifar10.main([str(write_npz(tmp_path, dataset)), *options, "--encoders", *names])
    rows = [line.split()[:2] for line in capsys.readouterr().out.splitlines()[2:]]
    assert rows == [[name, "100.00%"] for name in names]
