"""The soft threshold (Marcos, section 3.3.3)."""

import numpy as np

from ..._core.extremes import ordinary_rows
from ..._core.parameters import Seed, check_exclusive, check_flag, check_real
from ..._core.patches import Patches
from ..._solvers.atoms import Atoms
from ..._solvers.calibration import calibrate
from ..._solvers.threshold import ThresholdCoder
from ..dictionaries.sources import AtomSource, Cache
from .base import Encoder


class SoftThresholdEncoder(Encoder[ThresholdCoder]):
    """Code each patch x as max(0, Dᵀx − α), on unit atoms.

    With neither ``alpha`` nor ``target_ratio``, α is set so that about a tenth of a
    patch's length is non-zero. ``codes @ components_`` is not a reconstruction. Each
    non-zero entry plus α is an inner product with the patch, so ``inverse_transform``
    returns the shortest patch that has those inner products.

    Parameters
    ----------
    dictionary : array of shape (n_atoms, n_features) or estimator, default=None
        As in :class:`OMPEncoder`.
    alpha : float, default=None
        α, in the data's units.
    target_ratio : float, default=None
        Choose α in ``fit`` to give this compression ratio on the training data. It is
        an average, not a cap.
    split_sign : bool, default=False
        Whether to append max(0, −Dᵀx − α), which doubles the columns.
    sparse_output, device, n_jobs, verbose, memory, random_state
        As in :class:`OMPEncoder`.

    Attributes
    ----------
    components_, n_features_in_
        As in :class:`OMPEncoder`.
    alpha_ : float
        The α that ``fit`` was given or chose.
    input_scale_ : tuple of float or None
        If ``fit`` chose α, what it measured of the data, to refuse another scale.

    Examples
    --------
    >>> encoder = SoftThresholdEncoder(np.eye(2), alpha=1, split_sign=True)
    >>> encoder.fit_transform([[3, -2]]).toarray()
    array([[2., 0., 0., 1.]])
    """

    __module__ = "skpatchcode"
    level_parameter = "alpha"

    def __init__(
        self,
        dictionary: AtomSource = None,
        *,
        alpha: float | None = None,
        target_ratio: float | None = None,
        split_sign: bool = False,
        sparse_output: bool = True,
        device: str = "cpu",
        n_jobs: int | None = None,
        verbose: bool = False,
        memory: Cache = None,
        random_state: Seed = None,
    ) -> None:
        self.dictionary = dictionary
        self.alpha = alpha
        self.target_ratio = target_ratio
        self.split_sign = split_sign
        self.sparse_output = sparse_output
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.memory = memory
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_real("alpha", self.alpha, "[0, inf)", optional=True)
        check_real("target_ratio", self.target_ratio, "(0, inf)", optional=True)
        check_exclusive(alpha=self.alpha, target_ratio=self.target_ratio)
        check_flag("split_sign", self.split_sign)

    def make_coder(self, atoms: Atoms) -> ThresholdCoder:
        """Return the solver, with ``alpha`` also if it was set after ``fit``."""
        alpha = self.alpha_ if self.alpha is None else self.alpha
        return ThresholdCoder(atoms, float(alpha), bool(self.split_sign))

    def _finish_fit(
        self, atoms: Atoms, rows: np.ndarray, patches: Patches | None
    ) -> None:
        def coder_at(alpha: float) -> ThresholdCoder:
            return ThresholdCoder(atoms, alpha, bool(self.split_sign)).on(self.device)

        if self.alpha is None:
            rows, n_values = ordinary_rows(patches or rows)
            ratio = self.target_ratio
            self.alpha_ = calibrate(coder_at, rows, ratio, n_values, self.n_jobs)
        else:
            self.alpha_ = coder_at(float(self.alpha)).alpha
