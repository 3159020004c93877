"""What `discover` asks of a method."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple, Protocol

import numpy as np

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.findings import Finding
from bcd_jax._base.machine import require_memory
from bcd_jax._base.wording import listed, quoted
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.learners.base import option
from bcd_jax.mechanisms.mechanism import FittedModel
from bcd_jax.mechanisms.regression import RegressionEvidence, working_bytes
from bcd_jax.tables.limits import MAX_ROWS
from bcd_jax.tables.table import NOMINAL, Table

SAMPLES = 2000  # graphs that a posterior keeps
_DISAGREEMENT = 0.3  # the spread of an edge's probability over runs that gets a warning


@dataclasses.dataclass(frozen=True)
class Task:
    table: Table
    known: Constraints
    seed: int
    pool: Executor  # a thread for each core, or fewer where memory is short
    say: Callable[[str], None]  # shows how far the work is

    def regression(self, raw_scales: bool) -> RegressionEvidence:
        """The evidence of regressions on this table, or an error if it is too large for them."""
        rows, columns = self.table.values.shape
        require_memory(
            working_bytes(self.table, 1),
            f"{rows:,} rows of {columns} columns need about",
            "use a random sample of the rows, or `ignore` some columns",
        )
        if self.table.observations > MAX_ROWS:
            # Their log-likelihood is summed in float32, whose error would then pass for edges.
            raise InputError(
                f"the counts add up to {self.table.observations:,} rows, and the limit is "
                f"{MAX_ROWS:,} unless all columns are nominal: use the counts of a sample"
            )
        return RegressionEvidence(self.table, self.pool, raw_scales)

    def graphs(
        self,
        samples: Mapping[str, np.ndarray],
        probabilities: Mapping[str, np.ndarray] | None = None,
    ) -> GraphDistribution:
        names, before = self.table.names, self.known.before
        return GraphDistribution.from_samples(names, samples, probabilities, before)


class Found(NamedTuple):
    graphs: GraphDistribution
    findings: Sequence[Finding]
    notes: Sequence[str]
    diagnostics: Mapping[str, Any]
    model: FittedModel | None = None


class Method(Protocol):
    """A subclass of `learners.base.Options`, whose fields become arguments and flags."""

    def find(self, task: Task) -> Found: ...


def table_bytes(table: Table, threads: int) -> int:
    """An upper estimate of what this many threads need to score families on the table."""
    rows, columns = table.values.shape
    if all(column.kind == NOMINAL for column in table.columns):
        # Counting takes a copy of the table, and in each thread a few codes for every row.
        return 8 * rows * (columns + 8 * threads)
    return working_bytes(table, threads)


def restarts_option() -> Any:
    """For a method that pools the samples of independent runs, at least one from each."""
    check = functools.partial(checks.whole, most=SAMPLES)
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
