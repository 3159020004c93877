"""The evidence of families in a table of nominal columns, from counts."""

import copy
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from typing import NamedTuple, Self

import numpy as np

from bcd_jax.mechanisms.basis import Contrasts
from bcd_jax.mechanisms.crossing import Cells
from bcd_jax.mechanisms.families import Family, members
from bcd_jax.mechanisms.frequencies import Frequencies
from bcd_jax.mechanisms.marginal import Marginal
from bcd_jax.mechanisms.mechanism import Evidence
from bcd_jax.mechanisms.nominal import Nominal
from bcd_jax.tables.table import Table

_ROWS_FOR_PAIRS = 2000  # on which pairs are proposed. They are then scored on all
_LEVELS_FOR_PAIRS = 3  # of each column, the most frequent
_PAIRS_TRIED = 3


class Tally(NamedTuple):
    """The distinct rows of a table, sorted."""

    columns: np.ndarray  # [N, rows]
    intervened: np.ndarray  # [N, rows]
    counts: np.ndarray  # [rows]

    @classmethod
    def of(cls, values: np.ndarray, intervened: np.ndarray, weights: np.ndarray) -> Self:
        """From codes below 256."""
        variables = values.shape[1]
        rows = np.hstack([np.packbits(intervened, axis=1), values.astype(np.uint8)])
        keys = np.ascontiguousarray(rows).view(f"V{rows.shape[1]}").ravel()
        distinct, places = np.unique(keys, return_inverse=True)
        columns = distinct.view(np.uint8).reshape(len(distinct), -1).T.copy()
        flags = np.unpackbits(columns[:-variables], axis=0, count=variables).view(bool)
        return cls(columns[-variables:], flags, np.bincount(places, weights))

    def thinned(self, most: int) -> "Tally":
        """An evenly spaced sample, if there are more distinct rows than this."""
        if len(self.counts) <= most:
            return self
        ends = self.counts.cumsum()
        picks = np.searchsorted(ends, (np.arange(most) + 0.5) * ends[-1] / most)
        rows, counts = np.unique(picks, return_counts=True)
        return Tally(
            self.columns.take(rows, axis=1),
            self.intervened.take(rows, axis=1),
            counts.astype(float),
        )

    def weights(self, child: int) -> np.ndarray:
        """A variable does not follow its parents in the rows where it is the target."""
        return self.counts * ~self.intervened[child]


