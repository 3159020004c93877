"""Estimates with error bars, and the rules by which they support a claim."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

# Of means with the grid's axes first. It gives a value for each resample, which is the last axis.
Statistic = Callable[[np.ndarray], np.ndarray]

_RESAMPLES = 1000
_BLOCK = 2**16  # counts, which as floats stay in a core's cache
# In standard errors. An equality can only survive a test, so chance should rarely refute it.
_SHOWN_AT = 2
_UNEQUAL_AT = 3


class Ruling(NamedTuple):
    estimate: "Estimate"
    criterion: str
    verdict: str  # supported, inconclusive or contradicted


class Estimate(NamedTuple):
    value: float
    sem: float

    def __str__(self) -> str:
        return f"{self.value:z.3f} ± {self.sem:.3f}"

    def above(self, bound: float) -> Ruling:
        return self._beyond(self.value - bound, f"> {bound:g}")

    def below(self, bound: float) -> Ruling:
        return self._beyond(bound - self.value, f"< {bound:g}")

    def equals(self, value: float) -> Ruling:
        holds = abs(self.value - value) <= _UNEQUAL_AT * self.sem
        return Ruling(self, f"= {value:g}", "supported" if holds else "contradicted")

    def near(self, value: float, tolerance: float) -> Ruling:
        criterion, room = (
            f"within {tolerance:g} of {value:.3g}",
            tolerance - abs(self.value - value),
        )
        return Ruling(self, criterion, "supported") if room >= 0 else self._beyond(room, criterion)

    def never(self) -> Ruling:
        """For the share of exceptions to a rule: one is enough to refute it."""
        return Ruling(self, "exactly 0", "contradicted" if self.value else "supported")

    def _beyond(self, lead: float, criterion: str) -> Ruling:
        if lead > _SHOWN_AT * self.sem:
            return Ruling(self, criterion, "supported")
        refuted = lead <= -_SHOWN_AT * self.sem
        return Ruling(self, criterion, "contradicted" if refuted else "inconclusive")


def _overall(means: np.ndarray) -> np.ndarray:
    return means.reshape(-1, means.shape[-1]).mean(axis=0)


def estimate(runs: ArrayLike, statistic: Statistic = _overall) -> Estimate:
    """A statistic of the mean over the first axis, with its bootstrap standard error.

    Whole runs are resampled, because a run has the same key at every point of a grid.
    """
    runs = np.asarray(runs, float)
    by_point = runs.reshape(len(runs), -1).T
    totals = [by_point @ counts.astype(float).T for counts in _resamples(len(runs))]
    means = np.column_stack([by_point.sum(axis=1), *totals]) / len(runs)
    values = statistic(means.reshape(*runs.shape[1:], -1))
    return Estimate(float(values[0]), float(np.std(values[1:], ddof=1)))


@functools.lru_cache(maxsize=3)
def _resamples(runs: int) -> list[np.ndarray]:
    """How often each resample has each run, in blocks that are small as floats too."""
    generator = np.random.default_rng(0)
    counts = np.empty((_RESAMPLES, runs), np.uint8)
    for resample in counts:
        resample[:] = np.bincount(generator.integers(runs, size=runs), minlength=runs)
    return np.array_split(counts, min(-(-counts.size // _BLOCK), _RESAMPLES))


def largest(means: np.ndarray) -> np.ndarray:
    return means.max(axis=0)


def smallest(means: np.ndarray) -> np.ndarray:
    return means.min(axis=0)


def slope(x: ArrayLike, y: np.ndarray) -> np.ndarray:
    """Of the least-squares line."""
    centred = np.asarray(x) - np.mean(np.asarray(x))
    return centred @ y / (centred @ centred)


def correlation(x: ArrayLike, y: np.ndarray) -> np.ndarray:
    return slope(x, y) * np.std(np.asarray(x)) / y.std(axis=0)


def crossing(x: np.ndarray, y: np.ndarray, level: float) -> np.ndarray:
    """Where a curve first falls to `level`, or the end of the range beyond which that happens."""
    reached = y <= level
    after = np.maximum(reached.argmax(axis=0), 1)
    high, low = (np.take_along_axis(y, at[None], axis=0)[0] for at in (after - 1, after))
    inside = reached.any(axis=0) & ~reached[0]
    share = (high - level) / np.where(inside, high - low, 1)
    between = x[after - 1] + share * (x[after] - x[after - 1])
    return np.select([inside, reached[0]], [between, x[0]], x[-1])
