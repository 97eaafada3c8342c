"""Threads, memory and compilation."""

import os
import subprocess
import sys
import threading
import tomllib
import tracemalloc
from concurrent.futures import CancelledError
from contextvars import copy_context
from pathlib import Path

import joblib
import numpy as np
import pytest
from packaging.requirements import Requirement

from skpatchcode import OMPEncoder
from skpatchcode._core.threads import (
    count_threads,
    split,
    split_guided,
    stop_signal,
    thread_map,
)
from skpatchcode._solvers.atoms import Atoms
from tests.common import patch_problem


def test_workers_take_only_their_share_of_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = joblib.cpu_count()
    assert count_threads(None) == count_threads(-1) == cores
    for backend in ("loky", "threading"):
        calls = [joblib.delayed(count_threads)(None)] * 2
        assert max(joblib.Parallel(2, backend=backend)(calls)) <= max(1, cores // 2)
    assert list(thread_map(count_threads, [4, 4], n_jobs=2)) == [1, 1]


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, 8),
        ({"n_jobs": 1}, 1),
        ({"n_jobs": 3}, 3),
        ({"n_jobs": -1}, 8),
        ({"n_jobs": -2}, 7),
        ({"backend": "threading"}, 8),
        ({"prefer": "threads"}, 8),
        ({"require": "sharedmem", "n_jobs": 3}, 3),
    ],
)
def test_no_n_jobs_means_what_joblib_is_configured_for(config, expected, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    with joblib.parallel_config(**config):
        assert count_threads(None) == expected
        assert count_threads(5) == 5


@pytest.mark.parametrize(("configured", "expected"), [(-1, 2), (1, 1), (3, 3)])
def test_only_a_configured_count_overrides_the_share(configured, expected, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    with joblib.parallel_config(n_jobs=configured):
        assert count_threads(None) == expected


@pytest.mark.parametrize("configured", [1, 2])
def test_an_encoder_starts_threads_as_joblib_is_configured(configured, monkeypatch):
    monkeypatch.setattr("skpatchcode._core.threads._BLOCK_WORK", 1)
    rows, atoms = patch_problem()
    encoder, started = OMPEncoder(atoms).fit(rows), []
    start = threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda t: started.append(start(t)))
    with joblib.parallel_config(n_jobs=configured):
        encoder.transform(rows)
    assert bool(started) == (configured > 1)


@pytest.mark.parametrize("n_rows", [0, 1, 100, 101, 50_000])
@pytest.mark.parametrize("work", [1e3, 2.5e6, 1e9])
def test_guided_blocks_cover_the_rows_and_shrink_to_the_plain_size(n_rows, work):
    blocks = [range(n_rows)[block] for block in split_guided(n_rows, work, 2)]
    sizes, plain = list(map(len, blocks)), split(10**6, work)[0].stop
    assert [row for block in blocks for row in block] == list(range(n_rows))
    assert sizes == sorted(sizes, reverse=True)
    assert max(sizes, default=0) <= 8 * plain
    assert max(sizes[-3:], default=0) <= plain


def test_threads_that_race_for_the_gram_matrix_share_one():
    atoms = Atoms(np.random.default_rng(0).normal(size=(1000, 200)), np.float32)
    # `func` is the property without the lock that it has before Python 3.12.
    first, *others = thread_map(Atoms.gram.func, [atoms] * 4, n_jobs=4)
    assert all(gram is first for gram in others)


def test_an_interrupt_cancels_the_rest_and_leaves_no_thread():
    started, before = [], threading.active_count()

    def task(i):
        started.append(i)
        if i == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(thread_map(task, range(1000), n_jobs=2))
    assert len(started) < 20
    assert threading.active_count() <= before


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_stop_signal_reaches_nested_tasks_and_no_other_context(n_jobs):
    stop, started, context = threading.Event(), [], copy_context()

    def inner(i):
        started.append(i)
        stop.set()

    def work():
        return list(
            thread_map(lambda _: list(thread_map(inner, range(9))), range(9), n_jobs)
        )

    context.run(stop_signal.set, stop)
    with pytest.raises(CancelledError):
        context.run(work)
    assert len(started) < 9
    assert len(work()) == 9


def test_encoding_copies_neither_its_input_nor_its_output():
    rows, atoms = patch_problem()
    rows = np.tile((rows * 100).astype(np.int8), (2000, 1))
    encoder = OMPEncoder(atoms, n_nonzero_coefs=8, n_jobs=2).fit(rows[:10])
    encoder.transform(rows[:10])
    tracemalloc.start()
    codes = encoder.transform(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.8 * (codes.data.nbytes + codes.indices.nbytes)


def test_works_on_a_plain_cpu_with_nowhere_to_cache(tmp_path):
    program = """
import tempfile
def refuse(*args, **kwargs):
    raise PermissionError
tempfile.TemporaryFile = refuse  # Numba's test of whether a folder is writable.
import numpy as np
from sklearn.linear_model import orthogonal_mp
from skpatchcode import OMPEncoder
from skpatchcode._kernels import lanes
from skpatchcode._solvers.cpu import omp
assert lanes.lane_count("f8") == 8 and omp._pursue_rows.stats.cache_path is None
rng = np.random.default_rng(0)
atoms, rows = rng.normal(size=(50, 9)), rng.normal(size=(31, 9))
atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
codes = OMPEncoder(atoms, n_nonzero_coefs=4).fit_transform(rows).toarray()
np.testing.assert_allclose(codes, orthogonal_mp(atoms.T, rows.T, n_nonzero_coefs=4).T)
"""
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


def test_star_import_hides_no_standard_module():
    scope = {}
    exec("import io; from skpatchcode import *", scope)
    assert scope["io"].__name__ == "io"
    assert "OMPEncoder" in scope


def test_the_gpu_extra_installs_where_triton_does_not_exist():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    extra = map(Requirement, project["project"]["optional-dependencies"]["gpu"])
    (triton,) = (each for each in extra if each.name == "triton")
    assert triton.marker.evaluate({"sys_platform": "linux"})
    assert not triton.marker.evaluate({"sys_platform": "darwin"})
