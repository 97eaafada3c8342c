"""Dictionary learning by approximate K-SVD."""

import numpy as np
from scipy.sparse import csr_array

from ..._core.parameters import Seed, check_int, check_option, check_real
from ..._kernels.energy import row_energies
from ..._solvers.atoms import Atoms
from ..._solvers.coder import Coder
from ..._solvers.gpu import check_device
from ..._solvers.omp import omp_coder
from .learner import Learner
from .sources import AtomSource

# Atoms with a larger inner product are duplicates, as in Rubinstein's KSVD-Box.
_DUPLICATE = 0.99
# Once trained, a new atom lowers the error about this many times as much as at first.
# This and the other numbers of the swap were tuned on planted dictionaries.
_GROWTH = 3


class KSVDDictionary(Learner):
    """Learn atoms with which OMP codes the patches well.

    Each step codes a batch of patches, then refits the atoms one by one to the patches
    that use them. Unused and duplicate atoms are replaced by what the worst-coded
    patches lack. With one non-zero, this is Coates and Ng's OMP-1 training.

    ``transform`` gives OMP's codes under the same limits, unless an encoder follows.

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
    missing : {"raise", "ignore"}, default="raise"
        With ``"ignore"``, NaN is a missing value, which the atoms need not fit.
    max_iter : int, default=100
        The most passes that ``fit`` makes over the patches.
    tol : float, default=0.01
        Stop once two checks of some patches have lowered their squared error, times
        their non-zeros, by less than this share. A check follows each pass, or up to
        five if patches are few, and also swaps weak atoms out. 0 makes no checks.
    max_samples : int, default=None
        The most patches in a pass of ``fit``; if there are more, each pass draws its
        own. None means 128 per atom, and at least 32,768. ``batch_size`` raises it.
    batch_size : int, default=None
        The most patches between two updates of the atoms. None means 8 per atom, and
        at least 2048. With all the patches in one batch, this is plain K-SVD,
        which needs several times as many passes.
    init : array of shape (n_components, n_features) or estimator, default=None
        The first atoms, or an estimator that makes them, such as
        :class:`DCTDictionary`. None draws random patches, and random directions if
        there are too few.
    device, n_jobs
        As in :class:`OMPEncoder`.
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
    _batch_rows, _refits_weights = (8, 2048), True

    def __init__(
        self,
        n_components: int = 256,
        *,
        n_nonzero_coefs: int | None = None,
        max_residual: float | None = None,
        selection: str = "residual",
        missing: str = "raise",
        max_iter: int = 100,
        tol: float = 0.01,
        max_samples: int | None = None,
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
        self.missing = missing
        self.max_iter = max_iter
        self.tol = tol
        self.max_samples = max_samples
        self.batch_size = batch_size
        self.init = init
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_int("n_nonzero_coefs", self.n_nonzero_coefs, optional=True)
        check_real("max_residual", self.max_residual, "[0, inf)", optional=True)
        check_option("selection", self.selection, ("correlation", "residual"))
        check_device(self.device)

    def _make_coder(self, atoms: Atoms, unit: float = 1.0) -> Coder:
        limit = self.max_residual and min(self.max_residual / unit, 1e100)
        return omp_coder(
            atoms,
            self.n_nonzero_coefs,
            limit,
            selection=self.selection,
            ignores_missing=self.missing == "ignore",
        ).on(self.device)

    def _cost(self, energy: float, codes: csr_array, unit: float) -> float:
        # OMP fixes the error or the non-zeros, so the product falls with the other.
        return energy * codes.nnz

    def _need_replacing(self, trial_rows: float) -> np.ndarray:
        first_alike = (self._cosines() > _DUPLICATE).argmax(axis=1)
        is_duplicate = first_alike < np.arange(len(first_alike))
        return super()._need_replacing(trial_rows) | is_duplicate

    def _leave_local_minimum(self, errors: np.ndarray, codes: csr_array) -> None:
        """Replace the least useful atoms by directions that many residuals share.

        Removing an atom loses the part of its energy that is orthogonal to the nearest
        stronger atom. The candidates come from three rounds of K-SVD on the residuals,
        where each takes its best candidate if that explains a quarter of its energy.
        """
        shares = codes.power(2).sum(axis=0)
        nearest = self._cosines().max(axis=1, where=shares > shares[:, None], initial=0)
        losses, energies = shares * (1 - nearest**2), row_energies(errors)
        candidates = errors[np.argsort(-energies)[: max(4, len(losses) // 16)]]
        for _ in range(3):
            products = errors @ Atoms(candidates, np.float32).unit.T
            squares = products**2
            is_used = squares >= np.maximum(squares.max(axis=1), energies / 4)[:, None]
            gains = squares.sum(axis=0, where=is_used)
            candidates = (products * is_used).T @ errors
        best = np.argsort(-gains)[: len(losses)]
        weakest = np.argsort(losses)[: len(best)]
        rounding = np.finfo(np.float32).eps * shares.mean()
        is_better = _GROWTH * gains[best] > losses[weakest] + rounding
        self._replace(weakest[is_better], candidates[best[is_better]])

    def _cosines(self) -> np.ndarray:
        gram = Atoms(self.components_, np.float32).gram
        return np.abs(gram[:, : len(gram)])
