"""Pictures on the page, which the browser fetches as PNG files."""

import io
import math
import secrets
from collections import deque
from weakref import WeakValueDictionary

import numpy as np
from fastapi import APIRouter, Response
from nicegui import ui
from PIL import Image

router = APIRouter()
_live_pngs: WeakValueDictionary[str, "Png"] = WeakValueDictionary()


class Png:
    """An 8-bit picture, served at ``url`` for as long as this object lives.

    A small one is enlarged to square pixels, and a large one is reduced.
    """

    def __init__(
        self, picture: np.ndarray, *, at_least: int = 480, at_most: int = 2048
    ) -> None:
        image = Image.fromarray(picture)
        zoom = math.ceil(at_least / max(image.size))
        size = image.width * zoom, image.height * zoom
        image = image.resize(size, Image.Resampling.NEAREST)
        image.thumbnail((at_most, at_most))
        # Over loopback, compression would cost more time than it saves.
        image.save(file := io.BytesIO(), "PNG", compress_level=0)
        self.content = file.getvalue()
        name = f"{secrets.token_hex(16)}.png"
        self.url, _live_pngs[name] = f"/pictures/{name}", self


@router.get("/pictures/{name}")
async def _send(name: str) -> Response:
    if (png := _live_pngs.get(name)) is None:
        return Response(status_code=404)
    return Response(png.content, media_type="image/png")


class Picture(ui.element):
    """A picture with a title, room for ``tools`` beside it, and marks over it."""

    def __init__(self, title: str) -> None:
        super().__init__("figure")
        self._recent: deque[Png] = deque(maxlen=4)  # The browser may lag behind.
        with self.classes("card picture"):
            with ui.element("figcaption"):
                with ui.element().classes("words"):
                    ui.label(title).classes("title")
                    self._note = ui.label().classes("note")
                self.tools = ui.element()
                enlarge_button(title)
            with ui.element().classes("frame"):
                self._image = ui.element("img")
                self._image.props["alt"] = title
                with ui.element("svg") as self._overlay:
                    self._marks = ui.element("path")

    def show(self, png: Png, note: str) -> None:
        """Show a picture, with a note beside the title."""
        self._note.text = note
        self._recent.append(png)
        _set(self._image, "src", png.url)

    def overlay(self, shape: tuple[int, ...], path: str) -> None:
        """Draw an SVG path, in the pixels of an image of this shape."""
        _set(self._overlay, "viewBox", f"0 0 {shape[1]} {shape[0]}")
        _set(self._marks, "d", path)


def enlarge_button(title: str) -> None:
    """Add the button that enlarges the ``enlargeable`` element around it."""
    button = ui.button(icon="fullscreen", color="grey-7").classes("enlarge")
    button.props("flat dense").props["aria-label"] = f"Enlarge {title}"


def _set(element: ui.element, name: str, value: str) -> None:
    if element.props.get(name) != value:  # Setting it would send it again.
        element.props[name] = value
