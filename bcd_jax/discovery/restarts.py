"""Independent runs of a learner: their threads, their progress, and the pooling of their graphs."""

import itertools
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.findings import Finding
from bcd_jax._base.machine import cores
from bcd_jax._base.wording import listed, quoted
from bcd_jax.discovery.design import Design
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.kinds import with_union
from bcd_jax.tables.table import Table

T = TypeVar("T")

_DISAGREEMENT = 0.3  # the spread of an edge's probability over runs that gets a warning


def train_restarts(
    runs: Sequence[Iterable[T | None]],
    needed: Callable[[int], float],
    say: Callable[[int], None],
) -> list[T]:
    """The outcome of each run, from as many threads as there is memory for.

    Args:
        runs: Generators, which yield None after each round and then their outcome.
        needed: The bytes that so many runs need at a time.
        say: Gets the number of rounds so far.
    """
    done, abandoned = itertools.count(1), threading.Event()

    def finish(run: Iterable[T | None]) -> T | None:
        for outcome in run:
            if outcome is not None or abandoned.is_set():
                return outcome
            say(next(done))
        raise AssertionError("a run ended without an outcome")

    with cores(needed) as pool:
        try:
            return [outcome for outcome in pool.map(finish, runs) if outcome is not None]
        finally:
            # Ctrl-C, or the error of one run, reaches only this thread.
            abandoned.set()


def pool_restarts(
    design: Design, samples: Mapping[str, np.ndarray], advice: str
) -> tuple[GraphDistribution, float, list[Finding]]:
    """One distribution from graphs [restarts, samples, N, N] of each kind, and `disagreement`."""
    names, each = design.table.names, with_union(samples)["any"].mean(axis=1)
    pooled = {kind: np.concatenate(graphs) for kind, graphs in samples.items()}
    graphs = GraphDistribution.from_samples(names, pooled, before=design.known.before)
    return graphs, *disagreement(names, each, "restarts", advice)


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
