"""Whether the rows bear out the model's effect, and the correction if they do not.

A mechanism is fitted to the bulk of its column, while a mean and a standard deviation can hang on
the tail: on a few strong responders, or on the far end of a skewed outcome. So a plain regression
is run on the real rows, and on replicas of them in which the model has drawn the outcome. It may be
a poor estimate itself, but it is as poor for both, and its two results should agree. If they do
not, their difference is added to the effect (indirect inference; Gouriéroux, Monfort and Renault
1993), which then has the regression's own error.
"""

from typing import NamedTuple, Self

import numpy as np

from bcd_jax.effects.measures import Measures
from bcd_jax.effects.reach import Reach
from bcd_jax.effects.simulator import Simulator
from bcd_jax.graphs.paths import closure
from bcd_jax.mechanisms.basis import BOUNDED_LINE, Cause
from bcd_jax.mechanisms.marginal import Marginal
from bcd_jax.tables.table import Column

_REPLICAS = 32
_CRITICAL = 3.0  # standard errors. With heavy tails, two would often be passed by chance
_FEW = 0.1  # of the graphs
_FEWEST_ROWS = 20  # near each of the two values, for a standard error to mean anything
_ROWS_FOR_A_TERM = 8
_CAUSE_CURVES, _OTHER_CURVES = 4, 2
_BANDWIDTH = 0.1  # in ranks, of the rows that give the spread at one value of the cause


class Correction(NamedTuple):
    applies: np.ndarray  # [graphs] bool, those in which the cause may act on the outcome
    points: np.ndarray  # of the cause
    shifts: np.ndarray  # [2, graphs, points]  of the mean and of the log spread, with their error
    distance: float  # between the rows and the model, in standard errors

    def applied(self, measures: Measures, graphs: np.ndarray, points: np.ndarray) -> Measures:
        """To the measures of these graphs at some of its points."""
        if not (chosen := self.applies[graphs]).any():
            return measures
        assert measures.mean is not None
        assert measures.spread is not None
        places = [self.points.tolist().index(point) for point in points]
        shift, log_factor = self.shifts[:, graphs[chosen]][..., places]
        mean, spread = measures.mean.copy(), measures.spread.copy()
        mean[chosen] = np.median(mean[chosen], axis=0) + shift
        spread[chosen] = np.median(spread[chosen], axis=0) * np.exp(log_factor)
        return measures._replace(mean=mean, spread=spread)


def reality_check(
    simulator: Simulator,
    random: np.random.Generator,
    cause: int,
    outcome: int,
    points: np.ndarray,
    pair: np.ndarray,
) -> Correction | None:
    """At these `points` of the cause, if the rows dispute the change between the `pair` of them."""
    column, applies = simulator.model.columns[outcome], _acting(simulator, random, cause, outcome)
    if column.has_only_shares or applies.mean() < _FEW:
        return None
    values, replicas = simulator.replicate(
        random, np.flatnonzero(applies), cause, outcome, _REPLICAS
    )
    leads = simulator.paths.leads[applies][:, [cause, outcome]].any(axis=1).mean(axis=0)
    others = [one for one in np.flatnonzero(leads < _FEW).tolist() if one not in (cause, outcome)]
    regression = _Regression.of(simulator, values, cause, others, points)
    first, second = (points.tolist().index(value) for value in pair)
    if not len(replicas) or regression.rows_near[[first, second]].min() < _FEWEST_ROWS:
        return None

    real = column.as_numbers(values[:, outcome])
    size = np.abs(real).max() or 1.0  # divided out, so that no square overflows
    found, errors = regression.run(real / size)
    expected = [regression.run(column.as_numbers(one) / size)[0] for one in replicas]
    gaps = found - np.median(expected, axis=0)
    error = np.linalg.norm(errors[:, second] - errors[:, first], axis=1).clip(1e-12)
    if (distance := np.max(np.abs(gaps[:, second] - gaps[:, first]) / error)) < _CRITICAL:
        return None
    shifts = gaps[:, None] + random.normal(size=(len(applies), len(real))) @ errors.swapaxes(1, 2)
    return Correction(applies, points, shifts * [[[size]], [[1]]], float(distance))


