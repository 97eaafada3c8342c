"""The paper's main window: controls, pictures and statistics."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

from nicegui import ui

from .. import Patches
from ..io import export_mat, save_codes
from ..plotting import DictionaryDisplay, to_picture
from ._controls import Controls
from ._curve import Curve
from ._experiment import Experiment, Run
from ._pictures import Picture, Png
from ._settings import Settings
from ._source import Data
from ._widgets import ControlGroup, button, section
from ._work import Progress, Worker, saver

_TILES = {
    "snr": ("SNR", "{:.2f} dB", "Signal to noise ratio of the reconstruction."),
    "snrl": ("SNRL", "{:.2f} dB", "The paper's contrast SNR, between the Laplacians."),
    "compression_ratio": ("Compression ratio", "{:.2%}", "Non-zeros per image value."),
    "storage_ratio": ("Storage ratio", "{:.2%}", "With means and positions counted."),
    "bits_per_pixel": ("Bits per pixel", "{:.3f}", "As stored; try Quantize."),
    "rank": ("Rank", "{:,}", "Of the matrix of codes."),
    "n_patches": ("Patches", "{:,}", "The number of coded patches."),
    "time": ("Time per image", "{:,.1f} ms", "The mean time to chop and encode."),
}


class _CodecRequest(NamedTuple):
    data: Data
    settings: Settings
    shown: int
    outlined: bool


class _CodecView(NamedTuple):
    """One test image of a run, ready for the page."""

    run: Run
    shown: int
    statistics: dict[str, float]
    original: Png
    rebuilt: Png
    atoms: Png
    outlines: str


class CodecTab:
    """Encodes the test images whenever a control changes, and then calls ``on_run``."""

    def __init__(self, progress: Progress, on_run: Callable[[], None]) -> None:
        self.run: Run | None = None
        self._on_run, self._experiment = on_run, Experiment()
        self._data: Data | None = None
        self._original_png = lru_cache(maxsize=1)(_original_png)
        self._atoms_png: tuple[object, Png] | None = None
        with ui.element("aside"):
            self._controls = Controls(self._changed, self._encode)
            saves = self._add_actions()
        with ui.element().classes("results"):
            self.worker = Worker(
                progress, "Encoding", self._view, self._show, self._controls.word
            )
            self._saver = saver(progress)
            with ui.element().classes("outcome") as outcome:
                self._add_outcome()
        self.worker.watch(outcome, *saves)

    def set_data(self, data: Data) -> None:
        """Start on other images."""
        self._data = data
        self._controls.adapt(data)
        self._experiment.forget(atoms=True)
        self._encode()

    def _add_actions(self) -> list[ui.button]:
        with section("Codes").classes("actions"):
            with ui.element().classes("pair"):
                self._live = ControlGroup(self._changed).switch(
                    "live", "Follow the controls", value=True
                )
                button("Encode", "play_arrow", self._encode)
            with ui.element().classes("pair"):
                return [
                    button(f"Save {suffix}", "download", partial(self._save, suffix))
                    for suffix in (".mat", ".spc")
                ]

    def _add_outcome(self) -> None:
        self._tiles = {}
        with ui.element().classes("tiles"):
            for name, (label, _, hint) in _TILES.items():
                with ui.element().classes("card").props(f"data-testid={name}"):
                    ui.label(label).classes("caption hinted").tooltip(hint)
                    value = ui.label("–").classes("value")
                    self._tiles[name] = value, ui.label().classes("note")
        self._view_form = form = ControlGroup(self._update)
        with ui.element().classes("pictures enlargeable"):
            self._original = Picture("Original")
            with self._original.tools:
                self._shown = form.select("shown", "Test image", {})
            self._rebuilt = Picture("Reconstruction")
            with self._rebuilt.tools:
                form.switch("outlined", "Patches")
        with ui.element().classes("details"):
            self._atoms = Picture("Atoms").classes("enlargeable")
            self._curve = Curve(self._controls.word)

    def _encode(self) -> None:
        self._experiment.forget()
        self._submitted = self._controls.settings()
        self._update()

    def _changed(self) -> None:
        if self._live.value:
            self._submitted = self._controls.settings()
        self._update(submit=bool(self._live.value))

    def _update(self, *, submit: bool = True) -> None:
        if (data := self._data) is None:
            return
        n_test = self._submitted.dictionary.n_test
        self._view_form.offer(self._shown, data.names[:n_test])
        request = _CodecRequest(data, self._submitted, **self._view_form.values())
        self.worker.want(request._replace(settings=self._controls.settings()))
        if submit:
            self.worker.submit(request)

    def _view(self, request: _CodecRequest) -> _CodecView:
        data, settings, shown, outlined = request
        run = self._experiment.encode(data, settings)
        cached = self._atoms_png
        if cached is None or cached[0] is not run.atoms:
            size = settings.dictionary.patch_size
            picture = DictionaryDisplay(run.atoms, patch_size=size).picture()
            self._atoms_png = cached = run.atoms, Png(picture)
        return _CodecView(
            run,
            shown,
            run.statistics_of(shown),
            self._original_png(data, shown),
            Png(to_picture(run.report.rebuilt[shown], like=data.images[shown])),
            cached[1],
            _outlines(run.report.codes[shown]) if outlined else "",
        )

    def _show(self, view: _CodecView) -> None:
        run, dictionary = view.run, view.run.settings.dictionary
        n_test, shape = dictionary.n_test, run.data.images[view.shown].shape
        statistics = view.statistics | {"time": 1000 * run.report.seconds_per_image}
        for name, (value, note) in self._tiles.items():
            write = _TILES[name][1].format
            value.text = write(statistics[name])
            pooled = run.statistics.get(name) if n_test > 1 else None
            note.text = "" if pooled is None else f"all {n_test}: {write(pooled)}"
        name, size = run.data.names[view.shown], dictionary.patch_size
        self._original.show(view.original, f"{name}, {shape[0]}×{shape[1]}")
        for picture in self._original, self._rebuilt:
            picture.overlay(shape, view.outlines)
        encoder = self._controls.word("encoder", run.settings.encoder)
        patches = f"{size}×{size} {run.settings.chopping['method']}"
        atoms = f"{len(run.atoms):,} atoms"
        self._rebuilt.show(view.rebuilt, f"{encoder}, {patches}, {atoms}")
        self._atoms.show(view.atoms, f"{len(run.atoms):,} {_origin(run)}")
        if run is not self.run:
            self.run = run
            self._curve.add(run)
            self._on_run()

    def _save(self, suffix: str) -> None:
        if run := self.run:
            write = export_mat if suffix == ".mat" else save_codes
            saving = partial(write, codes=run.report.codes, pipeline=run.codec)
            self._saver((f"codes{suffix}", saving))


def _origin(run: Run) -> str:
    if run.settings.dictionary.sampling is None:
        return "cosines"
    if n_train := len(run.data.images) - run.settings.dictionary.n_test:
        return f"from {n_train:,} other image{'s' * (n_train > 1)}"
    return "from the bundled photographs"


def _original_png(data: Data, i: int) -> Png:
    return Png(to_picture(data.images[i]))


def _outlines(patches: Patches) -> str:
    height, width = patches.patch_size
    box = f"h{width}v{height}h-{width}z"
    return "".join(f"M{left} {top}{box}" for top, left in patches.positions.tolist())
