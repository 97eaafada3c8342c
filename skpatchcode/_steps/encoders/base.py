"""What all encoders share: their input, their atoms, and the form of their output."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from ..._core.dask import is_dask, map_chunks, shape_only
from ..._core.errors import ParameterError
from ..._core.matrices import CodingStep, check_codes, check_rows, to_sparse
from ..._core.parameters import Seed, check_flag, check_n_jobs, check_option
from ..._core.patches import Patches, check_patches, copy_with
from ..._core.scale import check_scale, measure_scale
from ..._core.values import float_dtype
from ..._solvers.atoms import Atoms
from ..._solvers.blocks import decode_all, encode_blocks, join_blocks
from ..._solvers.coder import Coder, Encoding
from ..._solvers.gpu import check_device, is_gpu_tensor, on_host
from ..dictionaries.sources import (
    AtomSource,
    Cache,
    check_atoms,
    find_atoms,
    warn_if_fitted,
)
from ..neighbours import (
    decoded_rows,
    dictionary_codes,
    hash_rows,
    refuse,
    remember,
    unpickled_steps,
)

CoderT = TypeVar("CoderT", bound=Coder)


class Encoder(CodingStep, ABC, Generic[CoderT]):
    """Base of the encoders. A subclass is its parameters and ``make_coder``.

    This class finds the atoms, checks the input, runs the coder on threads and gives
    back what came in: a matrix, ``Patches``, a CUDA tensor or a Dask array. A subclass
    may take ``dictionary``, ``sparse_output``, ``n_jobs``, ``verbose``, ``memory`` and
    ``random_state`` as parameters; they mean what they do in ``OMPEncoder``.
    """

    __module__ = "skpatchcode.base"

    dictionary: AtomSource = None
    missing: str = "raise"
    sparse_output: bool = True
    device: str = "cpu"
    verbose: bool = False
    memory: Cache = None
    random_state: Seed = None
    #: The name of the penalty or threshold that ``fit`` chooses if it is None.
    level_parameter: str | None = None
    _needs_gram = False

    @abstractmethod
    def make_coder(self, atoms: Atoms) -> CoderT:
        """Return the solver for the fitted atoms and the present parameters."""

    def get_coder(self, dtype: DTypeLike | None = None) -> CoderT:
        """Return the fitted solver, for rows of a float dtype or else of the atoms'."""
        self._check_fitted()
        dtype = self.components_.dtype if dtype is None else np.dtype(dtype)
        return self.make_coder(self._atoms[dtype])

    def fit(self, X: Any, y: object = None) -> Self:
        """Get the atoms, from ``Patches`` or from a matrix with one signal per row."""
        self._check_parameters()
        try:
            self._fit(X)
        except BaseException:
            self.__dict__.pop("components_", None)  # So it does not look fitted.
            raise
        return self

    def inverse_transform(self, X: Any) -> Any:
        """Rebuild the signals from their codes: a matrix, or ``Patches``."""
        if is_gpu_tensor(X):
            from ..._solvers.gpu.tensors import to_device

            return to_device(self.inverse_transform(on_host(X)), X)
        if is_dask(X):
            check_codes(shape_only(X)[:1], self._n_features_out)
            shape = (self.n_features_in_,)
            return remember(
                decoded_rows, map_chunks(self, "inverse_transform", X, shape)
            )
        if isinstance(X, Patches):
            patches = check_patches(X, self, coded=True)
            rows = self._decode(patches.data)
            mark = patches.check_mark(self.get_coder().mark)
            return copy_with(patches, data=rows, is_coded=False, mark=mark)
        return remember(decoded_rows, self._decode(X))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the codes. The names of a dictionary step's codes are passed over."""
        self._check_fitted()
        if self.dictionary is None and np.size(input_features) == len(self.components_):
            input_features = None
        return super().get_feature_names_out(input_features)

    @property
    def components_(self) -> np.ndarray:
        """The atoms. Tables are made from them, so they are assigned, not edited."""
        if "components_" not in self.__dict__:
            raise AttributeError(f"{type(self).__name__} is not fitted.")
        return self.__dict__["components_"]

    @components_.setter
    def components_(self, atoms: ArrayLike) -> None:
        own = check_atoms(atoms, self.n_features_in_)
        own.flags.writeable = False
        self._atoms: dict[np.dtype, Atoms] = {
            np.dtype(kind): Atoms(own, kind) for kind in ("f4", "f8")
        }
        self.__dict__["components_"] = own

    def _check_parameters(self) -> None:
        check_option("missing", self.missing, ("raise", "ignore"))
        check_flag("sparse_output", self.sparse_output)
        check_device(self.device)
        check_n_jobs(self.n_jobs)

    def _fit(self, X: Any) -> None:
        if is_gpu_tensor(X):
            from ..._solvers.gpu import tensors

            check_rows(self, tensors.shape_only(X), reset=True)
            learns_atoms = self.dictionary is None or hasattr(self.dictionary, "fit")
            n_needed = None if learns_atoms or self._learns_from_rows else 1
            X = on_host(tensors.read_rows(X)[:n_needed])
        refuse(dictionary_codes, id(X))
        patches = X if isinstance(X, Patches) else None
        rows = self._check_input(X, reset=True)
        if unpickled_steps and patches is None:
            refuse(unpickled_steps, hash_rows(rows))
        source = rows if patches is None else patches
        dictionary = on_host(self.dictionary)
        self.components_ = find_atoms(
            source, rows, dictionary, self.random_state, self._needs_gram, self.memory
        )
        self._finish_fit(self._atoms[float_dtype(rows.dtype)], rows, patches)
        if self.level_parameter:
            self.input_scale_ = measure_scale(source) if self._chooses_level else None

    @property
    def _chooses_level(self) -> bool:
        """Whether there is a penalty or threshold that is left to ``fit``."""
        name = self.level_parameter
        return name is not None and getattr(self, name) is None

    def _check_scale(self, X: np.ndarray | Patches) -> None:
        if self._chooses_level:
            check_scale(type(self).__name__, getattr(self, "input_scale_", None), X)

    def _finish_fit(
        self, atoms: Atoms, rows: np.ndarray, patches: Patches | None
    ) -> None:
        """Learn what ``make_coder`` needs beside the atoms."""
        self.make_coder(atoms).on(self.device)

    @property
    def _learns_from_rows(self) -> bool:
        """Whether ``_finish_fit`` reads the rows."""
        return self._chooses_level

    def _transform(self, X: Any) -> Any:
        self._check_fitted()
        self._check_parameters()  # They may have been set since fit.
        refuse(dictionary_codes, id(X))
        atoms = X.atoms if isinstance(X, Patches) else None
        if atoms is not None and not np.array_equal(atoms, self.components_):
            raise ValueError(
                "The dictionary step has other atoms than the encoder was fitted "
                "with. Fit the encoder again."
            )
        if is_gpu_tensor(X):
            return self._transform_tensor(X)
        rows = check_rows(self, X, reset=False)
        if is_dask(X):
            meta = self._transform(rows)[:0, :0]
            return map_chunks(self, "_transform", X, (self._n_features_out,), meta)
        patches = X if isinstance(X, Patches) else None
        self._check_scale(rows if patches is None else patches)
        coder = self.get_coder(float_dtype(rows.dtype)).on(self.device)
        whole = join_blocks(coder, self._encode(coder, rows, patches), len(rows))
        warn_unfinished(self, whole.n_unfinished, len(rows))
        codes = to_sparse(whole.codes, coder.n_codes, bare=patches is None)
        codes = codes if self.sparse_output else codes.toarray()
        if patches is None:
            return codes
        mark = patches.add_mark(coder.mark)
        return copy_with(patches, data=codes, is_coded=True, mark=mark, atoms=None)

    def _encode(
        self, coder: Coder, rows: np.ndarray, patches: Patches | None
    ) -> Iterable[Encoding]:
        """Yield the encodings of consecutive blocks of rows."""
        indptr = None if patches is None else patches.indptr
        return encode_blocks(coder, rows, self.n_jobs, self.verbose, indptr)

    def _transform_tensor(self, X: Any) -> Any:
        from ..._solvers.gpu import tensors

        dtype = float_dtype(check_rows(self, tensors.shape_only(X), reset=False).dtype)
        coder = self.get_coder(dtype)
        if self._chooses_level:
            self._check_scale(on_host(tensors.read_rows(X)[:: len(X) // 256 | 1]))
        if coder.has_gpu_kernel:
            coder = coder.on(tensors.device_name(X))
            rows: Any = tensors.read_rows(X)
            whole = coder.encode(rows)
        else:
            whole = join_blocks(coder, self._encode(coder, on_host(X), None), len(X))
        warn_unfinished(self, whole.n_unfinished, len(X))
        return tensors.wrap_codes(whole.codes, coder.n_codes, X, not self.sparse_output)

    def _decode(self, X: Any) -> np.ndarray:
        codes = check_codes(X, self._n_features_out)
        return decode_all(self.get_coder(codes.dtype), codes, self.n_jobs, self.verbose)

    def _check_fitted(self) -> None:
        if "components_" not in self.__dict__:  # The full check would slow small calls.
            check_is_fitted(self, "components_")

    @property
    def _n_features_out(self) -> int:
        return self.get_coder().n_codes

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        state.pop("_atoms", None)  # The tables are large, and laid out for this CPU.
        return state | {"dictionary": on_host(self.dictionary)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "components_" in state:
            self.components_ = state["components_"]

    def __sklearn_clone__(self) -> Self:
        warn_if_fitted(self.dictionary)
        return super().__sklearn_clone__()


def warn_unfinished(encoder: object, n_unfinished: int, n_rows: int) -> None:
    """Warn once, for a whole call, of the rows that ran out of steps."""
    if n_unfinished:
        problem = ParameterError(
            "{} of {} patches did not converge within {max_iter}. Raise that, or "
            "{tol}.",
            n_unfinished,
            n_rows,
            max_iter=getattr(encoder, "max_iter", None),
        )
        warnings.warn(problem.as_warning(ConvergenceWarning), stacklevel=4)
