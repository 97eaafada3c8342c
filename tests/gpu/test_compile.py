"""Every Triton kernel compiles for real GPUs, which the interpreter does not show."""

import ast
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import skpatchcode
from skpatchcode import (
    OMPEncoder,
    PatchChopper,
    PooledPatchFeatures,
    SoftThresholdEncoder,
    StackedPatchFeatures,
)
from tests.common import photographs

PACKAGE = Path(skpatchcode.__file__).parent


def use_every_kernel(monkeypatch):
    """Take both sides of each compile-time branch, at usual sizes, on few rows."""
    rng = np.random.default_rng(0)

    def encode(kind, shape, dtype, **params):
        rows = rng.normal(size=(1, shape[1])).astype(dtype)
        kind(rng.normal(size=shape), device="cuda", **params).fit_transform(rows)

    encode(OMPEncoder, (256, 64), "f4", n_nonzero_coefs=8)
    encode(OMPEncoder, (1024, 256), "f4", n_nonzero_coefs=32, selection="residual")
    encode(OMPEncoder, (256, 64), "f8", max_relative_residual=0.8)
    encode(SoftThresholdEncoder, (256, 64), "f4", alpha=1, split_sign=True)
    encode(SoftThresholdEncoder, (256, 64), "f8", alpha=1)

    # The CPU codes an image's first sample, so the image must be larger than that.
    monkeypatch.setattr("skpatchcode._solvers.budget._MAX_GROUP", 5)
    patches = PatchChopper().transform([photographs()[0][:24, :24]])
    atoms = rng.normal(size=(256, 64))
    OMPEncoder(atoms, compression_ratio=0.04, device="cuda").fit_transform(patches)

    image = photographs(colour=True)[0][:8, :8]
    common = {"device": "cuda", "random_state": 0}
    StackedPatchFeatures((32, 32), **common).fit_transform([image])
    PooledPatchFeatures(n_components=64, **common).fit_transform([image])
    one_sign = SoftThresholdEncoder(rng.normal(size=(64, 108)), alpha=1)
    features = PooledPatchFeatures(one_sign, normalize=False, pooling="max", **common)
    features.fit_transform([image / 255])


def triton_functions():
    """Name every function in the package's source that has a Triton decorator."""
    return {
        ".".join([*path.relative_to(PACKAGE.parent).with_suffix("").parts, node.name])
        for path in PACKAGE.rglob("*.py")
        if "triton" in (source := path.read_text(encoding="utf-8"))
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.FunctionDef)
        and any("jit" in ast.unparse(each) for each in node.decorator_list)
    }


@pytest.fixture(scope="module")
def launches(torch, tmp_path_factory):
    """A file of the launches that the estimators make, with dtypes for tensors."""
    from triton.runtime import KernelInterface

    recorded, with_grid = [], KernelInterface.__getitem__

    def recording(kernel, grid):
        def run(*args, **options):
            kinds = [arg.dtype if torch.is_tensor(arg) else arg for arg in args]
            recorded.append((kernel.fn.__module__, kernel.fn.__name__, kinds, options))
            return with_grid(kernel, grid)(*args, **options)

        return run

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(KernelInterface, "__getitem__", recording)
        use_every_kernel(monkeypatch)
    path = tmp_path_factory.mktemp("triton") / "launches.pickle"
    path.write_bytes(pickle.dumps(recorded))
    return path


@pytest.mark.parametrize("capability", [80, 90])
def test_every_kernel_compiles_without_a_warning(launches, capability, tmp_path):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("TRITON_")}
    environment |= {
        "TRITON_CACHE_DIR": str(tmp_path),
        "MLIR_ENABLE_DIAGNOSTICS": "warnings",
        "PTXAS_OPTIONS": "--warning-as-error",
    }
    program = "-m", "tests.gpu.ahead_of_time", launches, str(capability)
    result = subprocess.run(
        [sys.executable, "-W", "error", *program],
        env=environment,
        cwd=PACKAGE.parent,
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    compiled = {name for name in result.stdout.split() if name.startswith("skpatch")}
    assert compiled == triton_functions()
