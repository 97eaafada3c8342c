"""Classify CIFAR-10 from stacked features, or from one layer with any encoder.

    python examples/cifar10.py cifar-10-binary.tar.gz --mirror

The path is one of:

- the binary version from https://www.cs.toronto.edu/~kriz/cifar.html, packed or not;
- a folder with the four idx files of MNIST or Fashion-MNIST, gzipped as they come;
- an .npz file with train_images, train_labels, test_images and test_labels.

The Python version is refused: it is made of pickles, which can run code.
"""

import argparse
import gzip
import tarfile
from pathlib import Path, PurePosixPath
from time import perf_counter

import numpy as np
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skpatchcode import (
    CGSparseCoder,
    OMPEncoder,
    PooledPatchFeatures,
    RandomPatchDictionary,
    StackedPatchFeatures,
)

ENCODERS = {
    "threshold": None,  # The default: a threshold of 0.25.
    "omp": OMPEncoder(n_nonzero_coefs=10),
    "cg": CGSparseCoder(l1_penalty=2.0),
}
BATCHES = [*(f"data_batch_{i}.bin" for i in range(1, 6)), "test_batch.bin"]
RECORD = np.dtype([("label", "u1"), ("planes", "u1", (3, 32, 32))])


def load(path):
    """Return the training images and labels, then the test images and labels."""
    if path.suffix == ".npz":
        with np.load(path) as file:
            keys = "train_images", "train_labels", "test_images", "test_labels"
            return [file[key] for key in keys]
    if (path / "train-images-idx3-ubyte.gz").exists():
        return [*read_idx(path, "train"), *read_idx(path, "t10k")]
    batches = read_batches(path)
    if missing := [name for name in BATCHES if name not in batches]:
        raise ValueError(
            f"It has no {missing[0]}. Expected the binary version of CIFAR-10, "
            "cifar-10-binary.tar.gz; the Python and MATLAB versions are not read."
        )
    *train, test = (batches[name] for name in BATCHES)
    return [*parse_records(b"".join(train)), *parse_records(test)]


def read_batches(path):
    if path.is_dir():
        return {f.name: f.read_bytes() for f in path.rglob("*") if f.name in BATCHES}
    with tarfile.open(path) as archive:
        return {
            name: archive.extractfile(member).read()
            for member in archive
            if member.isfile() and (name := PurePosixPath(member.name).name) in BATCHES
        }


def parse_records(content):
    records = np.frombuffer(content, RECORD)
    return np.moveaxis(records["planes"], 1, -1), records["label"]


def read_idx(folder, part):
    for kind, n_axes in ("images", 3), ("labels", 1):
        packed = (folder / f"{part}-{kind}-idx{n_axes}-ubyte.gz").read_bytes()
        content = gzip.decompress(packed)
        shape = np.frombuffer(content, ">u4", n_axes, offset=4)
        yield np.frombuffer(content, np.uint8, offset=4 + 4 * n_axes).reshape(shape)


def make_features(name, options):
    shared = {"mirror": options.mirror, "random_state": 0}
    if name == "stacked":
        sizes = 3, *[2] * (len(options.layers) - 1)
        return StackedPatchFeatures(options.layers, sizes, **shared)
    if ENCODERS[name] is None:
        return PooledPatchFeatures(n_components=options.atoms, **shared)
    coder = make_pipeline(RandomPatchDictionary(options.atoms), ENCODERS[name])
    return PooledPatchFeatures(coder, split_sign=True, **shared)


def evaluate(features, dataset, ridge):
    """Return the test accuracy, and the seconds for the features and the classifier."""
    train_images, train_labels, test_images, test_labels = dataset
    classifier = make_pipeline(
        StandardScaler(copy=False), RidgeClassifier(ridge, copy_X=False)
    )
    start = perf_counter()
    train, test = features.fit_transform(train_images), features.transform(test_images)
    middle = perf_counter()
    accuracy = classifier.fit(train, train_labels).score(test, test_labels)
    return accuracy, middle - start, perf_counter() - middle


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path", type=Path)
    parser.add_argument(
        "--encoders",
        nargs="+",
        choices=["stacked", *ENCODERS],
        default=["stacked"],
        help="default: stacked; the others have one layer",
    )
    parser.add_argument(
        "--layers", type=int, nargs="+", default=[400, 1600], help="default: 400 1600"
    )
    parser.add_argument("--atoms", type=int, default=1600, help="default: 1600")
    parser.add_argument(
        "--mirror", action="store_true", help="add the mirror's features"
    )
    parser.add_argument("--ridge", type=float, default=750, help="default: 750")
    parser.add_argument("--train", type=int, help="use only this many training images")
    options = parser.parse_args(arguments)
    try:
        images, labels, *test = load(options.path)
    except (OSError, EOFError, KeyError, ValueError, tarfile.TarError) as error:
        parser.error(f"Cannot read {options.path}. {error}")
    dataset = images[: options.train], labels[: options.train], *test

    print(f"{len(dataset[0]):,} training and {len(test[0]):,} test images")
    print("encoder    accuracy  features  classifier")
    for name in options.encoders:
        row = evaluate(make_features(name, options), dataset, options.ridge)
        print("{:10} {:8.2%} {:7.1f} s {:9.1f} s".format(name, *row), flush=True)


if __name__ == "__main__":
    main()
