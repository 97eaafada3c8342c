"""Dictionary learning by approximate K-SVD."""

import math
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from ..._core.dask import load_sample
from ..._core.parameters import Seed, check_int, check_n_jobs, check_option, check_real
from ..._core.patches import Patches
from ..._core.values import float_dtype
from ..._kernels.energy import row_energies
from ..._kernels.jit import read_only
from ..._solvers.atoms import Atoms, check_gram_size
from ..._solvers.coder import Coder
from ..._solvers.codes import Codes
from ..._solvers.cpu.ksvd import update_atoms
from ..._solvers.gpu import check_device
from ..._solvers.omp import omp_coder, subtract_codes
from .base import Dictionary
from .random import draw_atoms
from .sources import AtomSource, find_atoms

# Atoms with a larger inner product are duplicates, as in Rubinstein's KSVD-Box.
_DUPLICATE = 0.99
# Rows per atom: in a default batch, and before an unused atom is replaced. These two
# and ρ are empirical; examples/benchmarks/dictionary_learning.py shows their effect.
_BATCH_ROWS, _TRIAL_ROWS = 8, 16
# Old rows fade by (1 - 1/t)^ρ at step t (Mairal et al., "Online Learning for Matrix
# Factorization and Sparse Coding", on scaling past data). This is ρ.
_FORGETTING = 8
# A row this many times as long as 99% of the rows is an outlier: the patch of a hot
# pixel in 8-bit values stored as 16 bits is over 100 times as long.
_OUTLIER = 16


