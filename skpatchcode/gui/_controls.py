"""The dictionary's and the encoder's controls."""

import math
from collections.abc import Callable, Container
from dataclasses import fields

from nicegui import ui

from ..base import ENCODERS
from ._settings import DictionarySettings, Settings
from ._source import Data
from ._widgets import MAX_CHOICES, ControlGroup, Values, button, section

_TITLES = {"omp": "OMP", "threshold": "Soft threshold", "cg": "Sparse coding"}
_METHODS = {"grid": "Grid", "contrast": "Contrast"}
_WITHOUT_CONTROL = {"n_components": "{} atoms", "seed": "Seed = {}"}
_SPARSER = "Larger is sparser."
_COUNTS, _SHARES = (1, 2048), (0, 0.99)


class Controls:
    """The codec's controls, which ``settings`` reads."""

    def __init__(
        self, on_change: Callable[[], None], on_create: Callable[[], None]
    ) -> None:
        self._on_change, self._on_create = on_change, on_create
        self._form = form = ControlGroup(self._changed)
        self._seed, self._n_channels = 0, 1
        with section("Dictionary"):
            self._add_dictionary(form)
        with section("Encoding"):
            self._add_chopping(form)
            titles = {name: _TITLES.get(name, name) for name in ENCODERS}
            form.toggle("encoder", "Encoder", titles)
            with form.only_for("encoder", "omp"):
                self._add_omp(form)
            with form.only_for("encoder", "threshold"):
                form.level("alpha", "Alpha", 0.5, _SPARSER)
            with form.only_for("encoder", "cg"):
                _add_sparse_coding(form)
            with ui.element().classes("pair"):
                form.switch("laplacian", "Use Laplacian")
                form.switch("quantize", "Quantize")

    def adapt(self, data: Data) -> None:
        """Adapt the controls' limits to the number of images and to their units."""
        count = len(data.images)
        most = min(max(count - 1, 1), MAX_CHOICES)
        self._n_test.limit(min(max(count // 3, 1), 10), 1, most)
        self._form.set_data_range(data.data_range)
        self._n_channels = math.prod(data.images[0].shape[2:])
        self._limit_iterations()

    def settings(self) -> Settings:
        """Return the controls' current values."""
        values = self._form.values()
        values["seed"] = self._seed if "sampling" in values else None

        def take(names: Container[str]) -> Values:
            return {name: value for name, value in values.items() if name in names}

        return Settings(
            DictionarySettings(**take([f.name for f in fields(DictionarySettings)])),
            values["encoder"],
            take(ENCODERS[values["encoder"]]().get_params()),
            take(["method", "decay", "threshold"]),
            values["quantize"],
        )

    def word(self, name: str, value: object) -> str:
        """Describe a parameter by the labels that the page shows."""
        if name == "encoder":
            return _TITLES.get(str(value), str(value))
        if name in _WITHOUT_CONTROL:
            return _WITHOUT_CONTROL[name].format(value)
        return self._form.word(name, value)

    def _add_dictionary(self, form: ControlGroup) -> None:
        kinds = {"random": "Random", "basis": "DCT", "dct": "Wide DCT", "ksvd": "K-SVD"}
        hint = "Drawn patches, the basis of cosines, any number of cosines, or learned."
        form.toggle("atoms", "Atoms", kinds, hint)
        self._patch_size = form.slider("patch_size", "Patch size", 8, (2, 32))
        hint = "The first images. They never give atoms."
        self._n_test = form.slider("n_test", "Test images", 1, (1, 1), hint)
        with form.only_for("atoms", "dct", "ksvd"):
            form.slider("n_atoms", "Atom count", 256, _COUNTS)
        with form.only_for("atoms", "ksvd"):
            hint = "Per patch, in learning."
            form.slider("n_nonzeros", "Non-zeros", 4, (1, 64), hint)
        with form.only_for("atoms", "random"):
            form.slider("n_samples", "Samples", 256, _COUNTS, "Patches to draw.")
        with form.only_for("atoms", "random", "ksvd"):
            hint = "Whether atoms come from a grid or from contrast peaks."
            form.toggle("sampling", "Method", _METHODS, hint)
            with ui.element().classes("pair"):
                with form.only_for("atoms", "random"):
                    form.switch("reduce", "Reduce redundancy")
                create = button("Create", "casino", self._draw_again)
                create.tooltip("Draw other atoms.")
        with form.only_for("atoms", "random"), form.only_for("reduce", True):
            hint = "Drops near-copies, and samples unlike all the others."
            form.slider("reduce_to", "Reduce to", 128, _COUNTS, hint)

    def _add_chopping(self, form: ControlGroup) -> None:
        form.toggle("method", "Chopping", _METHODS)
        with form.only_for("method", "contrast"):
            hint = "Larger spreads the patches."
            form.slider("decay", "Decay size", 3, (0.5, 32), hint, step=0.1)
            hint = "Larger keeps fewer patches."
            form.slider("threshold", "Threshold", 0.1, _SHARES, hint, step=0.01)

    def _add_omp(self, form: ControlGroup) -> None:
        hint = "A budget is for a whole image, and goes to the patches that gain most."
        form.toggle("limit", "Limit", {"patch": "Per patch", "budget": "Budget"}, hint)
        with form.only_for("limit", "patch"):
            hint = "The most non-zeros per patch."
            self._iterations = form.slider(
                "n_nonzero_coefs", "Max iterations", 4, (1, 64), hint
            )
            hint = f"The share of a patch's norm that may be left. {_SPARSER}"
            form.slider("max_relative_residual", "Tolerance", 0.1, _SHARES, hint, 0.01)
        with form.only_for("limit", "budget"):
            hint = "Non-zeros per image value."
            form.slider("compression_ratio", "Budget", 0.05, (0.001, 1), hint, None)
        rules = {"correlation": "Correlation", "residual": "Residual"}
        hint = "The atom most like the residual, or the one that leaves the least."
        form.toggle("selection", "Selection", rules, hint)

    def _draw_again(self) -> None:
        self._seed += 1
        self._on_create()

    def _changed(self) -> None:
        self._limit_iterations()
        self._on_change()

    def _limit_iterations(self) -> None:
        length = self._patch_size.value**2 * self._n_channels
        if self._iterations.high != length:
            self._iterations.limit(4, 1, length)


def _add_sparse_coding(form: ControlGroup) -> None:
    form.level("l1_penalty", "Lambda", 0.3, _SPARSER)
    form.slider("tol", "Tolerance", 1e-4, (1e-6, 0.1), "Of the convergence.", step=None)
    form.slider("max_iter", "Max steps", 5000, (1, 20_000), "Per patch.")
    hint = f"The share of a code's norm that may be zeroed. {_SPARSER}"
    form.slider("dumping_factor", "Dumping factor", 0, _SHARES, hint, step=0.01)
    hint = "The paper's solver leaves dense codes: raise the dumping factor."
    form.toggle("variant", "Solver", {"orthant": "Exact", "paper": "As printed"}, hint)
