"""A column as a cause: the functions of it from which its effects' predictors are built."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, special

from bcd_jax.mechanisms.marginal import Marginal, Units

# The rows that `Curves` gives.
LINE, REMOTENESS, BOUNDED_LINE, FIRST_CURVE = range(4)
MOST_CURVES = 13

_KNOTS = 40  # three times the curves that are kept, which is enough to fix them
# The kernel's parts: in the values (0) or their normal quantiles (1), with a length scale and a
# share. The short one is for thresholds and other sharp effects.
_KERNELS = (0, 1.0, 0.48), (1, 1.0, 0.48), (1, 0.3, 0.04)
_BOUND = 4  # standard deviations, so that one remote value cannot blow up a log-scale
_FARTHEST = 15  # standard deviations. Beyond it, a parent's value is more likely a mistake
_MOST_POINTS = 8192  # over which the curves are made orthogonal. Neighbours beyond that are merged
_MOST_RANKED = 1024  # values whose normal quantile is kept. Those between are interpolated


class Shape(NamedTuple):
    """How many functions a cause offers: curves if it is a number, and otherwise contrasts."""

    curves: int = 0
    contrasts: int = 0

    @property
    def rows(self) -> int:
        return self.contrasts or FIRST_CURVE + self.curves


class Kernel(NamedTuple):
    """The covariance of a Gaussian process over one column, between its knots and any value.

    It is squared-exponential with a length of one standard deviation, half in the values and half
    in their normal quantiles, which spread out the crowded part of a skewed column.
    """

    ranked: np.ndarray  # [2, points]  standard values and their normal quantiles
    knots: np.ndarray  # [2, knots]  in the same two views

    @classmethod
    def of(cls, standard: Marginal) -> Self:
        views = np.stack([standard.values, special.ndtri(standard.ranks)])
        shares = special.ndtr(np.linspace(-3, 3, _KNOTS))
        knots = np.stack([standard._replace(values=view).quantiles(shares) for view in views])
        if len(standard.values) > _MOST_RANKED:
            evenly = np.linspace(views[1, 0], views[1, -1], _MOST_RANKED)
            views = views[:, np.unique(views[1].searchsorted(evenly))]
        return cls(views, knots)

    def at(self, standard: np.ndarray) -> np.ndarray:
        """[knots, values]."""
        return self.between(np.stack([standard, np.interp(standard, *self.ranked)]))

    def between(self, views: np.ndarray) -> np.ndarray:
        kernel = np.zeros((self.knots.shape[1], views.shape[1]))
        for view, length, share in _KERNELS:
            gaps = (self.knots[view, :, None] - views[view]) ** 2
            # The floor spares the exponential its slow path, where the result is 0 in any case.
            kernel += share * np.exp((gaps * (-0.5 / length**2)).clip(-100))
        return kernel


class Curves(NamedTuple):
    """A number as a cause: a line, and a Gaussian process's leading eigenfunctions beyond it.

    The curves have their sizes under the process, so their coefficients share one prior. The
    remoteness is the standard deviation of what they leave out, which is large far from the data.
    """

    amounts: np.ndarray  # of an ordinal column's codes, or empty if the values are the amounts
    units: Units
    kernel: Kernel
    line: np.ndarray  # [2]  the mean and the standard deviation of the bounded values
    whitening: np.ndarray  # [knots, knots]  from the kernel to features with independent weights
    linear_part: np.ndarray  # [knots, 2]  each feature's level, and its slope along the line
    leading: np.ndarray  # [curves, knots]  from what is left of the features to the curves

    @classmethod
    def of(
        cls, marginal: Marginal, amounts: Iterable[float] = (), logarithmic: bool = False
    ) -> Self:
        amounts = np.array(amounts, float)
        numbers = marginal._replace(values=_as_amounts(marginal.values, amounts))
        units = Units.of(numbers, logarithmic)
        standard = numbers._replace(values=units.standard(numbers.values))
        kernel = Kernel.of(standard)
        standard = standard.grouped(_MOST_POINTS)

        # Nyström's features, whose inner products are the kernel.
        sizes, directions = np.linalg.eigh(kernel.between(kernel.knots))
        whitening = (directions / np.sqrt(np.abs(sizes) + 1e-6)).T
        features = whitening @ kernel.at(standard.values)

        # The level and the line have priors of their own, so the curves keep only the rest.
        line = np.array(standard.moments(standard.values.clip(-_BOUND, _BOUND)))
        straight = _level_and_line(standard.values, line)
        linear_part = (features * standard.shares) @ straight.T
        rest = features - linear_part @ straight

        principal = np.linalg.eigh((rest * standard.shares) @ rest.T)[1].T[::-1]
        curves = min(MOST_CURVES, len(standard.values) - 2)
        return cls(amounts, units, kernel, line, whitening, linear_part, principal[:curves])

    @property
    def shape(self) -> Shape:
        return Shape(curves=len(self.leading))

    def at(self, values: np.ndarray) -> np.ndarray:
        """[functions, values]."""
        distinct, places = np.unique(values, return_inverse=True)
        return self._at(distinct).take(places, axis=1)

    def _at(self, values: np.ndarray) -> np.ndarray:
        standard = self.units.standard(_as_amounts(values, self.amounts))
        features = self.whitening @ self.kernel.at(standard)
        straight = _level_and_line(standard, self.line)
        rest = features - self.linear_part @ straight
        curves = self.leading @ rest
        beyond_the_knots = 1 - np.sum(features**2, axis=0)
        beyond_the_curves = np.sum(rest**2, axis=0) - np.sum(curves**2, axis=0)
        remoteness = np.sqrt((beyond_the_knots + beyond_the_curves).clip(0, 1))
        return np.vstack([standard.clip(-_FARTHEST, _FARTHEST), remoteness, straight[1], curves])


class Contrasts(NamedTuple):
    """Unordered levels as a cause: orthonormal contrasts, centred on the column's shares.

    Independent normal coefficients on them are the same as an independent normal effect for each
    level. So the model does not depend on the order of the levels, and none is a reference.
    """

    of_levels: np.ndarray  # [levels - 1, levels]

    @classmethod
    def of(cls, marginal: Marginal, levels: int) -> Self:
        contrasts = linalg.helmert(levels)
        centre = contrasts[:, marginal.values.astype(int)] @ marginal.shares
        return cls(contrasts - centre[:, None])

    @property
    def shape(self) -> Shape:
        return Shape(contrasts=len(self.of_levels))

    def at(self, codes: np.ndarray) -> np.ndarray:
        return self.of_levels[:, codes.astype(int)]


Cause = Curves | Contrasts
ONES, ZEROS = CONSTANT_ROWS = range(2)


def stacked(functions: Iterable[np.ndarray], rows: int) -> np.ndarray:
    """A basis: a row of ones, a row of zeros, and then each cause's functions."""
    return np.vstack([np.ones(rows), np.zeros(rows), *functions], dtype=np.float32)


def first_rows(causes: Iterable[Cause]) -> list[int]:
    """Where each cause's functions begin in such a basis."""
    return np.cumsum([len(CONSTANT_ROWS), *(cause.shape.rows for cause in causes)])[:-1].tolist()


def _as_amounts(values: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    return amounts[values.astype(int)] if len(amounts) else values


def _level_and_line(standard: np.ndarray, line: np.ndarray) -> np.ndarray:
    """Two functions that are orthonormal over the column."""
    bounded = (standard.clip(-_BOUND, _BOUND) - line[0]) / line[1]
    return np.stack([np.ones_like(bounded), bounded])
