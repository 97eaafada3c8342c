"""Orthogonal matching pursuit (Marcos, section 3.3.2)."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..._core.parameters import Seed, check_flag, check_int, check_option, check_real
from ..._core.patches import Patches
from ..._solvers.atoms import Atoms
from ..._solvers.budget import count_budgets, spend_budgets
from ..._solvers.coder import Coder, Encoding
from ..._solvers.omp import OMPCoder, omp_coder
from ..._solvers.orthonormal import keep_largest, needs_no_pursuit
from ..dictionaries.sources import AtomSource, Cache
from .base import Encoder


class OMPEncoder(Encoder[OMPCoder]):
    """Code each patch with a few atoms, chosen greedily and fitted by least squares.

    Coding stops at whichever limit comes first. With none set, a tenth of the patch's
    length is non-zero. ``codes @ components_`` is the reconstruction.

    Parameters
    ----------
    dictionary : array of shape (n_atoms, n_features) or estimator, default=None
        The atoms, or an estimator that is cloned and fitted to learn them. None takes
        them from a dictionary step just before, or else draws 256 random patches.
    n_nonzero_coefs : int, default=None
        The most atoms per patch.
    max_residual : float, default=None
        Stop once the residual's norm (not its square) is at most this.
    max_relative_residual : float, default=None
        The same, as a share of the patch's norm: the paper's tolerance.
    compression_ratio : float, default=None
        A budget of non-zeros per image (per row, for a matrix), as a share of its
        values. It is never exceeded, and goes to the patches that gain most.
    selection : {"correlation", "residual"}, default="correlation"
        Take the atom most correlated with the residual, as the paper and scikit-learn
        do, or the one that leaves the smallest residual, as SPAMS does.
    positive : bool, default=False
        Whether codes are non-negative. After each new atom the weights are refitted by
        non-negative least squares, and atoms that get none are dropped and not counted.
    missing : {"raise", "ignore"}, default="raise"
        With "ignore", NaN is a missing value. A patch is coded as if those features
        were deleted from it and from the atoms, and decoding fills them in.
    sparse_output : bool, default=True
        Whether codes are CSR.
    device : str, default="cpu"
        Where to code: "cpu", "cuda" or "cuda:1" and so on. A GPU needs the ``gpu``
        extra. Arrays give the same types either way; a CUDA tensor gives a tensor.
    n_jobs : int, default=None
        The number of threads. None uses this process's share of the cores.
    verbose : bool, default=False
        Whether to show a progress bar.
    memory : str, path or joblib.Memory, default=None
        A folder that keeps what a ``dictionary`` estimator learns, for a later
        ``fit`` with the same learner and patches.
    random_state : int, RandomState or None, default=None
        Seeds the default dictionary, or a ``dictionary`` that has no seed.

    Attributes
    ----------
    components_ : ndarray of shape (n_atoms, n_features)
        The atoms.
    n_features_in_ : int
        The patches' length.

    Examples
    --------
    >>> OMPEncoder(np.eye(3), max_residual=2.5).fit_transform([[3, 2, 1]]).toarray()
    array([[3., 0., 0.]])
    """

    __module__ = "skpatchcode"
    _needs_gram = True

    def __init__(
        self,
        dictionary: AtomSource = None,
        *,
        n_nonzero_coefs: int | None = None,
        max_residual: float | None = None,
        max_relative_residual: float | None = None,
        compression_ratio: float | None = None,
        selection: str = "correlation",
        positive: bool = False,
        missing: str = "raise",
        sparse_output: bool = True,
        device: str = "cpu",
        n_jobs: int | None = None,
        verbose: bool = False,
        memory: Cache = None,
        random_state: Seed = None,
    ) -> None:
        self.dictionary = dictionary
        self.n_nonzero_coefs = n_nonzero_coefs
        self.max_residual = max_residual
        self.max_relative_residual = max_relative_residual
        self.compression_ratio = compression_ratio
        self.selection = selection
        self.positive = positive
        self.missing = missing
        self.sparse_output = sparse_output
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.memory = memory
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_int("n_nonzero_coefs", self.n_nonzero_coefs, optional=True)
        check_real("max_residual", self.max_residual, "[0, inf)", optional=True)
        relative, ratio = self.max_relative_residual, self.compression_ratio
        check_real("max_relative_residual", relative, "[0, 1)", optional=True)
        check_real("compression_ratio", ratio, "(0, inf)", optional=True)
        check_option("selection", self.selection, ("correlation", "residual"))
        check_flag("positive", self.positive)

    def make_coder(self, atoms: Atoms) -> OMPCoder:
        """Return the solver, with ``compression_ratio`` as a limit on each row."""
        coder = self._pursuit(atoms)
        if self.compression_ratio is None:
            return coder
        budget = int(count_budgets(self.compression_ratio, self.n_features_in_))
        return replace(coder, max_atoms=min(coder.max_atoms, budget))

    def _finish_fit(
        self, atoms: Atoms, rows: np.ndarray, patches: Patches | None
    ) -> None:
        _ = self.make_coder(atoms).on(self.device).tables.gram

    def _pursuit(self, atoms: Atoms) -> OMPCoder:
        return omp_coder(
            atoms,
            self.n_nonzero_coefs,
            self.max_residual,
            self.max_relative_residual,
            selection=self.selection,
            positive=self.positive,
            ignores_missing=self.missing == "ignore",
            has_budget=self.compression_ratio is not None,
        )

    def _encode(
        self, coder: Coder, rows: np.ndarray, patches: Patches | None
    ) -> Iterable[Encoding]:
        if patches is None or self.compression_ratio is None:
            return super()._encode(coder, rows, patches)
        pursuit = self._pursuit(coder.atoms).on(coder.device)
        budgets = count_budgets(self.compression_ratio, patches.image_sizes)
        spend = keep_largest if needs_no_pursuit(pursuit) else spend_budgets
        return spend(pursuit, rows, patches.indptr, budgets, self.n_jobs, self.verbose)
