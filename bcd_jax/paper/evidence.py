"""Estimates with error bars, and the rules by which they support a claim."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_RESAMPLES = 1000
# In standard errors. An equality can only survive a test, so chance should rarely refute it.
_SHOWN_AT = 2
_UNEQUAL_AT = 3


class Finding(NamedTuple):
    estimate: "Estimate"
    criterion: str
    verdict: str  # supported, inconclusive or contradicted


class Estimate(NamedTuple):
    value: float
    sem: float

    def __str__(self) -> str:
        return f"{self.value:z.3f} ± {self.sem:.3f}"

    def above(self, bound: float) -> Finding:
        return self._beyond(self.value - bound, f"> {bound:g}")

    def below(self, bound: float) -> Finding:
        return self._beyond(bound - self.value, f"< {bound:g}")

    def equals(self, value: float) -> Finding:
        holds = abs(self.value - value) <= _UNEQUAL_AT * self.sem
        return Finding(self, f"= {value:g}", "supported" if holds else "contradicted")

    def near(self, value: float, tolerance: float) -> Finding:
        criterion, room = (
            f"within {tolerance:g} of {value:.3g}",
            tolerance - abs(self.value - value),
        )
        return Finding(self, criterion, "supported") if room >= 0 else self._beyond(room, criterion)

    def never(self) -> Finding:
        """For the share of exceptions to a rule: one is enough to refute it."""
        return Finding(self, "exactly 0", "contradicted" if self.value else "supported")

    def _beyond(self, lead: float, criterion: str) -> Finding:
        if lead > _SHOWN_AT * self.sem:
            return Finding(self, criterion, "supported")
        refuted = lead <= -_SHOWN_AT * self.sem
        return Finding(self, criterion, "contradicted" if refuted else "inconclusive")


def estimate(runs: ArrayLike, statistic: Callable[[np.ndarray], ArrayLike] = np.mean) -> Estimate:
    """A statistic of the mean over the first axis, with its bootstrap standard error.

    Whole runs are resampled, because a run has the same key at every point of a grid.
    """
    runs = np.asarray(runs, float)
    generator = np.random.default_rng(0)
    count = len(runs)
    flat = runs.reshape(count, -1)

    def of(weights: np.ndarray) -> float:
        return float(np.asarray(statistic((weights @ flat / count).reshape(runs.shape[1:]))))

    resampled = [
        of(np.bincount(generator.integers(count, size=count), minlength=count).astype(float))
        for _ in range(_RESAMPLES)
    ]
    return Estimate(of(np.ones(count)), float(np.std(resampled, ddof=1)))


def slope(x: ArrayLike, y: ArrayLike) -> float:
    """Of the least-squares line."""
    centred = np.asarray(x) - np.mean(np.asarray(x))
    return float(centred @ np.asarray(y) / (centred @ centred))


def crossing(x: np.ndarray, y: np.ndarray, level: float) -> float:
    """Where a curve first falls to `level`, or the end of the range beyond which that happens."""
    if y[0] <= level:
        return float(x[0])
    if y.min() > level:
        return float(x[-1])
    after = int(np.argmax(y <= level))
    return float(np.interp(level, y[[after, after - 1]], x[[after, after - 1]]))
