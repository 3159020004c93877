"""Whether a graph's directions merely follow a simple asymmetry of the table.

Each cue gives every variable a number, and with it a rule that directs any edge without looking at
how the variables depend on each other. Entropy and shift are the biases of Schwabe et al.
(arXiv 2509.01621); var- and R²-sortability are from Reisach et al. (2021, 2023).
"""

import math
from typing import NamedTuple

import numpy as np

from bcd_jax.tables.table import Table

_SIGNIFICANCE = 0.05
# With fewer, even a unanimous vote could be chance.
_FEWEST_EDGES = 6
# Closer values are tied, as the variances of standardised columns are after rounding.
_TIE = 1e-3


class Cue(NamedTuple):
    name: str
    values: np.ndarray  # [d]
    cause_is_lower: bool

    def votes(self) -> np.ndarray:
        """[d, d]: 1 where the cue would direct the edge row → column, 0 against, ½ for a tie."""
        rise = self.values - self.values[:, None]
        lead = rise if self.cause_is_lower else -rise
        return np.where(abs(lead) < _TIE, 0.5, lead > 0)


class Agreement(NamedTuple):
    """How a graph with at least one edge lines up with a cue."""

    following: int  # edges that point the cue's way
    opposing: int
    tied: int
    asymmetry: float  # the cause's value less the effect's, averaged over the edges
    sortability: float

    @property
    def verdict(self) -> str:
        """By a two-sided sign test, where there are enough edges for one."""
        decided = self.following + self.opposing
        if decided < _FEWEST_EDGES:
            return "too few" if decided else "tied"
        tail = sum(math.comb(decided, k) for k in range(min(self.following, self.opposing) + 1))
        if 2 * tail / 2**decided > _SIGNIFICANCE:
            return "unrelated"
        return "follows" if self.following > self.opposing else "opposes"


def cues(table: Table) -> list[Cue]:
    """Variance and R², or for a categorical table entropy and, given interventions, shift."""
    if table.kind == "continuous":
        return [
            Cue("variance", log_variances(table.values), cause_is_lower=True),
            Cue("r2", explained_shares(table.values), cause_is_lower=True),
        ]
    observed = table.targets < 0
    baseline = table.values[observed] if observed.any() else table.values
    found = [Cue("entropy", entropies(baseline), cause_is_lower=False)]
    if not observed.all():
        found.append(
            Cue("shift", shifts(table.values, table.targets, baseline), cause_is_lower=False)
        )
    return found


def agreement(cue: Cue, graph: np.ndarray) -> Agreement:
    votes = cue.votes()
    causes, effects = np.nonzero(graph)
    following, opposing, tied = (int((votes[graph] == vote).sum()) for vote in (1, 0, 0.5))
    return Agreement(
        following,
        opposing,
        tied,
        asymmetry=float((cue.values[causes] - cue.values[effects]).mean()),
        sortability=sortability(votes, graph),
    )


def sortability(votes: np.ndarray, graph: np.ndarray) -> float:
    """The mean vote over a DAG's paths, counting a pair once for each length that joins it."""
    lengths, reached = np.zeros(graph.shape), graph
    for _ in graph:
        lengths += reached
        reached = reached @ graph.astype(float) > 0
    return float(np.average(votes, weights=lengths))


def log_variances(values: np.ndarray) -> np.ndarray:
    """To base 10. The columns are scaled first, so that no square overflows."""
    largest = abs(values).max(axis=0)
    return 2 * (np.log10((values / largest).std(axis=0)) + np.log10(largest))


def explained_shares(values: np.ndarray) -> np.ndarray:
    """R² of each column's linear regression on all the others."""
    correlation = np.corrcoef(values / abs(values).max(axis=0), rowvar=False)
    # The ridge keeps a collinear table invertible, with an R² of 1 for the columns involved.
    precision = np.linalg.inv(correlation + 1e-10 * np.eye(len(correlation)))
    return (1 - 1 / precision.diagonal()).clip(0, 1)


def entropies(codes: np.ndarray) -> np.ndarray:
    """Of each column, in nats."""
    shares = (np.unique_counts(column).counts / len(column) for column in codes.T)
    return np.array([-(share * np.log(share)).sum() for share in shares])


def shifts(codes: np.ndarray, targets: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """KL(P' ‖ P) in nats, from each column's `baseline` marginal P to P' under an intervention.

    It is averaged over the interventions, each weighted by its rows.
    """
    levels = codes.max(axis=0) + 1

    def marginals(rows: np.ndarray) -> list[np.ndarray]:
        # Half a row at each level keeps the divergence finite where the baseline never shows one.
        counts = (np.bincount(c, minlength=k) + 0.5 for c, k in zip(rows.T, levels, strict=True))
        return [count / count.sum() for count in counts]

    old = marginals(baseline)
    intervened, rows = np.unique_counts(targets[targets >= 0])
    divergences = [
        [q @ np.log(q / p) for p, q in zip(old, marginals(codes[targets == target]), strict=True)]
        for target in intervened
    ]
    return np.average(divergences, axis=0, weights=rows)
