"""The runs so far, as quality against size."""

from collections import defaultdict
from itertools import cycle
from typing import NamedTuple

from nicegui import events, ui

from ._experiment import Run
from ._pictures import enlarge_button
from ._widgets import ControlGroup, Values, Wording

_METRICS = {"snr": "SNR", "snrl": "SNRL"}
_SIZES = {
    "compression_ratio": ("Compression", "Compression ratio (%)", 100),
    "storage_ratio": ("Storage", "Storage ratio (%)", 100),
    "bits_per_pixel": ("Bits", "Bits per pixel", 1),
}
_COLOURS = ["#3d5afe", "#f08c00", "#0ca678", "#d6336c", "#7048e8", "#1098ad", "#5c940d"]


class Point(NamedTuple):
    """What the chart keeps of a run."""

    settings: Values
    #: The names of the settings that a line may follow, in order of preference.
    levels: list[str]
    statistics: dict[str, float]


class Line(NamedTuple):
    """Points that differ in one setting only, sorted by that setting."""

    level: str
    points: list[Point]


class Curve:
    """A chart of the runs that had the same test images as the latest."""

    def __init__(self, wording: Wording) -> None:
        self._wording, self._form = wording, ControlGroup(self._draw)
        self._by_test_set: dict[str, list[Point]] = defaultdict(list)
        self._points: list[Point] = []
        self._latest: Point | None = None
        self._entries: list[tuple[str, str]] = []
        with ui.element().classes("card curve enlargeable"):
            with ui.element("header"):
                title = ui.label("Runs").classes("title hinted")
                title.tooltip("Scroll to zoom. Click a point to remove it.")
                self._form.toggle("metric", "Quality", _METRICS)
                self._form.toggle("size", "Size", {k: v[0] for k, v in _SIZES.items()})
                ui.button("Clear", on_click=self._clear).props("flat no-caps dense")
                enlarge_button("Runs")
            self._chart = ui.echart({}, renderer="svg")
            self._chart.on("componentClick", self._remove, ["seriesIndex", "dataIndex"])
            self._legend = ui.element().classes("legend")

    def add(self, run: Run) -> None:
        """Add a run."""
        settings = run.settings
        # The key is text, so that it does not keep the images or the upload in memory.
        key = repr((run.data.source, settings.dictionary.n_test))
        self._points = self._by_test_set[key]
        values = settings.encoding | settings.chopping
        levels = [name for name, value in values.items() if not isinstance(value, str)]
        self._latest = Point(settings.used(len(run.atoms)), levels, run.statistics)
        if all(point.settings != self._latest.settings for point in self._points):
            self._points.append(self._latest)
        self._draw()

    def _clear(self) -> None:
        self._points[:] = [self._latest] if self._latest else []
        self._draw()

    def _remove(self, event: events.GenericEventArguments) -> None:
        line = join_points(self._points)[event.args["seriesIndex"]]
        self._points.remove(line.points[event.args["dataIndex"]])
        self._draw()

    def _draw(self) -> None:
        metric, size = self._form.values().values()
        _, title, factor = _SIZES[size]

        def place(point: Point) -> list[float]:
            statistics = point.statistics
            return [round(factor * statistics[size], 3), round(statistics[metric], 2)]

        lines = join_points(self._points)
        legend = list(zip(name_lines(lines, self._wording), cycle(_COLOURS)))
        series: list[Values] = [
            {
                "type": "line",
                "name": name,
                "color": colour,
                "symbolSize": 8,
                "encode": {"tooltip": [0, 1]},
                "data": [
                    {"name": self._wording(level, p.settings[level]), "value": place(p)}
                    for p in points
                ],
            }
            for (level, points), (name, colour) in zip(lines, legend, strict=True)
        ]
        ring = {
            "type": "scatter",
            "data": [place(self._latest)] if self._latest else [],
            "symbolSize": 18,
            "silent": True,
            "itemStyle": {"color": "none", "borderColor": "#182033", "borderWidth": 2},
        }
        axis = {"type": "value", "nameLocation": "middle", "nameGap": 28}
        zoom = {"type": "inside", "filterMode": "none"}
        self._chart.options.update(
            animation=False,
            grid={"left": 48, "right": 16, "top": 12, "bottom": 42},
            tooltip={"confine": True},
            dataZoom=[zoom | {"xAxisIndex": 0}, zoom | {"yAxisIndex": 0}],
            xAxis=axis | {"name": title},
            yAxis=axis | {"name": f"{_METRICS[metric]} (dB)", "scale": True},
            series=[*series, ring],
        )
        if legend != self._entries:
            self._entries = legend
            with self._legend.clear():  # ECharts' legend would cover the plot.
                for name, colour in legend:
                    ui.label(name).style(f"--line: {colour}")


def join_points(points: list[Point]) -> list[Line]:
    """Join points that differ in one level only, the longest lines first."""
    candidates = defaultdict(list)
    for point in points:
        for level in point.levels:
            candidates[level, repr(point.settings | {level: None})].append(point)
    lines, left = [], {id(point) for point in points}
    while left:
        free = (
            Line(level, [point for point in members if id(point) in left])
            for (level, _), members in candidates.items()
        )
        line = max(free, key=lambda each: len(each.points))
        left -= set(map(id, line.points))
        lines.append(line)
    # Sorted by their first runs, the lines keep their colours as points are added.
    lines.sort(key=lambda line: points.index(line.points[0]))
    return [
        Line(level, sorted(own, key=lambda point: point.settings[level]))
        for level, own in lines
    ]


def name_lines(lines: list[Line], wording: Wording) -> list[str]:
    """Name each line by its encoder, and by what sets it apart from the others."""
    fixed = [points[0].settings | {level: ...} for level, points in lines]
    names = []
    for own in fixed:
        words = [
            wording(name, value)
            for name, value in own.items()
            if name != "encoder"
            and value is not ...
            and value is not False
            and any(other.get(name, value) != value for other in fixed)
        ]
        names.append(", ".join([wording("encoder", own["encoder"]), *words]))
    return names
