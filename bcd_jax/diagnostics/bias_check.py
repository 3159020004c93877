"""Whether a graph's directions merely follow a simple asymmetry of the table.

Each cue gives a number to the columns for which it means something, and with it a rule that directs
any edge between two of them without looking at how they depend on each other. Entropy and shift are
the biases of Schwabe et al. (arXiv 2509.01621); var- and R²-sortability are from Reisach et al.
(2021, 2023). Throughout, a row counts as often as it was seen.
"""

import math
from typing import NamedTuple

import numpy as np

from bcd_jax.tables.table import CONTINUOUS, Table

_SIGNIFICANCE = 0.05
# With fewer, even a unanimous vote could be chance.
_FEWEST_EDGES = 6
# Closer values are tied, as the variances of standardised columns are after rounding.
_TIE = 1e-3


class Cue(NamedTuple):
    name: str
    values: np.ndarray  # [d], NaN for the columns that it does not cover
    cause_is_lower: bool

    @property
    def covers(self) -> np.ndarray:
        return ~np.isnan(self.values)

    def edges(self, graph: np.ndarray) -> np.ndarray:
        """The part of the graph that joins columns it covers."""
        return graph & self.covers & self.covers[:, None]

    def votes(self) -> np.ndarray:
        """[d, d]: 1 where the cue would direct the edge row → column, 0 against, ½ for a tie."""
        rise = self.values - self.values[:, None]
        lead = rise if self.cause_is_lower else -rise
        return np.where(abs(lead) < _TIE, 0.5, lead > 0)


class Agreement(NamedTuple):
    """How the edges that a cue covers, one or more, line up with it."""

    following: int  # edges that point the cue's way
    opposing: int
    tied: int
    asymmetry: float  # the cause's value less the effect's, averaged over the edges
    sortability: float

    @property
    def edges(self) -> int:
        return self.following + self.opposing + self.tied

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
    """Those that cover two columns or more.

    Variance and R² are for numbers; entropy and, given interventions, shift are for levels. No cue
    covers a context column, since the method did not choose the direction of its edges.
    """
    numeric = np.array([c.kind == CONTINUOUS or bool(c.amounts) for c in table.columns])
    variance, r2, entropy, shift = np.full((4, len(table.columns)), np.nan)
    if numeric.any():
        numbers = table.numbers()[:, numeric]
        variance[numeric] = log_variances(numbers, table.weights)
        r2[numeric] = explained_shares(numbers, table.weights)
    untouched = np.flatnonzero(~table.intervened.any(axis=1))
    target_rows = [np.flatnonzero(rows) for rows in table.intervened.T if rows.any()]
    for index, column in enumerate(table.columns):
        if column.kind != CONTINUOUS:
            baseline, *experiments = _level_counts(table, index, [untouched, *target_rows])
            if not baseline.any():
                (baseline,) = _level_counts(table, index, [np.arange(len(table.values))])
            entropy[index], shift[index] = entropy_of(baseline), shift_of(baseline, experiments)
    context = np.isin(table.names, table.context)
    found = [
        Cue("variance", np.where(context, np.nan, variance), cause_is_lower=True),
        Cue("r2", np.where(context, np.nan, r2), cause_is_lower=True),
        Cue("entropy", np.where(context, np.nan, entropy), cause_is_lower=False),
        Cue("shift", np.where(context, np.nan, shift), cause_is_lower=False),
    ]
    return [cue for cue in found if cue.covers.sum() >= 2]


def agreement(cue: Cue, graph: np.ndarray) -> Agreement | None:
    """None if the cue covers none of the graph's edges."""
    graph = cue.edges(graph)
    if not graph.any():
        return None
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
        if not reached.any():
            break
        lengths += reached
        reached = reached @ graph.astype(float) > 0
    return float(np.average(votes, weights=lengths))


def log_variances(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """To base 10, of each column's observed cells."""
    deviations, units = _deviations(values, weights)
    variances = weights @ deviations**2 / (weights @ ~np.isnan(values))
    return np.log10(variances) + 2 * np.log10(units)


def explained_shares(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """R² of each column's linear regression on all the others."""
    correlation = _pairwise_correlations(values, weights)
    # Correlations from different rows can contradict each other, which shows as a negative
    # eigenvalue. It gauges their error, so they are shrunk until it is as far above zero. The
    # floor keeps a collinear table invertible, with an R² of 1 for the columns involved.
    ridge = max(1e-10, -2 * np.linalg.eigvalsh(correlation)[0])
    precision = np.linalg.inv((correlation + ridge * np.eye(len(correlation))) / (1 + ridge))
    return (1 - 1 / precision.diagonal()).clip(0, 1)


def _pairwise_correlations(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[d, d], each from the rows that have both columns, and 0 if either is constant there."""
    deviations, _ = _deviations(values, weights)
    counted = weights[:, None] * (~np.isnan(values)).astype(float)
    # At [i, j] are the moments of column i in the rows that also have column j.
    rows = (~np.isnan(values).T @ counted).clip(1)
    means = deviations.T @ counted / rows
    squares = (deviations**2).T @ counted / rows
    variances = squares - means**2
    covariances = deviations.T @ (deviations * counted) / rows - means * means.T
    varies = variances > 1e-9 * squares  # by more than rounding
    spreads = np.sqrt(np.where(varies, variances, np.inf))
    correlation = covariances / spreads / spreads.T
    np.fill_diagonal(correlation, 1)
    return correlation


def _deviations(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From each column's mean, 0 in the gaps, and their units, in which no square overflows."""
    observed, units = ~np.isnan(values), np.nanmax(abs(values), axis=0)
    scaled = np.where(observed, values / units, 0)
    return (scaled - weights @ scaled / (weights @ observed)) * observed, units


def _level_counts(table: Table, column: int, row_sets: list[np.ndarray]) -> np.ndarray:
    """[row sets, levels]: how often each level that occurs in the table is seen in those rows."""
    seen = table.observed[:, column]
    codes, weights = np.where(seen, table.values[:, column], 0).astype(int), table.weights * seen
    occurs = np.bincount(codes, weights) > 0
    counts = [np.bincount(codes[rows], weights[rows], len(occurs)) for rows in row_sets]
    return np.array(counts)[:, occurs]


def entropy_of(counts: np.ndarray) -> float:
    """In nats."""
    shares = counts[counts > 0] / counts.sum()
    return float(-shares @ np.log(shares))


def shift_of(baseline: np.ndarray, experiments: list[np.ndarray]) -> float:
    """KL(P' ‖ P) in nats, from a column's `baseline` counts P to its counts P' under a target.

    It is averaged over the targets, each weighted by its rows, and NaN if there are no such rows.
    """
    rows = [counts.sum() for counts in experiments]
    if not any(rows):
        return math.nan
    # Half a row at each level keeps the divergence finite where the baseline never shows one.
    old, *news = ((counts + 0.5) / (counts + 0.5).sum() for counts in [baseline, *experiments])
    return float(np.average([new @ np.log(new / old) for new in news], weights=rows))
