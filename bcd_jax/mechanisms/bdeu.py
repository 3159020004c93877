"""Scores of families in a categorical table, from counts."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from bcd_jax.mechanisms.families import Family, members

# Hints may come from a sample of the rows, since the search scores what it takes on all of them.
_ROWS_FOR_HINTS, _ROWS_FOR_PAIRS = 20_000, 2000
_LEVELS_FOR_PAIRS = 3  # of each column, the most frequent
_PAIRS_TRIED = 3


class Cells(NamedTuple):
    """Each row's cell in a table over some variables."""

    codes: np.ndarray  # [rows]
    span: int  # the codes lie below this
    possible: float  # how many cells the table has, empty ones included

    def split(self, column: np.ndarray, levels: int) -> "Cells":
        """With one more variable. Only cells with rows get a code once there are too many."""
        codes, span = self.codes * levels + column, self.span * levels
        if span > 8 * len(codes):
            found, codes = np.unique(codes, return_inverse=True)
            span = len(found)
        return Cells(codes, span, self.possible * levels)

    def log_rising(self, weights: np.ndarray, prior_rows: float) -> float:
        """Σ log Γ(a + n) − log Γ(a) over the cells' counts n, where the a add up to the prior."""
        counts, each = np.bincount(self.codes, weights), prior_rows / self.possible
        return np.sum(special.gammaln(each + counts[counts > 0]) - special.gammaln(each))


class Tally(NamedTuple):
    """The distinct rows of a table, sorted."""

    columns: np.ndarray  # [N, rows]
    targets: np.ndarray  # [rows]
    counts: np.ndarray  # [rows]

    @classmethod
    def of(cls, values: np.ndarray, targets: np.ndarray) -> Self:
        rows = np.empty((len(values), values.shape[1] + 1), np.uint8)
        rows[:, 0], rows[:, 1:] = targets + 1, values
        distinct, counts = np.unique(rows.view(f"V{rows.shape[1]}"), return_counts=True)
        columns = distinct.view(np.uint8).reshape(len(counts), -1).T.copy()
        return cls(columns[1:], columns[0].astype(np.int16) - 1, counts.astype(float))

    def thinned(self, most: int) -> "Tally":
        """An evenly spaced sample, if there are more distinct rows than this."""
        if len(self.counts) <= most:
            return self
        ends = self.counts.cumsum()
        picks = np.searchsorted(ends, (np.arange(most) + 0.5) * ends[-1] / most)
        rows, counts = np.unique(picks, return_counts=True)
        return Tally(self.columns.take(rows, axis=1), self.targets[rows], counts.astype(float))

    def weights(self, child: int) -> np.ndarray:
        """A variable does not follow its parents in the rows where it is the target."""
        return self.counts * (self.targets != child)


class BDeu:
    """The evidence for a child's table of probabilities, with a Dirichlet prior spread evenly.

    With q combinations of the parents' levels, r levels of the child and a prior worth α rows:

        Σⱼ [log Γ(α/q) − log Γ(α/q + nⱼ) + Σₖ (log Γ(α/qr + nⱼₖ) − log Γ(α/qr))]

    Args:
        values: [rows, N], codes from 0. Both the codes and N are below 256.
        targets: [rows], the intervened variable or -1.
        prior_rows: α, the equivalent sample size.
        pool: Runs the families.
    """

    most_parents = (10, 0)

    def __init__(
        self, values: np.ndarray, targets: np.ndarray, prior_rows: float, pool: Executor
    ) -> None:
        self._levels = (values.max(axis=0) + 1).tolist()
        self._prior_rows, self._pool = prior_rows, pool
        self._all = Tally.of(values, targets)
        self._some = self._all.thinned(_ROWS_FOR_HINTS)
        self._few = self._all.thinned(_ROWS_FOR_PAIRS)
        self._owners, self._indicators = _indicators(self._few)

    def __call__(self, families: Sequence[Family]) -> np.ndarray:
        def score(family: Family) -> float:
            return self._scores(self._all, family, [()])[0]

        return np.fromiter(self._pool.map(score, families), float)

    def promising(self, families: Sequence[Family]) -> list[list[int]]:
        """Those that help on their own, and then two that help only together."""
        return list(self._pool.map(self._promising, families))

    def _promising(self, family: Family) -> list[int]:
        taken = [family.child, *members(family.parents)]
        others = np.delete(np.arange(len(self._levels)), taken)
        now, *scores = self._scores(self._some, family, [(), *others[:, None]])
        helpful = others[np.argsort(scores)[::-1][: np.sum(np.array(scores) > now)]].tolist()
        pairs = self._interacting(family, without=taken + helpful)
        scores = self._scores(self._some, family, pairs)
        return helpful + (pairs[np.argmax(scores)] if max(scores, default=now) > now else [])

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

    def _scores(
        self, tally: Tally, family: Family, additions: Iterable[Iterable[int]]
    ) -> list[float]:
        """Of the family with each of these groups of further parents."""
        weights, parents = tally.weights(family.child), self._split(tally, members(family.parents))
        scores = []
        for added in additions:
            given = self._split(tally, added, parents)
            joint = self._split(tally, [family.child], given)
            whole, part = (cells.log_rising(weights, self._prior_rows) for cells in (joint, given))
            scores.append(whole - part)
        return scores

    def _split(self, tally: Tally, variables: Iterable[int], cells: Cells | None = None) -> Cells:
        cells = cells or Cells(np.zeros(len(tally.counts), np.intp), 1, 1.0)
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
