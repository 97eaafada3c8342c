"""Results that follow the controls: computed off the event loop, or marked as stale."""

import asyncio
import re
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Generic, TypeVar

from nicegui import background_tasks, ui

from .. import ParameterError
from .._core.errors import as_python
from .._core.threads import stop_signal
from ._widgets import Wording

Request = TypeVar("Request")
Result = TypeVar("Result")
#: Writes a file at a path.
Writer = Callable[[Path], object]

# A job may run this long although a newer one is waiting, so that the results keep up
# with a moving slider.
_GRACE_SECONDS = 0.25
_warnings: ContextVar[list[Exception]] = ContextVar("warnings")


@contextmanager
def warnings_on_page() -> Iterator[None]:
    """Hand each warning to the job that raised it."""
    with warnings.catch_warnings(action="always", category=UserWarning):
        show_in_terminal = warnings.showwarning

        def route(message: Warning, *where: Any) -> None:
            if isinstance(message, UserWarning) and _warnings.get(None) is not None:
                _warnings.get().append(message)
            else:
                show_in_terminal(message, *where)

        warnings.showwarning = route  # type: ignore[assignment]
        yield


@contextmanager
def images_from(first: int) -> Iterator[None]:
    """Add ``first`` to the image numbers in errors, which count within a slice."""
    try:
        yield
    except ParameterError as error:
        if isinstance(index := error.settings.get("index"), int):
            error.settings["index"] = first + index
        raise


class Progress:
    """What is being computed and for how long, with a button that stops it."""

    def __init__(self) -> None:
        self._busy: dict[Worker, float] = {}
        self._label = ui.label().classes("status").props("role=status")
        self._button = ui.button("Stop", on_click=self._stop, color="accent")
        self._button.props("flat no-caps dense")
        self._bar = ui.linear_progress(show_value=False, size="3px", color="accent")
        self._bar.props("indeterminate").classes("progress")
        ui.timer(0.5, self._refresh)
        ui.context.client.on_disconnect(self._stop)

    def set(self, worker: "Worker", *, is_busy: bool) -> None:
        """Record that a worker has started a job, or has none."""
        self._busy.pop(worker, None)
        if is_busy:
            self._busy[worker] = time.monotonic()
        self._refresh()

    def _stop(self) -> None:
        for worker in self._busy:
            worker.stop()

    def _refresh(self) -> None:
        now = time.monotonic()
        worker, start = next(iter(self._busy.items()), (None, now))
        # Animating the bar for a quick job would only delay its result.
        self._bar.visible = self._button.visible = is_slow = now - start > 0.5
        elapsed = f" {now - start:.0f} s" if is_slow else ""
        self._label.text = f"{worker.stage}…{elapsed}" if worker else "Ready"


class Worker(Generic[Request, Result]):
    """Computes the newest request on a thread, and abandons any older one.

    ``compute`` must depend on the request alone. A result stays on the page until
    another replaces it, and is stale unless it is for the request that is wanted.
    Errors and warnings appear where the worker is created, in ``wording``'s terms.
    """

    def __init__(
        self,
        progress: Progress,
        stage: str,
        compute: Callable[[Request], Result],
        show: Callable[[Result], None],
        wording: Wording = as_python,
        on_error: Callable[[str], str] = str,
    ) -> None:
        self.stage, self._progress, self._wording = stage, progress, wording
        self._compute, self._show, self._on_error = compute, show, on_error
        self._wanted: Request | None = None
        self._waiting: Request | None = None
        self._shown: Request | None = None
        self._panels: list[ui.element] = []
        self._buttons: list[ui.button] = []
        self._stop, self._is_busy = threading.Event(), False
        self._abandoned: asyncio.Future | None = None
        self._notice = ui.label().classes("notice").props("role=alert")

    def watch(self, panel: ui.element, *buttons: ui.button) -> None:
        """Mark a panel, and disable some buttons, whenever the result is stale."""
        self._panels.append(panel)
        self._buttons += buttons
        self._mark_if_stale()

    def want(self, request: Request) -> None:
        """Record what the controls ask for, without computing it."""
        self._wanted = request
        self._mark_if_stale()

    def follow(self, request: Request) -> None:
        """Compute what the controls ask for, unless it is shown or under way."""
        if request != self._wanted or not (self._is_busy or request == self._shown):
            self.want(request)
            self.submit(request)

    def submit(self, request: Request) -> None:
        """Compute a request, and show its result."""
        self._waiting = request
        if not self._is_busy:
            self._is_busy = True
            background_tasks.create(self._run_pending())

    def stop(self) -> None:
        """Abandon the job that is under way."""
        self._stop.set()

    def notify(self, text: str) -> None:
        """Show a message. An empty one clears the notice."""
        self._notice.text = text

    def _mark_if_stale(self) -> None:
        is_stale = self._shown not in (None, self._wanted)
        for panel in self._panels:
            panel.classes(**{"add" if is_stale else "remove": "stale"})
        for button in self._buttons:
            button.enabled = self._shown is not None and not is_stale

    async def _run_pending(self) -> None:
        try:
            while (request := self._waiting) is not None:
                self._waiting, self._stop = None, threading.Event()
                self._progress.set(self, is_busy=True)
                outcome = await self._outcome(request)
                if self._notice.is_deleted:
                    return
                if outcome is not None:
                    with self._notice.client:
                        self._present(request, *outcome)
        finally:
            self.stop()  # The server may be shutting down.
            self._is_busy = False
            if not self._notice.is_deleted:
                self._progress.set(self, is_busy=False)

    async def _outcome(self, request: Request) -> tuple[Result | None, str] | None:
        """Return the result, if any, with a message; or None for an abandoned job."""
        work = asyncio.to_thread(self._compute_with_messages, request, self._stop)
        job = asyncio.create_task(work)
        while not (await asyncio.wait([job], timeout=_GRACE_SECONDS))[0]:
            if self._waiting is not None:
                self.stop()
            # A stopped job runs on to the end of its block. Allow only one such job.
            if self._stop.is_set() and (not self._abandoned or self._abandoned.done()):
                self._abandoned = job
                break
        return None if self._stop.is_set() else job.result()

    def _compute_with_messages(
        self, request: Request, stop: threading.Event
    ) -> tuple[Result | None, str]:
        stop_signal.set(stop)
        _warnings.set(problems := list[Exception]())
        try:
            result = self._compute(request)
        except Exception as error:  # Every error must reach the page.
            return None, self._describe_problem(error)
        return result, " ".join(dict.fromkeys(map(self._describe_problem, problems)))

    def _present(self, request: Request, result: Result | None, message: str) -> None:
        if result is not None:
            self.notify(message)
            self._show(result)
            self._shown = request
            self._mark_if_stale()
        elif self._waiting is None:
            self.notify(self._on_error(message))

    def _describe_problem(self, problem: Exception) -> str:
        cause = problem.__cause__
        if isinstance(problem, Warning) and isinstance(cause, ParameterError):
            problem = cause
        if not isinstance(problem, ParameterError):
            return str(problem) or repr(problem)
        # A last sentence in brackets is advice for programmers.
        return re.sub(r"(?<=\.) \([^()]*\.\)$", "", problem.worded(self._wording))


def saver(progress: Progress) -> Callable[[tuple[str, Writer]], None]:
    """Return a function that downloads a file, given its name and its writer."""
    worker = Worker(progress, "Saving", _write, lambda file: ui.download.content(*file))
    return worker.submit


def _write(request: tuple[str, Writer]) -> tuple[bytes, str]:
    name, write = request
    with TemporaryDirectory() as folder:
        write(path := Path(folder, name))
        return path.read_bytes(), name
