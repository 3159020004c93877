"""The rows from which an effect is estimated, and each column's functions in them."""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, Self

import numpy as np

from bcd_jax.mechanisms.basis import FIRST_CURVE, LINE, OTHER_LINE, Cause

_BLOCK = 50_000  # rows, so that the kernels of a long table stay small


class Functions(NamedTuple):
    """Of one column, each as [functions, rows]."""

    lines: np.ndarray  # a number's straight line, or the contrasts of labels
    other_line: np.ndarray  # on its other scale, if it has one
    curves: np.ndarray  # from the smoothest on

    @classmethod
    def of(cls, cause: Cause, values: np.ndarray) -> Self:
        blocks = np.split(values, range(_BLOCK, len(values), _BLOCK))
        found = np.hstack([np.float32(cause.at(block)) for block in blocks])
        if cause.shape.contrasts:
            return cls(found, found[:0], found[:0])
        other = found[OTHER_LINE:][: cause.shape.has_other_line]
        return cls(found[LINE:][:1], other, found[FIRST_CURVE:])

    def first(self, curves: int) -> np.ndarray:
        return np.vstack([self.lines, self.curves[:curves]])


class Rows(NamedTuple):
    """Of one completed table. Rows that a question cannot use stay, with no weight."""

    values: np.ndarray  # [rows, N]
    causes: Sequence[Cause]
    functions: Callable[[int], Functions]  # of a column
    observations: np.ndarray  # [rows]  how many independent ones each is worth
    weights: np.ndarray  # [rows]  in a fit
    population: np.ndarray  # [rows]  in an average
    levels: Collection[int] = ()  # the columns that are groups' levels
    groups: np.ndarray | None = None  # [rows]  within which errors may go together
    is_between: bool = False  # whether the question is one of whole groups

    @classmethod
    def of(cls, values: np.ndarray, causes: Sequence[Cause], *weights: np.ndarray) -> Self:
        @functools.cache
        def functions(column: int) -> Functions:
            return Functions.of(causes[column], values[:, column])

        observations, fitted, population = weights
        return cls(values, causes, functions, observations, fitted, population)

    def is_number(self, column: int, points: np.ndarray) -> bool:
        """One with only two values is like two levels, unless other `points` are asked for."""
        is_held = np.isin(points, self.values[:, column]).all()
        shape = self.causes[column].shape
        return bool(shape.curves or not (shape.contrasts or is_held))

    def fitted_on(self, chosen: np.ndarray) -> Self:
        return self._replace(weights=self.weights * chosen)

    def worth(self, factor: float | np.ndarray) -> Self:
        return self._replace(observations=self.observations * factor, weights=self.weights * factor)

    def between(self, groups: np.ndarray, counts: np.ndarray) -> Self:
        """With each group worth one row. Or a flexible fit would follow every group's own error."""
        shares = 1 / np.bincount(groups, counts)[groups]
        return self.worth(shares)._replace(groups=groups, is_between=True)

    def of_units(self, leverages: np.ndarray) -> np.ndarray:
        """[rows] Of each one, or of its whole group if that is what a fit leans on."""
        if self.groups is None or not self.is_between:
            return leverages
        return np.bincount(self.groups, leverages)[self.groups]

    def within(self, chosen: np.ndarray) -> Self:
        return self._replace(weights=self.weights * chosen, population=self.population * chosen)

    def covariance(self, influences: np.ndarray) -> np.ndarray:
        """Of some estimates, from each row's part in their errors [estimates, rows]."""
        influences, observations, _ = self._units(influences)
        return influences / observations @ influences.T

    def _units(self, influences: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The parts of the independent units, what each is worth, and how many of them count."""
        if self.groups is None:
            return influences, self.observations, self.observations @ (self.weights > 0)
        sums = np.apply_along_axis(functools.partial(np.bincount, self.groups), -1, influences)
        count = max(int(np.count_nonzero(np.bincount(self.groups, self.weights))), 3)
        # Fitting takes a little of each group's error away, as for the two means of a trial.
        return sums * np.sqrt(count / (count - 2)), np.ones(sums.shape[-1]), count

    def freedom(self, influence: np.ndarray) -> float:
        """Satterthwaite's degrees of freedom of that variance: few, if a few rows make it up."""
        influence, observations, count = self._units(influence)
        squares = (influence / (np.abs(influence).max() or 1)) ** 2 / observations
        most = max(count - 2, 2)
        scatter = squares**2 @ (1 / observations) - squares.sum() ** 2 / (most + 2)
        return float(np.clip(2 * squares.sum() ** 2 / max(scatter, 1e-300), 2, most))

    def standard(self, values: np.ndarray) -> tuple[np.ndarray, float, float]:
        """With their mean and spread in the fitted rows. No square overflows on the way."""
        size, shares = np.abs(values).max() or 1.0, self.weights / self.weights.sum()
        centre = values / size @ shares
        spread = np.sqrt((values / size - centre) ** 2 @ shares) or 1.0
        return (values / size - centre) / spread, centre * size, spread * size
