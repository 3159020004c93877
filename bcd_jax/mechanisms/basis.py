"""A column as a cause: the functions of it from which its effects' predictors are built."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, special

from bcd_jax.mechanisms.marginal import Marginal
from bcd_jax.mechanisms.scales import Scale, raw_scale, thinned

# The rows that `Curves` gives. The first three are a line: on the column's own scale as a cause, on
# another if it has one, and in its normal scores.
LINE, OTHER_LINE, NORMAL_LINE, REMOTENESS, BOUNDED_LINE, FIRST_CURVE = range(6)
MOST_CURVES = 13

_KNOTS = 40  # three times the curves that are kept, which is enough to fix them
# The kernel's parts: in the values (0) or their normal quantiles (1), with a length scale and a
# share. The short one is for thresholds and other sharp effects.
_KERNELS = (0, 1.0, 0.48), (1, 1.0, 0.48), (1, 0.3, 0.04)
_BOUND = 4  # standard deviations, so that one remote value cannot blow up a log-scale
_FARTHEST = 15  # standard deviations. Beyond it, a parent's value is more likely a mistake
_TAIL_BASE = 1.0  # in normal quantiles: the stretch within a limit that gives its tail's width
_AT_A_LIMIT = 0.5  # the remoteness there, since the value that acts is not known
_MOST_POINTS = 8192  # over which the curves are made orthogonal. Neighbours beyond that are merged


class Shape(NamedTuple):
    """How many functions a cause offers: curves if it is a number, and otherwise contrasts."""

    curves: int = 0
    contrasts: int = 0
    has_other_line: bool = False

    @property
    def rows(self) -> int:
        return self.contrasts or FIRST_CURVE + self.curves

    @property
    def straight(self) -> Sequence[int]:
        """The rows with which it enters a product: its contrasts, or its line."""
        return range(self.contrasts) or [LINE]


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
        return cls(views[:, thinned(views[1])], knots)

    def views(self, standard: np.ndarray) -> np.ndarray:
        return np.stack([standard, np.interp(standard, *self.ranked)])

    def between(self, views: np.ndarray) -> np.ndarray:
        """[knots, values]."""
        kernel = np.zeros((self.knots.shape[1], views.shape[1]))
        for view, length, share in _KERNELS:
            gaps = (self.knots[view, :, None] - views[view]) ** 2
            # The floor spares the exponential its slow path, where the result is 0 in any case.
            kernel += share * np.exp((gaps * (-0.5 / length**2)).clip(-100))
        return kernel


class Limit(NamedTuple):
    """A floor or a ceiling of measurement. A row there stands for the whole tail beyond it."""

    value: float
    beyond: float  # the tail's mean, in standard units

    @classmethod
    def of(cls, marginal: Marginal, scale: Scale, end: int) -> Self:
        """At the first (0) or the last (-1) value. The tail goes on as a normal one would."""
        side, share = (-1, 1)[end], marginal.shares[end]
        edge = special.ndtri(share)
        inner = marginal.quantile(0.5 + side * (0.5 - special.ndtr(edge + _TAIL_BASE)))
        limit, inner = scale.standard(np.array([marginal.values[end], inner]))
        depth = np.exp(-(edge**2) / 2) / np.sqrt(2 * np.pi) / share + edge
        return cls(marginal.values[end], limit + (limit - inner) * depth / _TAIL_BASE)


def _on_its_line(scale: Scale, limits: Sequence[Limit], numbers: np.ndarray) -> np.ndarray:
    standard = scale.standard(numbers).clip(-1e9, 1e9)
    for limit in limits:
        standard = np.where(numbers == limit.value, limit.beyond, standard)
    return standard


class Features(NamedTuple):
    """Functions of a number whose weights have independent, standard normal priors."""

    scales: Sequence[Scale]  # the kernel's, and perhaps another
    kernel: Kernel
    whitening: np.ndarray  # [knots, knots]  gives Nyström's, whose inner products are the kernel
    mass: float  # a value that many rows hold, whose indicator is one more. Or NaN
    limits: Sequence[Limit]  # which the other line ignores, for effects of the value as it is

    def at(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The three lines [3, values], and the features [knots + 1, values]."""
        standard = _on_its_line(self.scales[0], self.limits, numbers)
        other = self.scales[-1].standard(numbers)
        views = self.kernel.views(standard)
        lines = np.stack([standard, other, views[1]]).clip(-_FARTHEST, _FARTHEST)
        return lines, np.vstack([self.whitening @ self.kernel.between(views), numbers == self.mass])


