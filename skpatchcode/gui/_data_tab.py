"""Import: choosing a file, a variable and a layout, with a preview."""

import math
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

from nicegui import events, ui

from ..io import ARRAY_SUFFIXES, MAX_BYTES, list_variables
from ..plotting import to_picture
from ._pictures import Png
from ._source import Data, Source, Upload, read
from ._widgets import ControlGroup, button, section
from ._work import Progress, Worker

_PREVIEWED = 24
_MAX_FILES = 1000  # The most that Starlette takes in one request.
_MAX_SIZE = MAX_BYTES - 2**20  # The rest is for the files' names.


class _ReadRequest(NamedTuple):
    source: Source
    #: Whether the source is new, in which case the layout controls are reset for it.
    is_new: bool


class _ReadResult(NamedTuple):
    """The variables of a new array file, or else images with their thumbnails."""

    request: _ReadRequest
    shapes: dict[str, tuple[int, ...]]
    data: Data | None
    thumbnails: list[Png]


class DataTab:
    """Loads images for ``on_data``. If reading fails, the earlier images stay."""

    def __init__(
        self,
        path: Path | None,
        scratch: Path,
        progress: Progress,
        on_data: Callable[[Data | None], None],
    ) -> None:
        self._on_data, self._form = on_data, ControlGroup(self._load)
        self._uploads = Path(mkdtemp(dir=scratch))
        self._source = Source()
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._data: Data | None = None
        ui.context.client.on_delete(partial(shutil.rmtree, self._uploads, True))
        with ui.element("aside"):
            self._add_import(path)
            self._add_layout(self._form)
        with ui.element().classes("results"):
            self._worker = Worker(
                progress, "Reading", _read, self._show, self._word, self._failed
            )
            with ui.element().classes("card"):
                self._summary = ui.label("No images").classes("title")
                self._advice = ui.label().classes("note")
                self._preview = ui.element().classes("preview")
        self._open(path)

    def _add_import(self, path: Path | None) -> None:
        with section("Import"):
            uploader = ui.upload(
                label="Drop a .mat, .npy or .npz file, or pictures",
                multiple=True,
                auto_upload=True,
                on_multi_upload=self._receive,
            ).props("flat bordered no-thumbnails")
            # Quasar's own limits would send the files that fit, as if they were all.
            uploader.props[":filter"] = (
                f"files => files.length <= {_MAX_FILES} && "
                f"files.reduce((sum, file) => sum + file.size, 0) <= {_MAX_SIZE} "
                "? files : []"
            )
            uploader.on(
                "rejected",
                lambda event: self._refuse(event.args),
                js_handler="all => all[0].failedPropValidation == 'filter' "
                "&& emit(all.length)",
            )
            uploader.on("failed", self._report_cut, [])
            for event, element, method in [
                ("finish", uploader, "reset"),
                ("click", button("Browse", "folder_open", lambda: None), "pickFiles"),
            ]:
                call = f"() => runMethod({uploader.id}, '{method}', [])"
                element.on(event, js_handler=call)
            button("Bundled photographs", "photo_library", lambda: self._open(None))
            if path is not None:
                button(path.name, "restart_alt", lambda: self._open(path))

    def _add_layout(self, form: ControlGroup) -> None:
        with section("Layout"):
            with ui.element().classes("group") as self._array_controls:
                self._variable = form.select("variable", "Variable", {})
                self._order = form.toggle(
                    "order",
                    "Row order",
                    {"auto": "Auto", "C": "Row-major", "F": "Column-major"},
                    "Auto is column-major in a .mat file and row-major in NumPy's. "
                    "The paper's own files are row-major.",
                )
                self._axis = form.toggle(
                    "sample_axis",
                    "Axis that counts images",
                    {"auto": "Auto", 0: "First", -1: "Last"},
                )
                self._shape = form.text("image_shape", "Image shape", "112 × 92")
            self._array_controls.visible = False
            self._as_gray = form.switch("as_gray", "Convert to grey")

    def _refuse(self, count: int) -> None:
        self._worker.notify(
            f"Nothing was uploaded: the limits are {_MAX_FILES:,} files and "
            f"{MAX_BYTES // 2**30} GiB, and you chose {count:,}"
            f"{'' if count > _MAX_FILES else ' with more bytes'}. "
            "For more, start with: skpatchcode gui PATH"
        )

    def _report_cut(self) -> None:
        self._worker.notify("The upload was cut off, and none of it is used.")

    async def _receive(self, event: events.MultiUploadEventArguments) -> None:
        names = [file.name for file in event.files]
        arrays = [name for name in names if Path(name).suffix.lower() in ARRAY_SUFFIXES]
        if arrays and len(names) > 1:
            self._worker.notify(f"Upload {arrays[0]} on its own, or only pictures.")
            return
        try:
            upload = Upload(self._uploads, names)
            for file in event.files:
                if (upload.folder / file.name).exists():
                    raise OSError(f"two files are named {file.name!r}")
                await file.save(upload.folder / file.name)
        except OSError as error:
            self._worker.notify(f"The upload cannot be kept: {error}.")
            return
        self._open(upload.folder / (names[0] if len(names) == 1 else ""), upload)

    def _open(self, path: Path | None, upload: Upload | None = None) -> None:
        options = {"as_gray": True} if path is None else {}
        self._worker.submit(_ReadRequest(Source(path, options, upload), is_new=True))

    def _load(self) -> None:
        values = self._form.values()
        sides = re.findall(r"\d{1,9}", values["image_shape"] or "")
        values["image_shape"] = tuple(map(int, sides)) or None
        values["as_gray"] = values["as_gray"] or None
        options = {k: v for k, v in values.items() if v not in (None, "auto")}
        source = replace(self._source, options=options)
        if "order" in options and not self._is_flat(options.get("image_shape")):
            # The images have their axes already, and the other order exchanges them.
            is_matlab = str(source.path).lower().endswith(".mat")
            is_usual = is_matlab == (options.pop("order") == "F")
            source = replace(source, is_transposed=not is_usual)
        self._worker.submit(_ReadRequest(source, is_new=False))

    def _is_flat(self, image_shape: tuple[int, ...] | None) -> bool:
        shape = self._shapes[self._variable.value]
        if image_shape:
            return math.prod(image_shape) in shape
        return len(shape) == 2 and min(shape) > 1

    def _show(self, result: _ReadResult) -> None:
        if result.request.is_new:
            self._offer(result.request.source, result.shapes)
        if (data := result.data) is None:
            self._load()
        elif self._data is None or data.source != self._data.source:
            self._data, self._thumbnails = data, result.thumbnails
            self._show_preview(data)
            self._on_data(data)

    def _offer(self, source: Source, shapes: dict[str, tuple[int, ...]]) -> None:
        self._source, self._shapes = source, shapes
        labels = {
            name: f"{name} ({'×'.join(map(str, shape))})"
            for name, shape in shapes.items()
        }
        largest = max(shapes, key=lambda name: math.prod(shapes[name]), default=None)
        with self._form.quiet():
            self._variable.set_options(labels, value=largest)
            self._order.value = self._axis.value = "auto"
            self._shape.value = ""
            self._as_gray.value = "as_gray" in source.options
        self._array_controls.visible = bool(shapes)

    def _show_preview(self, data: Data) -> None:
        self._summary.text = f"{data.source.title} · {_describe(data)}"
        self._advice.text = "The first images are the test set."
        if self._shapes:
            self._advice.text += (
                " Lying on their side or streaked? Change the row order or the image "
                "shape."
            )
        with self._preview.clear():
            for name, png in zip(data.names, self._thumbnails, strict=False):
                with ui.element("figure"):
                    ui.element("img").props.update(src=png.url, alt=name)
                    ui.label(name).classes("note")

    def _word(self, name: str, value: object) -> str:
        is_last = name == "sample_axis" and value not in (0, ...)
        return self._form.word(name, -1 if is_last else value)

    def _failed(self, message: str) -> str:
        folder = re.escape(f"{self._uploads}{os.sep}") + r"\w+"
        message = re.sub(folder + re.escape(os.sep), "", message)
        message = re.sub(folder, "The upload", message)
        if self._data is None:
            self._on_data(None)
            return message
        return f"{message} The images below stay in use."


def _read(request: _ReadRequest) -> _ReadResult:
    path = request.source.path
    if request.is_new and path and (shapes := list_variables(path)):
        return _ReadResult(request, shapes, None, [])
    data = read(request.source)
    pictures = map(to_picture, data.images[:_PREVIEWED])
    thumbnails = [Png(each, at_least=160, at_most=320) for each in pictures]
    return _ReadResult(request, {}, data, thumbnails)


def _describe(data: Data) -> str:
    first, count = data.images[0], len(data.images)
    is_uniform = all(image.shape == first.shape for image in data.images)
    size = "×".join(map(str, first.shape[:2])) if is_uniform else "mixed sizes"
    kind = "grey" if first.ndim == 2 else "colour"
    return f"{count:,} {kind} image{'s' * (count > 1)}, {size}, {first.dtype}"
