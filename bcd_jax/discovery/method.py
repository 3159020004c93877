"""What `discover` asks of a method."""

import functools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple, Protocol

import numpy as np

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.findings import Finding
from bcd_jax._base.wording import listed, quoted
from bcd_jax.discovery.design import MOST_SAMPLES
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.learners.base import option
from bcd_jax.mechanisms.mechanism import FittedModel
from bcd_jax.tables.table import Table

Say = Callable[[str], None]  # shows how far the work is
_DISAGREEMENT = 0.3  # the spread of an edge's probability over runs that gets a warning


class Found(NamedTuple):
    graphs: GraphDistribution
    findings: Sequence[Finding]
    notes: Sequence[str]
    diagnostics: Mapping[str, Any]
    model: FittedModel | None = None


class Method(Protocol):
    """A subclass of `learners.base.Options`, whose fields become arguments and flags."""

    def find(self, table: Table, known: Constraints, seed: int, pool: Executor, say: Say) -> Found:
        """`pool` has a thread for each core, or fewer where memory is short."""


def restarts_option() -> Any:
    """For a method that pools the samples of independent runs, at least one from each."""
    check = functools.partial(checks.whole, most=MOST_SAMPLES)
    return option(4, "independent runs, which are pooled", check)


def disagreement(
    names: Sequence[str], each: np.ndarray, runs: str, advice: str
) -> tuple[float, list[Finding]]:
    """The largest spread over independent runs [runs, N, N], and a finding if it is too large."""
    spread = np.ptp(each, axis=0)
    pairs = np.argwhere(np.triu(np.maximum(spread, spread.T) > _DISAGREEMENT))
    if not len(pairs):
        return float(spread.max()), []
    which = listed(f"{quoted(names[i])} – {quoted(names[j])}" for i, j in pairs)
    message = (
        f"The {len(each)} {runs} disagree, by up to {spread.max():.2f}, on the edges between "
        f"{which}. Treat those probabilities as rough; {advice}."
    )
    columns = tuple(names[index] for index in np.unique(pairs))
    return float(spread.max()), [Finding("not_converged", columns, message, float(spread.max()))]


def require_complete(table: Table, method: str) -> None:
    """For a method that cannot use incomplete rows."""
    if len(gappy := np.flatnonzero(table.gappy)):
        raise InputError(
            f"{method} needs complete rows, and {listed(quoted(table.names[i]) for i in gappy)} "
            f"{'have' if len(gappy) > 1 else 'has'} missing values: use `method` order, which "
            "takes them, or leave out those rows with `drop_missing`"
        )
