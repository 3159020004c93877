"""What `discover` asks of a method."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple, Protocol

import numpy as np

from bcd_jax._base import checks
from bcd_jax._base.wording import listed, quoted
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.learners.base import option
from bcd_jax.mechanisms.location_scale import LocationScale
from bcd_jax.tables.table import Table

SAMPLES = 2000  # graphs that a posterior keeps
_DISAGREEMENT = 0.3  # the spread of an edge's probability over runs that gets a warning


@dataclasses.dataclass(frozen=True)
class Task:
    table: Table
    known: Constraints
    seed: int
    pool: Executor  # a thread for each core
    say: Callable[[str], None]  # shows how far the work is

    @functools.cached_property
    def used(self) -> np.ndarray:
        """[N, rows]. A variable does not follow its parents in the rows where it is the target."""
        return ~self.table.intervened.T

    @functools.cached_property
    def location_scale(self) -> LocationScale:
        """The evidence for a continuous table, which the method and the model's check share."""
        return LocationScale(self.table.values, self.used, self.pool)


class Found(NamedTuple):
    """As `posterior.from_samples` takes them, by kind of edge."""

    samples: Mapping[str, np.ndarray]
    probabilities: Mapping[str, np.ndarray] | None
    warnings: Sequence[str]
    notes: Sequence[str]
    diagnostics: Mapping[str, Any]


class Method(Protocol):
    """A subclass of `learners.base.Options`, whose fields become arguments and flags."""

    def find(self, task: Task) -> Found: ...


def restarts_option() -> Any:
    """For a method that pools the samples of independent runs, at least one from each."""
    check = functools.partial(checks.whole, most=SAMPLES)
    return option(4, "independent runs, which are pooled", check)


def disagreement(
    names: Sequence[str], each: np.ndarray, runs: str, advice: str
) -> tuple[float, list[str]]:
    """The largest spread over independent runs [runs, N, N], and a warning if it is too large."""
    spread = np.ptp(each, axis=0)
    pairs = np.argwhere(np.triu(np.maximum(spread, spread.T) > _DISAGREEMENT))
    if not len(pairs):
        return float(spread.max()), []
    which = listed(f"{quoted(names[i])} – {quoted(names[j])}" for i, j in pairs)
    return float(spread.max()), [
        f"The {len(each)} {runs} disagree, by up to {spread.max():.2f}, on the edges between "
        f"{which}. Treat those probabilities as rough; {advice}."
    ]
