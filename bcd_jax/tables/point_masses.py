"""Point masses: values that far more cells hold than hold the values next to them."""

from typing import NamedTuple, Self

import numpy as np

_NEIGHBOURS = 5
# The chance that a value's count is that far above its neighbours' mean. That mean is itself
# noisy, so about 1 in 2000 simulated rounded columns gets a finding.
_CHANCE = 1e-4
# Low enough that a limit which cuts off 2% of the values is seen in most samples.
_LEAST_SHARE = 0.015
# A density that falls steeply from its bound also has most cells in its first value, but a
# rounded exponential or log-normal one stays under these multiples of the next and the next five.
_ABOVE_NEXT = 2.5
_ABOVE_NEIGHBOURS = 3
# Ratings from 0 to 20 are the longest common scale whose ends are answers like any other.
_RATING_LEVELS = 21
# The peak of a rounded Laplace density stays under this multiple of its neighbours.
_ABOVE_PEAK = 2
# Levels that an experimenter chose have uneven counts, but none towers over all the others.
_ABOVE_ALL = 1.5
# A filled-in value may have been rounded, or computed before some rows were dropped. This share
# of the range of the middle half allows for both.
_NEAR_CENTRE = 0.15
# The most by which rounding to one decimal moves a mean.
_ONE_DECIMAL = 0.05
_REPEATS = 3


class ValueCounts(NamedTuple):
    """How often each value of a column occurs."""

    values: np.ndarray  # [K] ascending, or descending once reversed
    counts: np.ndarray  # [K]

    @classmethod
    def of(cls, numbers: np.ndarray, weights: np.ndarray | None = None) -> Self:
        """Of the cells that are observed and have a weight."""
        weights = np.ones(len(numbers)) if weights is None else weights
        seen = ~np.isnan(numbers) & (weights > 0)
        if (weights[seen] == 1).all():  # which needs a sort alone, in a fifth of the time
            values, counts = np.unique(numbers[seen], return_counts=True)
            return cls(values, counts.astype(float))
        values, places = np.unique(numbers[seen], return_inverse=True)
        return cls(values, np.bincount(places, weights[seen], len(values)))

    @property
    def whole(self) -> bool:
        return bool((self.values == self.values.round()).all())

    def pick(self, places: slice | np.ndarray) -> Self:
        return type(self)(self.values[places], self.counts[places])

    def reversed(self) -> Self:
        return self.pick(slice(None, None, -1))

    def mean(self) -> float:
        return float(self.values @ (self.counts / self.counts.sum()))

    def quantile(self, share: float) -> float:
        reached = np.searchsorted(self.counts.cumsum(), share * self.counts.sum())
        return float(self.values[reached])


def has_floor(column: ValueCounts) -> bool:
    """A count starts at 0 or 1 by its nature, however many rows are there."""
    return _starts_with_mass(column) and not (column.whole and column.values[0] in (0, 1))


def has_ceiling(column: ValueCounts) -> bool:
    return _starts_with_mass(column.reversed())


def lone_mass(column: ValueCounts) -> int | None:
    """The place of the only point mass inside the range. Several come from people who round."""
    if not _may_have_mass(column):
        return None
    inner = column.counts[1:-1]
    window = np.ones(2 * _NEIGHBOURS + 1)
    window[_NEIGHBOURS] = 0
    around = np.convolve(inner, window, "same") / np.convolve(np.ones(len(inner)), window, "same")
    beside = np.maximum(column.counts[:-2], column.counts[2:])
    masses = _are_masses(inner, around, _ABOVE_PEAK, column.counts.sum())
    masses &= inner >= _ABOVE_PEAK * beside
    towers = inner[masses].sum() >= _ABOVE_ALL * inner[~masses].max()
    return int(masses.argmax()) + 1 if masses.sum() == 1 and towers else None


def off_the_grid(column: ValueCounts) -> int | None:
    """The place of the only fraction among whole numbers, if it is repeated and their mean."""
    fractions = np.flatnonzero(column.values != column.values.round())
    if len(fractions) != 1 or column.counts[fractions[0]] < _REPEATS:
        return None
    value = column.values[fractions[0]]
    is_mean = abs(value - column.pick(column.values != value).mean()) <= _ONE_DECIMAL
    # Doses such as 0, 0.5 and 1 have their middle level at the mean by design.
    return int(fractions[0]) if is_mean and value % 0.5 else None


def centre_at(column: ValueCounts, place: int) -> str | None:
    """Whether the value at this place is the "mean" or the "median" of the others, or neither."""
    value, rest = column.values[place], column.pick(np.arange(len(column.values)) != place)
    tolerance = np.abs(rest.values - value).min()
    # A change is often exactly zero, and near zero on average.
    if value != 0:
        tolerance = max(tolerance, _NEAR_CENTRE * (rest.quantile(0.75) - rest.quantile(0.25)))
    distances = {"mean": abs(value - rest.mean()), "median": abs(value - rest.quantile(0.5))}
    nearest = min(distances, key=distances.__getitem__)
    return nearest if distances[nearest] <= tolerance else None


def _may_have_mass(column: ValueCounts) -> bool:
    tallest = column.counts.max(initial=0)
    return len(column.values) > _RATING_LEVELS and tallest >= _LEAST_SHARE * column.counts.sum()


def _starts_with_mass(column: ValueCounts) -> bool:
    if not _may_have_mass(column):
        return False
    first, following = column.counts[0], column.counts[1 : _NEIGHBOURS + 1]
    is_mass = _are_masses(first, following.mean(), _ABOVE_NEIGHBOURS, column.counts.sum())
    return bool(is_mass and first >= _ABOVE_NEXT * following[0])


def _are_masses(counts: np.ndarray, usual: np.ndarray, multiple: float, total: float) -> np.ndarray:
    from scipy import special

    tall = (counts >= _LEAST_SHARE * total) & (counts >= multiple * usual)
    # The regularised gamma function is the upper tail of a Poisson count.
    return np.asarray(tall & (special.gammainc(counts, usual) < _CHANCE))
