"""What the tabs that work on one image share."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from nicegui import ui

from ._pictures import Picture, Png
from ._source import Data
from ._widgets import ControlGroup, Values, section
from ._work import Progress, Worker, Writer, images_from, saver


class ImageView(NamedTuple):
    """A tab's pictures of an image of some shape, each with a note."""

    shape: tuple[int, ...]
    pictures: list[tuple[Png, str]]
    #: An SVG path over the first picture.
    marks: str = ""
    write: Writer | None = None


class ImageTab(ABC):
    """Controls, and pictures of the chosen image that follow them."""

    heading: str
    stage: str
    titles: tuple[str, ...]

    def __init__(self, progress: Progress) -> None:
        self._data: Data | None = None
        self._write: Writer | None = None
        self._form = form = ControlGroup(self.update)
        with ui.element("aside"), section(self.heading):
            self._shown = form.select("shown", "Image", {})
            buttons = self._add_controls(form)
        with ui.element().classes("results"):
            self._worker = Worker(
                progress, self.stage, self._compute, self._show, form.word
            )
            self._saver = saver(progress)
            with ui.element().classes("views enlargeable") as outcome:
                self._pictures = [Picture(title) for title in self.titles]
        self._worker.watch(outcome, *buttons)

    def set_data(self, data: Data) -> None:
        """Offer other images."""
        self._data = data
        self._form.offer(self._shown, data.names)
        self._form.set_data_range(data.data_range)

    def update(self) -> None:
        """Bring the pictures up to date."""
        if self._data is not None:
            self._worker.follow((self._data, self._form.values()))

    @abstractmethod
    def _add_controls(self, form: ControlGroup) -> list[ui.button]:
        """Add the controls, and return the buttons that need a current result."""

    @staticmethod
    @abstractmethod
    def _view(image: np.ndarray, values: Values) -> ImageView:
        """Process an image as the controls say."""

    def _compute(self, request: tuple[Data, Values]) -> ImageView:
        data, values = request
        with images_from(values["shown"]):
            return self._view(data.images[values["shown"]], values)

    def _show(self, view: ImageView) -> None:
        self._write = view.write
        for picture, (png, note) in zip(self._pictures, view.pictures, strict=True):
            picture.show(png, note)
        self._pictures[0].overlay(view.shape, view.marks)

    def _save(self, name: str) -> None:
        if self._write is not None:
            self._saver((name, self._write))