def _acting(
    simulator: Simulator, random: np.random.Generator, cause: int, outcome: int
) -> np.ndarray:
    """The graphs with a path or, if few have one, those whose order would allow one."""
    paths = simulator.paths
    if (has_path := paths.leads[:, cause, outcome]).mean() >= _FEW:
        return has_path
    # The rows would dispute a missing path whose links they show, which was left out in doubt.
    evident = simulator.model.evident & (paths.precedes.mean(axis=0).T < 0.5)
    if closure(evident)[cause, outcome]:
        return np.zeros_like(has_path)
    return Reach.of(random, paths, np.arange(len(has_path)), [cause], [outcome]).between[:, outcome]


class _Regression(NamedTuple):
    """Least squares on the cause and on what it does not lead to, with a local spread."""

    design: np.ndarray  # [rows, terms]
    inverse: np.ndarray  # [terms, rows]
    at_points: np.ndarray  # [points, terms]  the average row with the cause at each point
    of_others: np.ndarray  # [terms] bool
    nearness: np.ndarray  # [points, rows]  which sums to 1 for each point

    @classmethod
    def of(
        cls,
        simulator: Simulator,
        values: np.ndarray,
        cause: int,
        others: list[int],
        points: np.ndarray,
    ) -> Self:
        causes, x = simulator.model.causes, values[:, cause]
        own, at_points = (_smooth(causes[cause], at, _CAUSE_CURVES) for at in (x, points))
        rest = [_smooth(causes[one], values[:, one], _OTHER_CURVES) for one in others]
        rest.sort(key=lambda one: -np.abs((one - one.mean(axis=0)).T @ own).max())
        adjusting = np.hstack([np.ones((len(x), 1)), *rest])[
            :, : max(len(x) // _ROWS_FOR_A_TERM, 1)
        ]
        design = np.hstack([own, adjusting])
        at_points = np.hstack([at_points, np.tile(adjusting.mean(axis=0), (len(points), 1))])
        nearness = _nearness(simulator.model.columns[cause], x, points)
        of_others = np.arange(design.shape[1]) >= own.shape[1]
        return cls(design, np.linalg.pinv(design, 1e-6), at_points, of_others, nearness)

    @property
    def rows_near(self) -> np.ndarray:
        return 1 / np.sum(self.nearness**2, axis=1)

    def run(self, outcome: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the log spread [2, points], and each row's part in their errors."""
        coefficients = self.inverse @ outcome
        freedom = max(1 - len(coefficients) / len(outcome), 0.5)
        residuals = (outcome - self.design @ coefficients) / np.sqrt(freedom)
        noise = self.nearness @ residuals**2
        explained = np.var(self.design @ (coefficients * self.of_others))
        variance = (noise + explained).clip(1e-30)
        errors = (
            self.at_points @ self.inverse * residuals,
            self.nearness * (residuals**2 - noise[:, None]) / (2 * variance[:, None]),
        )
        return np.stack([self.at_points @ coefficients, np.log(variance) / 2]), np.stack(errors)


def _smooth(cause: Cause, values: np.ndarray, curves: int) -> np.ndarray:
    """[values, functions]."""
    functions = cause.at(values)
    return (functions if cause.shape.contrasts else functions[BOUNDED_LINE:][: 1 + curves]).T


def _nearness(column: Column, values: np.ndarray, points: np.ndarray) -> np.ndarray:
    if column.has_order:
        marginal = Marginal.of(values)
        at, of_rows = (np.interp(x, marginal.values, marginal.ranks) for x in (points, values))
        weights = np.exp(-(((at[:, None] - of_rows) / _BANDWIDTH) ** 2) / 2)
    else:
        weights = 1e-9 + (points[:, None] == values)
    return weights / weights.sum(axis=1, keepdims=True)