class KSVDDictionary(Dictionary):
    """Learn atoms with which OMP codes the patches well.

    Each step codes a batch of patches, then refits the atoms one by one to the patches
    that use them. Unused and duplicate atoms are replaced by what the worst-coded
    patches lack. With one non-zero, this is Coates and Ng's OMP-1 training.

    Parameters
    ----------
    n_components : int, default=256
        The number of atoms.
    n_nonzero_coefs : int, default=None
        The most atoms per patch. With no limit set, a tenth of the patch's length.
    max_residual : float, default=None
        Stop coding a patch once its residual's norm is at most this.
    selection : {"residual", "correlation"}, default="residual"
        How OMP chooses atoms; see :class:`OMPEncoder`.
    max_iter : int, default=10
        The number of passes that ``fit`` makes over the patches.
    batch_size : int, default=None
        The most patches between two updates of the atoms. None means 8 per atom, and
        at least 2048. With all the patches in one batch, this is plain K-SVD,
        which needs several times as many passes.
    init : array of shape (n_components, n_features) or estimator, default=None
        The first atoms, or an estimator that makes them, such as
        :class:`DCTDictionary`. None draws random patches, and random directions if
        there are too few.
    device : str, default="cpu"
        Where to code the patches; see :class:`OMPEncoder`.
    n_jobs : int, default=None
        The number of threads. None uses this process's share of the cores.
    random_state : int, RandomState or None, default=None
        Seeds the first atoms and the order of the patches.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The atoms, at unit norm.
    error_ : ndarray of shape (n_iter,)
        The root mean square error per value, in each pass, after each batch's update.
    n_iter_ : int
        The passes so far. Each call of ``partial_fit`` is one.
    n_samples_seen_ : int
        The patches that the atoms' history spans.
    atom_energies_, idle_counts_ : ndarray of shape (n_components,)
        That history, which ``partial_fit`` continues: the fading sum of each atom's
        squared weights, and the patches since its last use.
    n_features_in_ : int
        The patches' length.

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(500, 16))
    >>> ksvd = KSVDDictionary(32, n_nonzero_coefs=3, random_state=0).fit(rows)
    >>> ksvd.components_.shape, bool(ksvd.error_[-1] < ksvd.error_[0])
    ((32, 16), True)
    """

    __module__ = "skpatchcode"

    def __init__(
        self,
        n_components: int = 256,
        *,
        n_nonzero_coefs: int | None = None,
        max_residual: float | None = None,
        selection: str = "residual",
        max_iter: int = 10,
        batch_size: int | None = None,
        init: AtomSource = None,
        device: str = "cpu",
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.n_nonzero_coefs = n_nonzero_coefs
        self.max_residual = max_residual
        self.selection = selection
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.init = init
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the atoms from ``Patches`` or from the rows of a matrix."""
        self._check_parameters()
        random = check_random_state(self.random_state)
        rows, unit = _in_float32(self._start(X, random))
        for _ in range(self.max_iter):
            self._pass(rows, unit, random, n_distinct=len(rows))
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Make one pass over more patches, keeping what the earlier ones taught."""
        self._check_parameters()
        random = check_random_state(self.random_state)
        X, is_started = load_sample(X)[0], hasattr(self, "components_")
        rows = (
            self._check_input(X, reset=False) if is_started else self._start(X, random)
        )
        if not hasattr(self, "atom_energies_"):  # A file of codes keeps only the atoms.
            self._forget_rows()
        self._pass(*_in_float32(rows), random, n_distinct=math.inf)
        return self

    def _check_parameters(self) -> None:
        check_int("n_components", self.n_components)
        check_gram_size(self.n_components)
        check_int("max_iter", self.max_iter)
        check_int("batch_size", self.batch_size, optional=True)
        if isinstance(self.init, str):
            raise ValueError(
                "init must be an array of atoms, an estimator such as DCTDictionary(), "
                f"or None for random patches; got {self.init!r}."
            )
        check_int("n_nonzero_coefs", self.n_nonzero_coefs, optional=True)
        check_real("max_residual", self.max_residual, "[0, inf)", optional=True)
        check_option("selection", self.selection, ("correlation", "residual"))
        check_device(self.device)
        check_n_jobs(self.n_jobs)

    def _make_coder(self, atoms: Atoms, unit: float = 1.0) -> Coder:
        limit = self.max_residual and min(self.max_residual / unit, 1e100)
        coder = omp_coder(atoms, self.n_nonzero_coefs, limit, selection=self.selection)
        return coder.on(self.device)

    def _start(self, X: Any, random: np.random.RandomState) -> np.ndarray:
        """Forget everything and set the first atoms; return the rows."""
        rows = self._check_input(X, reset=True)
        rows = read_only(rows, float_dtype(rows.dtype))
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
        self.components_ = Atoms(np.vstack([given, extra]), rows.dtype).unit.copy()
        self.error_, self.n_iter_ = np.empty(0), 0
        self._forget_rows()
        return rows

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
        if not len(rows):
            return
        trial_rows = _TRIAL_ROWS * len(self.components_)
        size = self.batch_size or _BATCH_ROWS * max(len(self.components_), 256)
        energy = 0.0
        for batch in np.array_split(
            random.permutation(len(rows)), -(-len(rows) // size)
        ):
            # The cap keeps the memory shorter than a pass: none, with a single batch.
            earlier = min(self.n_samples_seen_, _FORGETTING * (n_distinct - len(batch)))
            self.n_samples_seen_ = int(earlier) + len(batch)
            fading = (earlier / self.n_samples_seen_) ** _FORGETTING
            self.atom_energies_ = self.atom_energies_ * fading
            energy += self._step(rows[batch], unit, min(trial_rows, n_distinct))
        self.error_ = np.append(self.error_, unit * math.sqrt(energy / rows.size))
        self.n_iter_ += 1

    def _step(self, rows: np.ndarray, unit: float, trial_rows: float) -> float:
        """Update the atoms; turn the rows into their errors, and return the energy."""
        atoms = self.components_.astype(np.float32)
        coder = self._make_coder(Atoms(atoms, np.float32), unit)
        rounding = np.finfo(np.float32).eps * row_energies(rows)
        users = subtract_codes(coder, rows, n_jobs=self.n_jobs).tocsc()
        history = self.atom_energies_ / unit / unit
        update_atoms(
            Codes(users.data, users.indices, users.indptr), atoms, rows, history
        )

        is_used = np.diff(users.indptr) > 0
        self.idle_counts_ = np.where(is_used, 0, self.idle_counts_ + len(rows))
        is_wasted = (self.idle_counts_ >= trial_rows) | _duplicates(atoms)
        energies = row_energies(rows)
        worst = np.argsort(-energies)[: is_wasted.sum()]
        worst = worst[energies[worst] > rounding[worst]]
        replaced = np.flatnonzero(is_wasted)[: len(worst)]
        atoms[replaced] = rows[worst]
        history[replaced] = self.idle_counts_[replaced] = 0

        self.components_ = Atoms(atoms, self.components_.dtype).unit.copy()
        self.atom_energies_ = history * unit * unit
        return float(energies.sum())


def _in_float32(rows: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the rows in a unit, a power of two, in which their squares are safe.

    Outliers are scaled down to ordinary rows, or they would take atoms for themselves.
    """
    norms = np.sqrt(row_energies(rows))
    long = np.quantile(norms[norms > 0], 0.99, method="lower") if norms.any() else 1
    unit = math.ldexp(1, math.frexp(long)[1])
    divisors = np.where(norms > _OUTLIER * long, norms / long, 1) * unit
    return np.divide(rows, divisors[:, None], np.empty(rows.shape, np.float32)), unit


def _duplicates(atoms: np.ndarray) -> np.ndarray:
    """Tell which unit atoms repeat an earlier one."""
    cosines = Atoms(atoms, np.float32).gram[:, : len(atoms)]
    first_alike = ((cosines > _DUPLICATE) | (cosines < -_DUPLICATE)).argmax(axis=1)
    return first_alike < np.arange(len(atoms))
