"""Run blocks of work on a local pool of threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import TypeVar

import joblib
from tqdm import tqdm

Task = TypeVar("Task")
Result = TypeVar("Result")

# Multiply-adds in one block: a few milliseconds. That hides Python's overhead, keeps
# the threads evenly loaded and lets Ctrl-C through.
_BLOCK_WORK = 250_000_000
_this_thread = threading.local()
#: Once this event is set, the context's next task raises ``CancelledError``.
stop_signal: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


def count_threads(n_jobs: int | None) -> int:
    """Return how many threads ``n_jobs`` stands for in the calling thread."""
    if getattr(_this_thread, "in_pool", False):
        return 1
    # Passing None stops joblib from answering 1 to a mere preference for threads.
    backend, configured = joblib.parallel.get_active_backend(prefer=None, require=None)
    if n_jobs is None and configured != -1:  # Dask configures -1 in every worker.
        n_jobs = configured
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, joblib.cpu_count() + 1 + n_jobs)
    # joblib and Dask tell each worker process its share through this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    if share.isdigit():
        return max(1, min(int(share), joblib.cpu_count()))
    return 1 if backend.nesting_level else joblib.cpu_count()


def threads_if_large(n_jobs: int | None, values_per_task: float) -> int | None:
    """Return ``n_jobs``, or 1 for tasks so small that threads would only queue."""
    return n_jobs if values_per_task >= 2**15 else 1


def split(n_items: int, work_per_item: float) -> list[slice]:
    """Cut ``range(n_items)`` into blocks, given an item's cost in multiply-adds."""
    size = _block_size(work_per_item)
    return [slice(at, min(at + size, n_items)) for at in range(0, n_items, size)]


def split_guided(n_items: int, work_per_item: float, n_jobs: int | None) -> list[slice]:
    """Cut as ``split`` does, but start with longer blocks: OpenMP's guided schedule.

    Longer blocks start with a cold cache less often. They grow at most eightfold, and
    not past 4,096 items, which bounds the memory and the wait for Ctrl-C.
    """
    least = _block_size(work_per_item)
    shares = 2 * count_threads(n_jobs) if n_items > least else 1
    edges = [0]
    while left := n_items - edges[-1]:
        size = max(least, min(left // shares, 8 * least, 4096))
        edges.append(edges[-1] + min(size, left))
    return list(map(slice, edges, edges[1:]))


def _block_size(work_per_item: float) -> int:
    return max(1, int(_BLOCK_WORK / max(work_per_item, 1)))


def thread_map(
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Iterator[Result]:
    """Yield ``function(task)`` in order, with only a few results held at a time.

    A single task runs in the caller's thread, and so do calls made from inside a task.
    """
    stop = stop_signal.get()

    def call(task: Task) -> Result:
        if stop is not None:
            if stop.is_set():
                raise CancelledError
            stop_signal.set(stop)  # A pool's thread has a context of its own.
        return function(task)

    n_threads = min(len(tasks), count_threads(n_jobs)) if len(tasks) > 1 else 1
    results = _pooled(call, tasks, n_threads) if n_threads > 1 else map(call, tasks)
    return iter(tqdm(results, total=len(tasks), unit="block")) if verbose else results


def thread_each(
    function: Callable[[Task], object],
    tasks: Sequence[Task],
    n_jobs: int | None = None,
    verbose: bool = False,
) -> None:
    """Run tasks that write their own results."""
    deque(thread_map(function, tasks, n_jobs, verbose), maxlen=0)


def _pooled(
    function: Callable[[Task], Result], tasks: Sequence[Task], n_threads: int
) -> Iterator[Result]:
    pool = ThreadPoolExecutor(
        n_threads, initializer=lambda: setattr(_this_thread, "in_pool", True)
    )
    pending: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            pending.append(pool.submit(function, task))
            if len(pending) > 3 * n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
