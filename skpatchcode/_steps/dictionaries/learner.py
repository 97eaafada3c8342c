"""The online learning that K-SVD and the L1 dictionary share."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils import check_random_state

from ..._core.dask import load_sample
from ..._core.extremes import ordinary_norm
from ..._core.parameters import Seed, check_int, check_n_jobs, check_option, check_real
from ..._core.patches import Patches
from ..._core.values import float_dtype
from ..._kernels.energy import known_energies, row_energies
from ..._solvers.atoms import Atoms, check_gram_size
from ..._solvers.coder import Coder
from ..._solvers.codes import Codes
from ..._solvers.cpu.atom_update import update_atoms
from ..._solvers.omp import subtract_codes
from .base import Dictionary
from .random import draw_atoms
from .sources import AtomSource, find_atoms

# Rows per atom: in a default pass, and before an unused atom is replaced. These and the
# next three were tuned on planted dictionaries and on patches of photographs.
_SAMPLE_ROWS, _TRIAL_ROWS = 128, 16
# Progress is checked on a fixed eighth as many rows as a full pass has: after each such
# pass or, with few rows, after up to five passes.
_PROBE_SHARE, _MAX_PERIOD = 8, 5
# Old rows fade by (1 - 1/t)^ρ at step t (Mairal et al., "Online Learning for Matrix
# Factorization and Sparse Coding", on scaling past data). This is ρ.
_FORGETTING = 8


class Learner(Dictionary):
    """Codes shuffled batches of rows, and refits the atoms after each.

    It works in float32, on rows that are divided by a power of two, the ``unit``.
    """

    n_components: int
    max_iter: int
    tol: float
    max_samples: int | None
    batch_size: int | None
    init: AtomSource
    random_state: Seed
    positive_dict = False
    #: The rows in a default batch: per atom, and at least.
    _batch_rows: tuple[int, int]
    _refits_weights = False

    @abstractmethod
    def _make_coder(self, atoms: Atoms, unit: float = 1.0) -> Coder: ...

    @abstractmethod
    def _cost(self, energy: float, codes: csr_array, unit: float) -> float:
        """Return what learning lowers, given some codes and their errors' energy."""

    def fit(self, X: Any, y: object = None) -> Self:
        """Learn the atoms from ``Patches`` or from the rows of a matrix."""
        self._check_parameters()
        random = check_random_state(self.random_state)
        rows = self._check_input(X, reset=True)
        full = _SAMPLE_ROWS * max(self.n_components, 256)
        pass_size = max(self.max_samples or full, self.batch_size or 0)
        draw = _sampler(rows, pass_size, random)
        self._start(X, sample := draw(), random)
        if not len(sample):
            return self
        longest = ordinary_norm(X if isinstance(X, Patches) else rows)
        probe = sample[:: max(1, _PROBE_SHARE * len(sample) // full)]
        probe, unit = _in_float32(probe, longest)
        period, costs = min(round(full / len(sample)) or 1, _MAX_PERIOD), []
        for left in reversed(range(self.max_iter)):
            self._pass(*_in_float32(draw(), longest), random, n_distinct=len(rows))
            if not self.tol or self.n_iter_ % period or left < period:
                continue
            codes = self._subtract_codes(errors := probe.copy(), unit)
            costs.append(self._cost(row_energies(errors).sum(), codes, unit))
            if len(costs) > 2 and costs[-1] >= (1 - self.tol) * costs[-3]:
                break
            self._leave_local_minimum(errors, codes)
        return self

    def partial_fit(self, X: Any, y: object = None) -> Self:
        """Make one pass over more patches, continuing from the atoms so far."""
        self._check_parameters()
        random = check_random_state(self.random_state)
        X, is_started = load_sample(X)[0], hasattr(self, "components_")
        rows = self._check_input(X, reset=not is_started)
        if not is_started:
            self._start(X, rows, random)
        if not hasattr(self, "atom_energies_"):  # Files of version 1 lack the history.
            self._forget_rows()
        if len(rows):
            longest = ordinary_norm(X if isinstance(X, Patches) else rows)
            self._pass(*_in_float32(rows, longest), random, n_distinct=math.inf)
        return self

    def _check_parameters(self) -> None:
        check_int("n_components", self.n_components)
        check_gram_size(self.n_components)
        check_int("max_iter", self.max_iter)
        check_real("tol", self.tol, "[0, 1)")
        check_int("max_samples", self.max_samples, optional=True)
        check_int("batch_size", self.batch_size, optional=True)
        if isinstance(self.init, str):
            raise ValueError(
                "init must be an array of atoms, an estimator such as DCTDictionary(), "
                f"or None for random patches; got {self.init!r}."
            )
        check_option("missing", self.missing, ("raise", "ignore"))
        check_n_jobs(self.n_jobs)

    def _start(self, X: Any, rows: np.ndarray, random: np.random.RandomState) -> None:
        """Forget everything, and set the first atoms."""
        if self.init is None:
            given = draw_atoms(rows, self.n_components, random)
        else:
            source = X if isinstance(X, Patches) else rows
            given = find_atoms(source, rows, self.init, random)
            if len(given) != self.n_components:
                raise ValueError(
                    f"init has {len(given)} atoms, but n_components="
                    f"{self.n_components}. Set n_components={len(given)}."
                )
        given = given[given.any(axis=1)]
        extra = random.normal(size=(self.n_components - len(given), rows.shape[1]))
        atoms = self._constrain(np.vstack([given, extra]))
        self.components_ = Atoms(atoms, float_dtype(rows.dtype)).unit.copy()
        self.error_, self.n_iter_ = np.empty(0), 0
        self._forget_rows()

    def _forget_rows(self) -> None:
        self.n_samples_seen_ = 0
        self.atom_energies_ = np.zeros(len(self.components_))
        self.idle_counts_ = np.zeros(len(self.components_), np.int64)

    def _pass(
        self,
        rows: np.ndarray,
        unit: float,
        random: np.random.RandomState,
        n_distinct: float,
    ) -> None:
        """Learn from shuffled batches of rows; ``n_distinct`` rows exist in all."""
        trial_rows = min(_TRIAL_ROWS * len(self.components_), n_distinct)
        per_atom, least = self._batch_rows
        size = self.batch_size or max(per_atom * len(self.components_), least)
        order, energy = random.permutation(len(rows)), 0.0
        for batch in np.array_split(order, -(-len(rows) // size)):
            # The cap makes old rows fade within a pass, and at once if it is one batch.
            earlier = min(self.n_samples_seen_, _FORGETTING * (n_distinct - len(batch)))
            self.n_samples_seen_ = int(earlier) + len(batch)
            fading = (earlier / self.n_samples_seen_) ** _FORGETTING
            self.atom_energies_ = self.atom_energies_ * fading
            energy += self._step(rows[batch], unit, trial_rows)
        n_missing = np.isnan(rows).sum() if self.missing == "ignore" else 0
        error = unit * math.sqrt(energy / max(rows.size - n_missing, 1))
        self.error_ = np.append(self.error_, error)
        self.n_iter_ += 1

    def _step(self, rows: np.ndarray, unit: float, trial_rows: float) -> float:
        """Update the atoms; turn the rows into their errors, and return the energy."""
        rounding = np.finfo(np.float32).eps * known_energies(rows)
        by_atom = self._subtract_codes(rows, unit).tocsc()
        atoms = self.components_.astype(np.float32)
        history = self.atom_energies_ / unit / unit
        arrays = Codes(by_atom.data, by_atom.indices, by_atom.indptr)
        positive = bool(self.positive_dict)
        update_atoms(arrays, atoms, rows, history, self._refits_weights, positive)
        self.components_ = Atoms(atoms, self.components_.dtype).unit.copy()
        self.atom_energies_ = history * unit * unit

        is_used = np.diff(by_atom.indptr) > 0
        self.idle_counts_ = np.where(is_used, 0, self.idle_counts_ + len(rows))
        energies = row_energies(rows)
        if len(unwanted := np.flatnonzero(self._need_replacing(trial_rows))):
            worst = np.argsort(-energies)[: len(unwanted)]
            worst = worst[energies[worst] > rounding[worst]]
            self._replace(unwanted[: len(worst)], rows[worst])
        return float(energies.sum())

    def _subtract_codes(self, rows: np.ndarray, unit: float) -> csr_array:
        coder = self._make_coder(Atoms(self.components_, np.float32), unit)
        codes = subtract_codes(coder, rows, n_jobs=self.n_jobs)
        if coder.ignores_missing:  # The reconstruction stands in for them, as in EM.
            rows[np.isnan(rows)] = 0
        return codes

    def _replace(self, numbers: np.ndarray, vectors: np.ndarray) -> None:
        self.components_[numbers] = Atoms(self._constrain(vectors), float).unit
        self.atom_energies_[numbers] = self.idle_counts_[numbers] = 0

    def _need_replacing(self, trial_rows: float) -> np.ndarray:
        return self.idle_counts_ >= trial_rows

    def _leave_local_minimum(self, errors: np.ndarray, codes: csr_array) -> None:
        """Make a larger change than a step does, given some rows' errors and codes."""

    def _constrain(self, atoms: np.ndarray) -> np.ndarray:
        """Return non-zero vectors as non-zero atoms of the allowed signs."""
        if not self.positive_dict:
            return atoms
        has_part = (atoms > 0).any(axis=1, keepdims=True)
        return np.where(has_part, np.maximum(atoms, 0), -atoms)


def _sampler(
    rows: np.ndarray, count: int, random: np.random.RandomState
) -> Callable[[], np.ndarray]:
    """Return a function that draws up to ``count`` rows, preferring non-zero ones."""
    if len(rows) <= count or not len(nonzero := np.flatnonzero(known_energies(rows))):
        return lambda: rows[:count]
    choose = np.random.default_rng(random.randint(2**31 - 1)).choice
    size = min(count, len(nonzero))
    return lambda: rows[np.sort(choose(nonzero, size, replace=False))]


def _in_float32(rows: np.ndarray, longest: float) -> tuple[np.ndarray, float]:
    """Return the rows, divided by a power of two to avoid overflow, and that unit.

    A row with an extreme value would dominate the atoms, so every row's norm is clipped
    to ``longest``, that of the longest ordinary row.
    """
    unit = math.ldexp(1, math.frexp(longest or 1)[1])
    divisors = np.maximum(np.sqrt(known_energies(rows)) / (longest or 1), 1) * unit
    return np.divide(rows, divisors[:, None], np.empty(rows.shape, np.float32)), unit
