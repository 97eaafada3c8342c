"""Online dictionary learning under the L1 cost (Mairal, Bach, Ponce and Sapiro)."""

from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..._core.extremes import ordinary_rows
from ..._core.parameters import Seed, check_flag, check_real
from ..._core.patches import Patches
from ..._core.scale import check_scale, measure_scale
from ..._solvers.atoms import Atoms
from ..._solvers.calibration import calibrate
from ..._solvers.lasso import LassoCoder
from .learner import Learner
from .sources import AtomSource


class L1Dictionary(Learner):
    """Learn unit atoms that minimise the mean of ‖Ds − x‖² + λ‖s‖₁.

    Each step codes a batch of patches as :class:`CGSparseCoder` does, then refits the
    atoms one by one. With both sign constraints, this is non-negative sparse coding.

    ``transform`` gives the codes of least cost, unless an encoder follows.

    Parameters
    ----------
    n_components : int, default=256
        The number of atoms.
    l1_penalty : float, default=None
        λ, in the data's units: twice scikit-learn's ``alpha`` and SPAMS's ``lambda1``.
        None takes :class:`CGSparseCoder`'s default for the first atoms.
    positive_code, positive_dict : bool, default=False
        Whether the codes, and whether the atoms, are non-negative.
    max_iter : int, default=100
        The most passes that ``fit`` makes over the patches.
    tol : float, default=0.002
        Stop once two checks have lowered the cost by less than this share.
    batch_size : int, default=None
        The most patches between two updates. None means 4 per atom, and at least 256.
    missing, max_samples, init, n_jobs, random_state
        As in :class:`KSVDDictionary`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The atoms, at unit norm.
    l1_penalty_ : float
        The λ that the first fit was given or chose.
    input_scale_ : tuple or None
        The scale of the data that it was chosen for.
    error_, n_iter_, n_samples_seen_, atom_energies_, idle_counts_, n_features_in_
        As in :class:`KSVDDictionary`.

    Examples
    --------
    >>> rows = np.random.default_rng(0).random((200, 3)) @ np.eye(3, 8)
    >>> learner = L1Dictionary(3, positive_code=True, positive_dict=True).fit(rows)
    >>> learner.transform(rows).shape, bool(learner.components_.min() >= 0)
    ((200, 3), True)
    """

    __module__ = "skpatchcode"
    _batch_rows = 4, 256

    def __init__(
        self,
        n_components: int = 256,
        *,
        l1_penalty: float | None = None,
        positive_code: bool = False,
        positive_dict: bool = False,
        missing: str = "raise",
        max_iter: int = 100,
        tol: float = 0.002,
        max_samples: int | None = None,
        batch_size: int | None = None,
        init: AtomSource = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.l1_penalty = l1_penalty
        self.positive_code = positive_code
        self.positive_dict = positive_dict
        self.missing = missing
        self.max_iter = max_iter
        self.tol = tol
        self.max_samples = max_samples
        self.batch_size = batch_size
        self.init = init
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_real("l1_penalty", self.l1_penalty, "[0, inf)", optional=True)
        check_flag("positive_code", self.positive_code)
        check_flag("positive_dict", self.positive_dict)

    def _check_input(self, X: Any, *, reset: bool) -> np.ndarray:
        rows = super()._check_input(X, reset=reset)
        data = X if isinstance(X, Patches) else rows
        if reset:
            self.input_scale_ = measure_scale(data) if self.l1_penalty is None else None
        elif self.l1_penalty is None:
            check_scale(type(self).__name__, self.input_scale_, data)
        return rows

    def _start(self, X: Any, rows: np.ndarray, random: np.random.RandomState) -> None:
        super()._start(X, rows, random)
        atoms = Atoms(self.components_, self.components_.dtype)
        penalty = self.l1_penalty
        if penalty is None:
            coder_at = partial(self._lasso, atoms)
            rows, _ = ordinary_rows(X if isinstance(X, Patches) else rows)
            penalty = calibrate(coder_at, rows, None, rows.size, self.n_jobs, 512)
        self.l1_penalty_ = float(penalty)

    @property
    def _penalty(self) -> float:
        return self.l1_penalty_ if self.l1_penalty is None else float(self.l1_penalty)

    def _lasso(self, atoms: Atoms, penalty: float) -> LassoCoder:
        positive, ignores = bool(self.positive_code), self.missing == "ignore"
        return LassoCoder(atoms, penalty, positive=positive, ignores_missing=ignores)

    def _make_coder(self, atoms: Atoms, unit: float = 1.0) -> LassoCoder:
        return self._lasso(atoms, self._penalty / unit)

    def _cost(self, energy: float, codes: csr_array, unit: float) -> float:
        return energy + self._penalty / unit * np.abs(codes.data).sum(dtype=float)
