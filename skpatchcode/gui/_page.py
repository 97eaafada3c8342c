"""The page: a header, and tabs that share one set of images."""

from importlib.resources import files
from pathlib import Path

from nicegui import ui

from ._codec_tab import CodecTab
from ._data_tab import DataTab
from ._points_tab import PointsTab
from ._restore_tab import RestoreTab
from ._script import script
from ._source import Data
from ._work import Progress

LOGO = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 11 11">'
    '<path fill="#8c9eff" d="M0 0h3v3H0zM8 0h3v3H8zM0 8h3v3H0zM4 8h3v3H4zM8 4h3v3H8z"/>'
    '<path fill="#ff9d00" d="M4 4h3v3H4z"/></svg>'
)
_IMAGE_TABS = {"Restore": RestoreTab, "Interest points": PointsTab}


class Page:
    """One visitor's page. ``scratch`` is a folder for uploads."""

    def __init__(self, path: Path | None, scratch: Path) -> None:
        own = files(__package__)
        ui.colors(primary="#3d5afe", accent="#ff9d00")
        ui.add_css((own / "style.css").read_text())
        ui.add_head_html(f"<script>{(own / 'pictures.js').read_text()}</script>")
        with ui.element("header").classes("top"):
            ui.html(LOGO, sanitize=False).classes("logo")
            ui.label("skpatchcode").classes("brand")
            with ui.tabs().props("no-caps indicator-color=accent") as tabs:
                for name in "Data", "Codec", *_IMAGE_TABS, "Python":
                    ui.tab(name)
            self._title = ui.label("No images").classes("source")
            progress = Progress()
        self._tabs, self._image_tabs = tabs, {}
        with ui.tab_panels(tabs, value="Codec", animated=False):
            with ui.tab_panel("Codec"):
                self._codec = CodecTab(progress, self._refresh_script)
            for name, kind in _IMAGE_TABS.items():
                with ui.tab_panel(name):
                    self._image_tabs[name] = kind(progress)
            with ui.tab_panel("Python"):
                self._add_script()
            with ui.tab_panel("Data"):
                DataTab(path, scratch, progress, self._set_data)
        tabs.on_value_change(self._refresh_tab)

    def _add_script(self) -> None:
        with ui.element().classes("card script") as card:
            with ui.element("header"):
                ui.label("The Codec tab's result as a script").classes("title")
                copy = ui.button("Copy", icon="content_copy", on_click=self._copy)
                copy.props("unelevated no-caps")
            self._code = ui.code()
            self._code.copy_button.classes("gone")
        self._codec.worker.watch(card)

    def _set_data(self, data: Data | None) -> None:
        if data is None:
            self._tabs.value = "Data"
            return
        self._title.text = data.source.title
        self._codec.set_data(data)
        for tab in self._image_tabs.values():
            tab.set_data(data)
        self._refresh_tab()

    def _refresh_tab(self) -> None:
        if tab := self._image_tabs.get(str(self._tabs.value)):
            tab.update()
        self._refresh_script()

    def _refresh_script(self) -> None:
        if self._tabs.value == "Python" and (run := self._codec.run):
            self._code.content = script(run.data, run.settings)

    def _copy(self) -> None:
        ui.clipboard.write(self._code.content)
        ui.notify("Copied")
