"""Columns that an experimenter laid out in a grid.

Independent columns fill the combinations of their levels evenly but for the noise of sampling. A
design lacks that noise, so its χ² lies far in the *lower* tail. A full factorial is even in the
whole grid, and a regular fraction in every pair of its columns.
"""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np

from bcd_jax.tables.table import Table

# The chance that independent columns pass for a design, shared among all sets of as many columns.
_FALSE_DESIGNS = 1e-3
# The chance that one column passes for a further factor. It cannot be much lower, since three
# replicates of a 2 × 2 × 2 design give each factor a chance of 0.0095.
_FALSE_FACTORS = 0.01
# An incomplete second replicate makes some levels twice as common as others, and lost rows add
# a little. For the same reason a grid may have somewhat more cells than rows.
_MOST_UNEVEN = 2.5
_CELLS_PER_ROW = 1.25
_MOST_LEVELS = 20
_MOST_GAPS = 0.01
# These bound the cost of the search.
_CANDIDATES = 30
_STARTS = 5

# [3] Pearson's χ², its degrees of freedom, and the log-probability of exactly these counts. All
# three add up over independent parts, so a difference gives one part given the others.
Balance = np.ndarray
Factors = frozenset[int]


def design_factors(table: Table) -> tuple[str, ...]:
    """The two or more columns whose combinations are balanced far beyond chance, if any."""
    codes = {
        name: found
        for name, values in zip(table.names, table.values.T, strict=True)
        if (found := _even_levels(values, table.weights)) is not None
    }
    if len(codes) < 2:
        return ()
    evenest = sorted(
        codes, key=lambda name: _chance(_evenness(_level_counts(codes[name], table.weights)))
    )
    names = [name for name in codes if name in evenest[:_CANDIDATES]]
    complete = np.all([codes[name] >= 0 for name in names], axis=0)
    grid = _Grid([codes[name][complete] for name in names], table.weights[complete])
    designs = [factors for factors in _proposals(grid) if _is_design(grid, factors, len(codes))]
    largest: Factors = max(designs, key=len, default=frozenset())
    return tuple(names[i] for i in sorted(largest))


def _even_levels(values: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
    """[rows] Codes, with -1 for a gap, if the column has a few values of similar frequency."""
    gaps = np.isnan(values)
    levels = np.unique(values[~gaps])
    if len(levels) > _MOST_LEVELS or np.average(gaps, weights=weights) > _MOST_GAPS:
        return None
    codes = np.where(gaps, -1, np.searchsorted(levels, values)).astype(np.int8)
    counts = _level_counts(codes, weights)
    return codes if counts.max() <= _MOST_UNEVEN * counts.min() else None


def _level_counts(codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.bincount(codes + 1, weights)[1:]


class _Grid:
    """The balance of any set of columns, in the two views."""

    def __init__(self, codes: list[np.ndarray], weights: np.ndarray) -> None:
        self.codes, self.weights = codes, weights
        self.sizes = [int(column.max()) + 1 for column in codes]
        self.margins = [_evenness(_level_counts(column, weights)) for column in codes]
        self.views = functools.cache(self._views)
        self.interaction = functools.cache(self._interaction)

    def counts(self, factors: Factors) -> np.ndarray | None:
        """Of each combination, unless there are too many for the rows to fill."""
        shape = [self.sizes[i] for i in sorted(factors)]
        if math.prod(shape) > _CELLS_PER_ROW * len(self.weights):
            return None
        cells = np.ravel_multi_index([self.codes[i] for i in sorted(factors)], shape)
        return np.bincount(cells, self.weights, math.prod(shape)).reshape(shape)

    def chance(self, factors: Factors, given: Balance | float = 0) -> float:
        return min(map(_chance, self.views(factors) - given))

    def chance_of_joining(self, factor: int, others: Factors) -> float:
        both, before = self.views(others | {factor}), self.views(others)
        return min(map(_chance, both - before))

    def _views(self, factors: Factors) -> Balance:
        """[2, 3] In pairs and in the whole grid. NaN where a view has too many cells."""
        pairs = map(frozenset, itertools.combinations(factors, 2))
        in_pairs = sum(self.margins[i] for i in factors) + sum(map(self.interaction, pairs))
        counts = self.counts(factors)
        return np.array([in_pairs, np.full(3, np.nan) if counts is None else _evenness(counts)])

    def _interaction(self, pair: Factors) -> Balance:
        counts = self.counts(pair)
        if counts is None:
            return np.full(3, np.nan)
        return _evenness(counts) - sum(self.margins[i] for i in pair)


def _evenness(counts: np.ndarray) -> Balance:
    """Against draws that fall in every cell with the same probability."""
    from scipy import special

    total, cells = counts.sum(), counts.size
    squares = ((counts - total / cells) ** 2).sum() * cells / total
    orderings = special.gammaln(total + 1) - special.gammaln(counts + 1).sum()
    return np.array([squares, cells - 1, orderings - total * math.log(cells)])


def _chance(balance: Balance) -> float:
    """Of counts as even as these. The χ² law alone would call exact balance impossible."""
    from scipy import special

    squares, degrees, log_probability = balance
    if np.isnan(squares):
        return 1.0
    return float(special.chdtr(degrees, max(squares, 0)) + math.exp(min(log_probability, 0)))


def _proposals(grid: _Grid) -> Iterator[Factors]:
    """The evenest pairs, each grown by the column that fits best while one beats even odds."""
    columns = frozenset(range(len(grid.codes)))
    pairs = [frozenset(pair) for pair in itertools.combinations(columns, 2)]
    for factors in sorted(pairs, key=grid.chance)[:_STARTS]:
        yield factors
        while others := columns - factors:
            chance, best = min((grid.chance_of_joining(i, factors), i) for i in others)
            if chance > 0.5:
                break
            factors |= {best}
            yield factors


def _is_design(grid: _Grid, factors: Factors, candidates: int) -> bool:
    choices = math.comb(candidates, len(factors))
    if grid.chance(factors) * choices > _FALSE_DESIGNS:
        return False
    # Columns that were cut at quantiles have even margins too, so those alone must not decide.
    counts = grid.counts(factors)
    as_even_as_can_be = counts is not None and np.ptp(counts) <= 1
    given_margins = grid.chance(factors, given=sum(grid.margins[i] for i in factors))
    if not as_even_as_can_be and given_margins * choices > _FALSE_FACTORS:
        return False
    weakest = max(grid.chance_of_joining(i, factors - {i}) for i in factors)
    return weakest * (candidates - len(factors) + 1) <= _FALSE_FACTORS
