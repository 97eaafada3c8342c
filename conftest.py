import matplotlib.pyplot as plt
import numpy as np
import pytest

plt.switch_backend("Agg")

# Collecting doctests would import Triton, which is optional.
collect_ignore = ["skpatchcode/_solvers/gpu", "skpatchcode/_features/gpu.py"]


@pytest.fixture(autouse=True)
def _numpy_in_docstrings(doctest_namespace):
    doctest_namespace["np"] = np


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")
