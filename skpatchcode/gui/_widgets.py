"""The controls that the tabs are made of."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from nicegui import ui

from .._core.errors import as_python

#: The most images that a list offers, and so the most test images.
MAX_CHOICES = 1000
#: Controls' values by name, as keywords.
Values = dict[str, Any]
#: Describes a parameter in the page's terms; see ``ParameterError.worded``.
Wording = Callable[[str, object], str]


class NumberSlider(ui.element):
    """A slider with a field for typing. With a step of None, it is logarithmic.

    Its value is the user's choice, or else the default, held within the limits. So a
    choice comes back when the limits allow it again.
    """

    def __init__(
        self, label: str, step: float | None, hint: str, on_change: Callable[[], None]
    ) -> None:
        super().__init__()
        self._step, self._on_change, self._is_syncing = step, on_change, False
        self.chosen: float | None = None
        with self.classes("knob"):
            _caption(label, hint)
            self._field = ui.number(format="%g", on_change=self._typed)
            self._field.props("dense borderless debounce=300")
            self._field.props.update({"aria-label": label, "step": step or "any"})
            for event in "blur", "keyup.enter":
                self._field.on(event, self._leave_field, [])
            self._slider = ui.slider(min=0, max=1, step=step or 0.01).props("dense")
            self._slider.props["aria-label"] = label
            self._slider.on_value_change(self._slid)

    @property
    def value(self) -> float:
        """The number in use."""
        value = self._default if self.chosen is None else self.chosen
        value = min(max(value, self._low), self.high)
        return round(value) if self._step == 1 else value

    def limit(self, default: float, low: float, high: float) -> None:
        """Set the default and the limits, without reporting a change."""
        self._default, self._low, self.high = default, low, high
        self._field.props.update(min=low, max=high)
        self._slider.props.update(min=self._position(low), max=self._position(high))
        self._sync(field=True)

    def _position(self, value: float) -> float:
        return value if self._step else math.log10(value)

    def _slid(self) -> None:
        if not self._is_syncing and (at := self._slider.value) is not None:
            self._choose(at if self._step else float(f"{10**at:.3g}"), field=True)

    def _typed(self) -> None:
        if self._is_syncing or (value := self._field.value) is None:
            return
        # Outside the limits a number may be half typed, as 1 is for 16 or for 1e-5.
        if not self._field.out_of_limits:
            self._choose(value, field=False)
        elif self._step and value > self.high:
            self._choose(self.high, field=True)

    def _leave_field(self) -> None:
        self._field.sanitize()
        self._sync(field=True)

    def _choose(self, value: float, *, field: bool) -> None:
        self.chosen = value
        self._sync(field=field)
        self._on_change()

    def _sync(self, *, field: bool) -> None:
        self._is_syncing = True
        self._slider.value = self._position(self.value)
        if field:
            self._field.value = self.value
            self._field.update()
        self._is_syncing = False


_Control = NumberSlider | ui.toggle | ui.switch | ui.select | ui.input
_ControlT = TypeVar("_ControlT", bound=_Control)


class _Entry(NamedTuple):
    label: str
    control: _Control
    #: The control applies only while each control named here has one of these values.
    conditions: dict[str, tuple[object, ...]]


class ControlGroup:
    """Named controls that all report to one function."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change, self._is_quiet = on_change, False
        self._entries: dict[str, _Entry] = {}
        self._conditions: dict[str, tuple[object, ...]] = {}
        self._unit_sliders: list[tuple[NumberSlider, float]] = []
        self._data_range = 0.0

    def values(self) -> Values:
        """Return the values of the controls that apply."""
        now = {name: entry.control.value for name, entry in self._entries.items()}
        return {
            name: now[name]
            for name, entry in self._entries.items()
            if all(now[other] in among for other, among in entry.conditions.items())
        }

    def word(self, name: str, value: object) -> str:
        """Describe a parameter by its control's label, and count images from 1."""
        if name == "index" and isinstance(value, int):
            return str(value + 1)
        if name not in self._entries:
            return as_python(name, value)
        label, control, _ = self._entries[name]
        if value is ... or value is True:
            return label
        if isinstance(value, tuple):
            value = " × ".join(map(str, value))
        elif isinstance(value, float):
            value = f"{value:g}"
        return f"{label} = {getattr(control, 'options', {}).get(value, value)}"

    def set_data_range(self, data_range: float) -> None:
        """Reset the sliders in image units, if the new images are on another scale."""
        if not self._data_range / 4 < data_range < self._data_range * 4:
            self._data_range = data_range
            for slider, share in self._unit_sliders:
                slider.chosen = None
                levels = (float(f"{data_range * x:.2g}") for x in (share, 1e-3, 10))
                slider.limit(*levels)

    @contextmanager
    def quiet(self) -> Iterator[None]:
        """Set controls without reporting it."""
        self._is_quiet = True
        try:
            yield
        finally:
            self._is_quiet = False

    @contextmanager
    def only_for(self, name: str, *values: object) -> Iterator[None]:
        """Add controls that show, and apply, while another has one of these values."""
        outer, self._conditions = self._conditions, self._conditions | {name: values}
        with ui.element().classes("group") as group:
            yield
        control = self._entries[name].control
        group.bind_visibility_from(control, "value", lambda value: value in values)
        self._conditions = outer

    def toggle(self, name: str, label: str, options: dict, hint: str = "") -> ui.toggle:
        """Add a row of buttons, with the first one chosen."""
        _caption(label, hint)
        toggle = ui.toggle(options, value=next(iter(options)), on_change=self._changed)
        toggle.props.update({"role": "group", "aria-label": label})
        return self._add(name, label, toggle.props("no-caps unelevated spread dense"))

    def switch(self, name: str, label: str, *, value: bool = False) -> ui.switch:
        """Add a switch."""
        switch = ui.switch(label, value=value, on_change=self._changed)
        return self._add(name, label, switch.props("dense"))

    def select(self, name: str, label: str, options: dict) -> ui.select:
        """Add a list, with the first entry chosen."""
        first = next(iter(options), None)
        select = ui.select(options, label=label, value=first, on_change=self._changed)
        return self._add(name, label, select.props("dense outlined options-dense"))

    def text(self, name: str, label: str, example: str) -> ui.input:
        """Add a line of text."""
        line = ui.input(label, placeholder=example, on_change=self._changed)
        return self._add(name, label, line.props("dense outlined debounce=500"))

    def slider(
        self,
        name: str,
        label: str,
        default: float,
        limits: tuple[float, float],
        hint: str = "",
        step: float | None = 1,
    ) -> NumberSlider:
        """Add a slider with a field for an exact value."""
        slider = NumberSlider(label, step, hint, self._changed)
        slider.limit(default, *limits)
        return self._add(name, label, slider)

    def level(self, name: str, label: str, share: float, hint: str = "") -> None:
        """Add a slider in the images' units, which starts at a share of their range."""
        hint = f"In the images' units. {hint}"
        slider = self.slider(name, label, 1, (1, 10), hint, None)
        self._unit_sliders.append((slider, share))

    def offer(self, select: ui.select, names: list[str]) -> None:
        """List images by name, keeping the choice if it is still there."""
        options = dict(enumerate(names[:MAX_CHOICES]))
        if options != select.options:
            with self.quiet():
                kept = select.value if select.value in options else 0
                select.set_options(options, value=kept)

    def _add(self, name: str, label: str, control: _ControlT) -> _ControlT:
        self._entries[name] = _Entry(label, control, self._conditions)
        return control

    def _changed(self) -> None:
        if not self._is_quiet:
            self._on_change()


def section(title: str) -> ui.element:
    """Start a titled group of controls."""
    with ui.element("section") as group:
        ui.label(title).classes("heading")
    return group


def button(label: str, icon: str, on_click: Callable[[], object]) -> ui.button:
    """Add an outlined button."""
    return ui.button(label, icon=icon, on_click=on_click).props("outline no-caps dense")


def _caption(label: str, hint: str) -> None:
    caption = ui.label(label).classes("caption")
    if hint:
        caption.classes("hinted").tooltip(hint)
