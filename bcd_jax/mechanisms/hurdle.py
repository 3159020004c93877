"""A number that often has one value, such as spending that is 0, as an effect with two parts.

Whether a row has that value is a logistic regression on the mean parents, and the other rows are a
number like any other (Cragg 1971). Unlike with censoring, a cause may then make the value rarer
and the others smaller.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import block_diag
from scipy import special

from bcd_jax.mechanisms.continuous import Continuous, SinhArcsinh
from bcd_jax.mechanisms.grid import NOISE_SHARES, REACH, Grid
from bcd_jax.mechanisms.likelihood import (
    NoiseShape,
    Peak,
    Responses,
    Rows,
    coupled_information,
    coupled_row_information,
    evenly_spread,
    normal_shape,
    strata,
)
from bcd_jax.mechanisms.terms import HURDLE, MEAN
from bcd_jax.tables.table import Column

_OF_THE_MASS = -REACH - 1  # its place, below all others


class TwoParts(NamedTuple):
    """The predictors are those of a number, and then the log-odds of passing the hurdle."""

    values: Array  # [rows]  in standard units. At the point mass, a stand-in for the residual
    least_scale: Array  # []
    passed: Array  # [rows]  0 at the point mass, and otherwise 1
    share_passed: Array  # []

    @property
    def predictors(self) -> int:
        return HURDLE + 1

    @property
    def has_scale(self) -> bool:
        return True

    def rows(self, predictors: Array) -> Rows:
        rest, odds, passed = self._rest.rows(predictors[:HURDLE]), predictors[HURDLE], self.passed
        return Rows(
            jax.nn.log_sigmoid((2 * passed - 1) * odds) + jnp.where(passed, rest.log_likelihood, 0),
            jnp.vstack([jnp.where(passed, rest.slopes, 0), passed - jax.nn.sigmoid(odds)]),
            jnp.where(passed, rest.residuals, self.values),
        )

    def curvature(self, predictors: Array, weights: Array) -> tuple[Array, Array]:
        roots, coupling = self._rest.curvature(predictors[:HURDLE], weights * self.passed)
        of_odds = jnp.sqrt(weights) / (2 * jnp.cosh(predictors[HURDLE].clip(-60, 60) / 2))
        return jnp.vstack([roots, of_odds[None, None]]), block_diag(coupling, jnp.ones((1, 1)))

    def information(self, curvature: tuple[Array, Array], design: Array, predictor: Array) -> Array:
        return coupled_information(curvature, design, predictor)

    def row_information(self, curvature: tuple[Array, Array]) -> Array:
        return coupled_row_information(curvature)

    def first_spreads(self, predictors: Array) -> Array:
        return self._rest.first_spreads(predictors) * self.passed / self.share_passed

    def noise_shape(self, peak: Peak, weights: Array) -> NoiseShape:
        """The other values may be few, and a histogram would gain by closing in on them."""
        return normal_shape()

    @property
    def _rest(self) -> SinhArcsinh:
        return SinhArcsinh(self.values, self.least_scale)


@dataclasses.dataclass(frozen=True, eq=False)
class Hurdle(Continuous):
    """The fields that it inherits are those of the other values."""

    mass: float
    share_passed: float

    @property
    def name(self) -> str:
        return f"hurdle, {self.scale.name}"

    @property
    def mean_predictors(self) -> tuple[int, ...]:
        return MEAN, HURDLE

    def likelihood(self, values: np.ndarray) -> TwoParts:  # type: ignore[override]
        rest, passed = super().likelihood(values), self.has_density(values)
        standard = np.where(passed, rest.values, special.ndtri(evenly_spread(len(values))))
        fields = standard, rest.least_scale, passed, self.share_passed
        return TwoParts._make(np.asarray(field, np.float32) for field in fields)

    def has_density(self, values: np.ndarray) -> np.ndarray:
        return values != self.mass

    @property
    def grid(self) -> Grid:
        return Grid(self.least_scale, np.array([-REACH, REACH], float))

    def draw(
        self, grid: Grid, predictors: np.ndarray, noise: np.ndarray, uniform: np.ndarray
    ) -> np.ndarray:
        """What the uniform number has beyond the share of the point mass draws the rest."""
        share = (1 - np.tanh(predictors[HURDLE] / 2)) / 2
        rest = super().draw(grid, predictors, noise, (uniform - share) / (1 - share).clip(1e-9))
        return np.where(uniform < share, _OF_THE_MASS, rest)

    def values(self, places: np.ndarray) -> np.ndarray:
        return np.where(places < -REACH, self.mass, super().values(places))

    @property
    def knots(self) -> np.ndarray:
        return np.append(_OF_THE_MASS, super().knots)

    def responses(
        self, column: Column, predictors: np.ndarray, weights: np.ndarray, moment: str
    ) -> Responses:
        if moment == "variance":
            return super().responses(column, predictors, weights, moment)
        drawn = self.draw(self.grid, predictors, special.ndtri(NOISE_SHARES), strata())
        return Responses.of_draws(self.values(drawn), weights)
