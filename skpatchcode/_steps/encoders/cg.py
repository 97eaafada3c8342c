"""L1 sparse coding by conjugate gradients (Marcos, section 3.3.1)."""

from functools import partial

import numpy as np

from ..._core.errors import ParameterError
from ..._core.extremes import ordinary_rows
from ..._core.parameters import (
    Seed,
    check_exclusive,
    check_flag,
    check_int,
    check_option,
    check_real,
)
from ..._core.patches import Patches
from ..._solvers.atoms import Atoms
from ..._solvers.blocks import encode_all
from ..._solvers.calibration import calibrate
from ..._solvers.lasso import VARIANTS, LassoCoder
from ..dictionaries.sources import AtomSource, Cache
from .base import Encoder


class CGSparseCoder(Encoder[LassoCoder]):
    """Code each patch x with the s that minimises ‖Ds − x‖² + λ‖s‖₁ + λ₂‖s‖².

    The penalties are on the coefficients of unit atoms. With neither ``l1_penalty`` nor
    ``target_ratio``, λ is set so that about a tenth of a patch's length is non-zero.
    ``codes @ components_`` is the reconstruction.

    Parameters
    ----------
    dictionary : array of shape (n_atoms, n_features) or estimator, default=None
        As in :class:`OMPEncoder`.
    l1_penalty : float, default=None
        λ, in the data's units: twice scikit-learn's ``alpha`` and SPAMS's ``lambda1``.
    target_ratio : float, default=None
        Choose λ in ``fit`` to give this compression ratio on the training data. It is
        an average, not a cap.
    l2_penalty : float, default=0.0
        λ₂, SPAMS's ``lambda2``. This elastic net shares weight among similar atoms.
    positive : bool, default=False
        Whether codes are non-negative.
    missing : {"raise", "ignore"}, default="raise"
        With ``"ignore"``, NaN is a missing value: it is left out of the error, and
        decoding fills it in. The penalties stay as they are.
    dumping_factor : float, default=0.0
        Zero a code's smallest entries while it loses at most this share of its L2 norm.
    tol : float, default=1e-5
        For ``"orthant"``, how far the gradient may violate optimality, as a share of λ;
        the cost is then within about this share of its minimum. For ``"paper"``, stop
        when a step lowers the cost by less than this share.
    max_iter : int, default=5000
        The most steps per patch.
    variant : {"orthant", "paper"}, default="orthant"
        ``"orthant"`` takes conjugate steps among the active atoms and reaches the true
        minimum, with exact zeros. ``"paper"`` is Fletcher-Reeves on the signs, with an
        exact line search; it stalls above the minimum, with dense codes that need
        ``dumping_factor``. Without that, its default λ is the other variant's. It takes
        none of ``l2_penalty``, ``positive`` and ``missing``.
    sparse_output, n_jobs, verbose, memory, random_state
        As in :class:`OMPEncoder`.

    Attributes
    ----------
    components_, n_features_in_
        As in :class:`OMPEncoder`.
    l1_penalty_ : float
        The λ that ``fit`` was given or chose.
    n_iter_ : int
        The most steps that any of a few training patches took.
    input_scale_ : tuple of float or None
        If ``fit`` chose λ, what it measured of the data, to refuse another scale.

    Examples
    --------
    >>> CGSparseCoder(np.eye(3), l1_penalty=2).fit_transform([[3, -1, 0.25]]).toarray()
    array([[2., 0., 0.]])
    """

    __module__ = "skpatchcode"
    level_parameter = "l1_penalty"
    _learns_from_rows = True

    def __init__(
        self,
        dictionary: AtomSource = None,
        *,
        l1_penalty: float | None = None,
        target_ratio: float | None = None,
        l2_penalty: float = 0.0,
        positive: bool = False,
        missing: str = "raise",
        dumping_factor: float = 0.0,
        tol: float = 1e-5,
        max_iter: int = 5000,
        variant: str = "orthant",
        sparse_output: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
        memory: Cache = None,
        random_state: Seed = None,
    ) -> None:
        self.dictionary = dictionary
        self.l1_penalty = l1_penalty
        self.target_ratio = target_ratio
        self.l2_penalty = l2_penalty
        self.positive = positive
        self.missing = missing
        self.dumping_factor = dumping_factor
        self.tol = tol
        self.max_iter = max_iter
        self.variant = variant
        self.sparse_output = sparse_output
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.memory = memory
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_real("l1_penalty", self.l1_penalty, "[0, inf)", optional=True)
        check_real("target_ratio", self.target_ratio, "(0, inf)", optional=True)
        check_exclusive(l1_penalty=self.l1_penalty, target_ratio=self.target_ratio)
        check_real("dumping_factor", self.dumping_factor, "[0, 1)")
        check_real("tol", self.tol, "[0, inf)")
        check_int("max_iter", self.max_iter)
        check_option("variant", self.variant, VARIANTS)
        check_real("l2_penalty", self.l2_penalty, "[0, inf)")
        check_flag("positive", self.positive)
        for name, plain in {"l2_penalty": 0, "positive": 0, "missing": "raise"}.items():
            if self.variant == "paper" and getattr(self, name) != plain:
                raise ParameterError(
                    "{variant} does not take {" + name + "}. Use the default variant.",
                    variant="paper",
                    **{name: getattr(self, name)},
                )

    def make_coder(self, atoms: Atoms) -> LassoCoder:
        """Return the solver, with ``l1_penalty`` also if it was set after ``fit``."""
        penalty = self.l1_penalty_ if self.l1_penalty is None else self.l1_penalty
        return self._lasso(atoms, self.variant, penalty)

    def _lasso(self, atoms: Atoms, variant: str, penalty: float) -> LassoCoder:
        return LassoCoder(
            atoms,
            float(penalty),
            float(self.tol),
            int(min(self.max_iter, 2**62)),
            variant,
            float(self.dumping_factor),
            float(self.l2_penalty),
            bool(self.positive),
            ignores_missing=self.missing == "ignore",
        )

    def _finish_fit(
        self, atoms: Atoms, rows: np.ndarray, patches: Patches | None
    ) -> None:
        if self.l1_penalty is None:
            # Without dumping, the paper's codes are dense at any useful penalty.
            keeps_variant = self.target_ratio is not None or self.dumping_factor > 0
            variant = self.variant if keeps_variant else "orthant"
            rows, n_values = ordinary_rows(patches or rows)
            self.l1_penalty_ = calibrate(
                partial(self._lasso, atoms, variant),
                rows,
                self.target_ratio,
                n_values,
                self.n_jobs,
                max_rows=8192 if variant == "orthant" else 512,
            )
        else:
            self.l1_penalty_ = float(self.l1_penalty)
        few = rows[:: len(rows) // 16 + 1]
        self.n_iter_ = max(1, encode_all(self.make_coder(atoms), few).n_steps)

    @property
    def _needs_gram(self) -> bool:  # type: ignore[override]
        return self.variant == "orthant"
