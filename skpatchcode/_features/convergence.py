"""One ``ConvergenceWarning`` for a call, however many batches CG codes in it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from sklearn.exceptions import ConvergenceWarning

from .._steps.encoders.cg import CGSparseCoder
from .batches import Pooler
from .steps import last_step, with_last_step
from .stepwise import StepwisePooler


class _CountingCoder(CGSparseCoder):
    """Counts the unfinished rows of each block, where its base would warn of them."""

    counts: list[int]

    def _warn_unfinished(self, n_unfinished: int, n_rows: int) -> None:
        self.counts.append(n_unfinished)


@contextmanager
def one_warning(pooler: Pooler) -> Iterator[Pooler]:
    """Yield a pooler that keeps quiet, and warn for all of its batches afterwards.

    Catching the warnings instead would change the filters of every thread.
    """
    if not (
        isinstance(pooler, StepwisePooler)
        and type(last := last_step(pooler.encoder)) is CGSparseCoder
    ):
        yield pooler
        return
    coder = _CountingCoder()
    coder.__dict__.update(last.__dict__)  # It shares the fitted tables.
    coder.counts = []
    yield replace(pooler, encoder=with_last_step(pooler.encoder, coder))
    if unfinished := sum(coder.counts):
        warnings.warn(
            f"{unfinished} patches did not converge in max_iter={coder.max_iter} "
            "steps. Raise the encoder's max_iter or tol.",
            ConvergenceWarning,
            stacklevel=3,
        )