class CountEvidence(Evidence):
    """`Evidence` by BDeu: a table of probabilities, with a Dirichlet prior spread evenly over it.

    With q combinations of the parents' levels, r levels of the child and a prior worth α rows:

        Σⱼ [log Γ(α/q) − log Γ(α/q + nⱼ) + Σₖ (log Γ(α/qr + nⱼₖ) − log Γ(α/qr))]

    α is `prior_rows`, the equivalent sample size. Graphs with the same independences have the same
    evidence (Heckerman, Geiger and Chickering 1995), unless an intervention tells them apart. A
    table with gaps has to be `completed` before it is used.
    """

    most_parents = (10, 0)  # 2¹⁰ combinations already outnumber the rows of most tables

    def __init__(self, table: Table, prior_rows: float, pool: Executor) -> None:
        self._levels = [len(column.levels) for column in table.columns]
        self._table, self._prior_rows, self._pool = table, prior_rows, pool
        self._weights = table.weights.astype(float)
        never_set = ~table.intervened.any(axis=0)
        self.reversible = np.outer(never_set, never_set)
        if table.observed.all():
            self._take(table.values)

    @property
    def causes(self) -> list[Contrasts]:
        marginals = (Marginal.of(column, self._table.weights) for column in self._table.values.T)
        return list(map(Contrasts.of, marginals, self._levels))

    @property
    def effects(self) -> list[Nominal]:
        return list(map(Nominal.unpooled, self._levels))

    @property
    def used(self) -> np.ndarray:  # type: ignore[override]
        return self._weights * ~self._table.intervened.T

    def completed(self, values: np.ndarray) -> Self:
        other = copy.copy(self)
        other._take(values)
        return other

    def abridged(self, random: np.random.Generator) -> None:
        """Counting is fast enough on all rows."""

    def additive(self) -> None:
        """Counts are as quick themselves."""

    def on_rows(self, rows: np.ndarray) -> Self:
        other = copy.copy(self)
        other._weights = self._weights * rows
        if hasattr(self, "_values"):
            other._take(self._values)
        return other

    def take(self, rows: np.ndarray) -> Self:
        other = copy.copy(self)
        other._table, other._weights = self._table.take(rows), self._weights[rows]
        other._take(self._values[rows])
        return other

    def log_evidence(self, families: Sequence[Family]) -> np.ndarray:
        def of_one(family: Family) -> float:
            return self._log_evidence(family, [()])[0]

        return np.fromiter(self._pool.map(of_one, families), float)

    def row_log_densities(self, families: Sequence[Family]) -> list[np.ndarray]:
        return [mechanism.log_density(self._values) for mechanism in self.mechanisms(families)]

    def residuals(self, families: Sequence[Family]) -> list[np.ndarray]:
        """Of each level's indicator but the last."""
        found = []
        for mechanism in self.mechanisms(families):
            shares = np.exp(mechanism.predict(self._values))[:-1]
            levels = np.arange(len(shares))[:, None]
            found.append((self._values[:, mechanism.family.child] == levels) - shares)
        return found

    def mechanisms(self, families: Sequence[Family]) -> list[Frequencies]:
        return list(self._pool.map(self._mechanism, families))

    def score_tests(self, families: Sequence[Family]) -> list[np.ndarray]:
        """The true changes, but two columns that help only together each get their joint gain."""
        return list(self._pool.map(self._test, families))

    def _take(self, values: np.ndarray) -> None:
        self._values = values
        self._all = Tally.of(values, self._table.intervened, self._weights)
        self._few = self._all.thinned(_ROWS_FOR_PAIRS)
        self._owners, self._indicators = _indicators(self._few)

    def _mechanism(self, family: Family) -> Frequencies:
        tally, parents, levels = self._all, members(family.parents), self._levels[family.child]
        cells = self._split(tally, parents)
        joint = cells.codes * levels + tally.columns[family.child]
        counts = np.bincount(joint, tally.weights(family.child), cells.span * levels)
        example = np.full(cells.span, -1)
        example[cells.codes] = np.arange(len(cells.codes))
        seen = example >= 0
        combinations = tally.columns[parents][:, example[seen]].T.astype(np.int32)
        each = self._prior_rows / (cells.possible * levels)
        return Frequencies(family, combinations, counts.reshape(-1, levels)[seen] + each)

    def _test(self, family: Family) -> np.ndarray:
        changes = np.full((2, len(self._levels)), -np.inf)
        taken = members(family.columns)
        others = np.delete(np.arange(len(self._levels)), taken)
        now, *logs = self._log_evidence(family, [(), *others[:, None]])
        changes[0, others] = np.subtract(logs, now)
        pairs = self._interacting(family, without=taken + others[changes[0, others] > 0].tolist())
        logs = self._log_evidence(family, pairs)
        if max(logs, default=now) > now:
            changes[0, pairs[np.argmax(logs)]] = max(logs) - now
        for parent in members(family.parents):
            changes[0, parent] = self._log_evidence(family.without(parent), [()])[0] - now
        return changes

    def _interacting(self, family: Family, without: list[int]) -> list[list[int]]:
        """The pairs whose product covaries most with what the family leaves unexplained."""
        variables, weights = len(self._levels), self._few.weights(family.child)
        codes = self._split(self._few, members(family.parents)).codes
        totals = np.maximum(np.bincount(codes, weights), 1)
        squares = np.zeros((len(self._owners),) * 2, np.float32)
        for own in self._indicators[self._owners == family.child]:
            residuals = weights * (own - (np.bincount(codes, weights * own) / totals)[codes])
            squares += ((self._indicators * np.float32(residuals)) @ self._indicators.T) ** 2
        strength = np.zeros((variables, variables), np.float32)
        np.add.at(strength, np.ix_(self._owners, self._owners), squares)
        strength[without] = strength[:, without] = 0
        of_pairs = np.triu(strength, 1).ravel()
        best = np.argpartition(of_pairs, -_PAIRS_TRIED)[-_PAIRS_TRIED:]
        return [list(divmod(int(index), variables)) for index in best if of_pairs[index] > 0]

    def _log_evidence(self, family: Family, additions: Iterable[Iterable[int]]) -> list[float]:
        """Of the family with each of these groups of further parents."""
        tally = self._all
        weights, parents = tally.weights(family.child), self._split(tally, members(family.parents))
        logs = []
        for added in additions:
            given = self._split(tally, added, parents)
            joint = self._split(tally, [family.child], given)
            whole, part = (cells.log_rising(weights, self._prior_rows) for cells in (joint, given))
            logs.append(whole - part)
        return logs

    def _split(self, tally: Tally, variables: Iterable[int], cells: Cells | None = None) -> Cells:
        cells = cells or Cells.one(len(tally.counts))
        for variable in variables:
            cells = cells.split(tally.columns[variable], self._levels[variable])
        return cells


def _indicators(tally: Tally) -> tuple[np.ndarray, np.ndarray]:
    """Centred indicators [indicators, rows] of frequent levels, after the column of each."""
    owners, indicators = [], []
    for index, column in enumerate(tally.columns):
        shares = np.bincount(column, tally.counts) / tally.counts.sum()
        # The rarest level follows from the others.
        for level in np.argsort(-shares)[: np.clip(len(shares) - 1, 1, _LEVELS_FOR_PAIRS)]:
            owners.append(index)
            indicators.append((column == level) - shares[level])
    return np.array(owners), np.array(indicators, np.float32)