class Curves(NamedTuple):
    """A number as a cause: a line, and a Gaussian process's leading eigenfunctions beyond it.

    The curves have their sizes under the process, so their coefficients share one prior. The
    remoteness is the standard deviation of what they leave out, which is large far from the data.
    """

    amounts: np.ndarray  # of an ordinal column's codes, or empty if the values are the amounts
    features: Features
    line: np.ndarray  # [2]  the mean and the standard deviation of the bounded values
    linear_part: np.ndarray  # [features, 2]  each one's level, and its slope along the line
    leading: np.ndarray  # [curves, features]  from what is left of the features to the curves
    has_remoteness: bool = True

    @classmethod
    def of(
        cls,
        marginal: Marginal,
        amounts: Iterable[float] = (),
        scales: Sequence[Scale] = (),
        mass: float = np.nan,
        limits: Sequence[Limit] = (),
    ) -> Self:
        """`scales` are as from `scales_of_a_cause`. By default there is only the raw one."""
        amounts = np.array(amounts, float)
        numbers = marginal._replace(values=_as_amounts(marginal.values, amounts))
        scales = scales or [raw_scale(numbers)]
        kernel = Kernel.of(numbers._replace(values=_on_its_line(scales[0], limits, numbers.values)))
        sizes, directions = np.linalg.eigh(kernel.between(kernel.knots))
        whitening = (directions / np.sqrt(np.abs(sizes) + 1e-6)).T
        features = Features(scales, kernel, whitening, mass, limits)
        numbers = numbers.grouped(_MOST_POINTS)
        lines, found = features.at(numbers.values)

        # The level and the line have priors of their own, so the curves keep only the rest.
        line = np.array(numbers.moments(lines[LINE].clip(-_BOUND, _BOUND)))
        straight = _level_and_line(lines[LINE], line)
        linear_part = (found * numbers.shares) @ straight.T
        rest = found - linear_part @ straight

        principal = np.linalg.eigh((rest * numbers.shares) @ rest.T)[1].T[::-1]
        curves = min(MOST_CURVES, len(numbers.values) - 2)
        return cls(amounts, features, line, linear_part, principal[:curves])

    def first(self, curves: int) -> Self:
        """What so few leave out is about as large everywhere, and says nothing of remoteness."""
        return self._replace(leading=self.leading[:curves], has_remoteness=False)

    @property
    def shape(self) -> Shape:
        has_other_line = len(self.features.scales) + len(self.features.limits) > 1
        return Shape(curves=len(self.leading), has_other_line=has_other_line)

    def at(self, values: np.ndarray) -> np.ndarray:
        """[functions, values]."""
        distinct, places = np.unique(values, return_inverse=True)
        return self._at(distinct).take(places, axis=1)

    def _at(self, values: np.ndarray) -> np.ndarray:
        lines, features = self.features.at(_as_amounts(values, self.amounts))
        straight = _level_and_line(lines[LINE], self.line)
        rest = features - self.linear_part @ straight
        curves = self.leading @ rest
        beyond_the_knots = 1 - np.sum(features[:_KNOTS] ** 2, axis=0)
        beyond_the_curves = np.sum(rest**2, axis=0) - np.sum(curves**2, axis=0)
        remoteness = np.sqrt((beyond_the_knots + beyond_the_curves).clip(0, 1))
        remoteness[np.isin(values, [limit.value for limit in self.features.limits])] = _AT_A_LIMIT
        return np.vstack([lines, remoteness * self.has_remoteness, straight[1], curves])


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
