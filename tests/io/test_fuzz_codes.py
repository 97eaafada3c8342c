"""Damage files of codes at random. For a long run: python THIS_FILE N_CASES."""

import io
import json
import sys
import tempfile
import warnings
import zipfile
import zlib
from collections import Counter
from pathlib import Path
from random import Random

import numpy as np

from skpatchcode.io import load_codes
from skpatchcode.io._containers import PACKED, open_container, write_container

SAMPLES = sorted((Path(__file__).parent / "data").glob("*.spc"))
NUMBERS = [0, 1, -1, 2, 3, 255, 2**31 - 1, 2**31, -(2**63), 2**63 - 1]
FLOATS = [0.5, 1e30, -1e300, float("nan"), float("inf")]
VALUES = [*NUMBERS, *FLOATS, 10**30, None, True, "", "grid", [], {}, {"tuple": []}]
DTYPES = ["?", "i1", "u1", "<i4", ">i4", "<u8", "<i8", "<f2", "<f4", ">f8", "<c8", "U2"]


def damage_bytes(rng, data):
    start = rng.randrange(len(data))
    end = start + rng.choice([0, 1, 1, 1, 4, 100, len(data)])
    filler = rng.randbytes(rng.choice([0, 1, min(end - start, 100)]))
    return data[:start] + filler + data[end:]


def places(node):
    """Yield each container in a JSON tree with each of its keys."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def damage_header(rng, header):
    (node, key), (other, other_key) = rng.choices(list(places(header)), k=2)
    if rng.random() < 0.2:
        del node[key]
    else:
        value = rng.choice([rng.choice(VALUES), other[other_key]])
        node[key] = json.loads(json.dumps(value))


def damage_array(rng, array):
    if rng.random() < 0.5 and array.size:
        array = array.copy()
        value = np.array(rng.choice(NUMBERS + FLOATS)).astype(array.dtype)
        array.flat[rng.randrange(array.size)] = value
        return array
    shapes = [array[1:], array[:0], array[::-1], array[..., 1:], array[None], array.T]
    return rng.choice([rng.choice(shapes), array.astype(rng.choice(DTYPES))])


def damage_compact(rng, sample):
    """Damage the header, the codes' bytes, or the symbols that those inflate to."""
    with open_container(sample) as (header, read_array):
        packed = read_array(PACKED).tobytes()
    if (kind := rng.random()) < 0.4:
        damage_header(rng, header)
    elif kind < 0.6:
        packed = damage_bytes(rng, packed)
    else:
        inflate = zlib.decompressobj(-15)
        symbols = bytearray(inflate.decompress(packed))
        symbols[int(len(symbols) * rng.random() ** 3)] = rng.choice(
            [0, 1, 9, 30, 53, 255]
        )
        packed = zlib.compress(symbols, 0, -15) + inflate.unused_data
    text = json.dumps(header).replace("NaN", "-1").replace("Infinity", "1e300")
    arrays = {PACKED: np.frombuffer(packed, np.uint8)}
    write_container(file := io.BytesIO(), json.loads(text), arrays, sample)
    return file.getvalue()


def damage_contents(rng, sample):
    """Return a file whose checksums are sound, so that the damage gets past them."""
    if not zipfile.is_zipfile(sample):
        return damage_compact(rng, sample)
    with np.load(sample) as file:
        arrays = dict(file)
    header = json.loads(arrays.pop("header.json"))
    for name in rng.sample(sorted(arrays), rng.choice([1, 1, 2])):
        if rng.random() < 0.5:
            damage_header(rng, header)
        else:
            with np.errstate(all="ignore"):
                arrays[name] = damage_array(rng, arrays[name])
    np.savez(buffer := io.BytesIO(), **arrays)
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.writestr("header.json", json.dumps(header))
    return buffer.getvalue()


def decode(path):
    codes, pipeline = load_codes(path)
    return pipeline.inverse_transform(codes)


def run_case(seed, path):
    """Require an error that names the file, or codes that decode."""
    rng = Random(seed)
    sample, keeps_checksums = rng.choice(SAMPLES), rng.random() < 0.75
    path.write_bytes(
        damage_contents(rng, sample)
        if keeps_checksums
        else damage_bytes(rng, sample.read_bytes())
    )
    try:
        codes, pipeline = load_codes(path)
    except ValueError as error:
        message = str(error)
    else:
        decoded = pipeline.inverse_transform(codes)
        if not keeps_checksums:
            np.testing.assert_equal(decoded, decode(sample), f"seed {seed}")
        return "decoded"
    assert path.name in message, f"seed {seed}"
    assert "\n" not in message, f"seed {seed}"
    return "refused"


def fuzz(n_cases, folder):
    return Counter(run_case(seed, folder / "damaged.spc") for seed in range(n_cases))


def test_damaged_files_are_refused_or_decode(tmp_path):
    outcomes = fuzz(300, tmp_path)
    assert outcomes["refused"] > outcomes["decoded"] > 0


if __name__ == "__main__":
    warnings.simplefilter("error")
    with tempfile.TemporaryDirectory() as scratch:
        print(fuzz(int(sys.argv[1]), Path(scratch)))
