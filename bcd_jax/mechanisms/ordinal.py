"""Ordered levels as an effect: each is an interval of a hidden number with nearly normal noise."""

import dataclasses
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from bcd_jax.mechanisms.grid import KNOTS, Grid
from bcd_jax.mechanisms.likelihood import (
    Distribution,
    NoiseShape,
    Peak,
    Responses,
    Rows,
    coupled_information,
    coupled_row_information,
    normal_shape,
    strata,
    weighted,
)
from bcd_jax.mechanisms.marginal import Marginal
from bcd_jax.mechanisms.terms import LOG_SCALE, MEAN, SKEW, TAIL
from bcd_jax.tables.table import Column

# The noise has the distribution function σ(t √(1 + 0.04 t²)). That is close to a normal one, and
# unlike it has logarithms that are cheap and exact far out.
_PROBIT = 0.04
_UNBOUNDED = 1e3  # stands for the open end of the lowest and the highest level


class OrderedProbit(NamedTuple):
    """P(level) = F(upper end) − F(lower end), where an end is (cut − mean) / scale.

    The cuts start where they fit the column's own shares, and skew and tail bend them. With the
    mean and the scale, that frees every cut of up to five levels.
    """

    cuts: Array  # [2, rows]  below and above each row's level

    @property
    def predictors(self) -> int:
        return 4

    @property
    def has_scale(self) -> bool:
        return True

    def rows(self, predictors: Array) -> Rows:
        def log_likelihood(predictors: Array) -> tuple[Array, Array]:
            # σ(b) − σ(a) = σ(b) σ(−a) (1 − exp(a − b)), with no difference of near-equal numbers.
            low, high = self._log_odds(predictors)
            width = jnp.log(-jnp.expm1(low - high))
            rows = jax.nn.log_sigmoid(high) + jax.nn.log_sigmoid(-low) + width
            return rows.sum(), rows

        slopes, rows = jax.grad(log_likelihood, has_aux=True)(predictors)
        middle = jax.nn.sigmoid(self._log_odds(predictors)).mean(axis=0)
        return Rows(rows, slopes, jax.scipy.special.ndtri(middle.clip(1e-6, 1 - 1e-6))[None])

    def curvature(self, predictors: Array, weights: Array) -> tuple[Array, Array]:
        """The Gauss-Newton matrix, since the log-likelihood is concave in the two log-odds.

        The three factors above curve by a in the lower one, b in the upper and c in their
        difference. The two parts are the Cholesky factor of that 2 × 2 matrix.
        """
        ends, linear = jax.linearize(self._log_odds, predictors)
        low, high = jax.vmap(linear, out_axes=1)(jnp.eye(4)[..., None] * jnp.ones_like(predictors))
        halves = jnp.stack([*ends, ends[1] - ends[0]]).clip(-30, 30) / 2
        a, b = 1 / (2 * jnp.cosh(halves[:2])) ** 2
        c = 1 / (2 * jnp.sinh(halves[2])) ** 2
        parts = (a * low - c * (high - low)) / jnp.sqrt(a + c), high * jnp.sqrt(b + a * c / (a + c))
        return weighted(jnp.stack(parts, axis=1), jnp.sqrt(weights)), jnp.ones((4, 4))

    def information(self, curvature: tuple[Array, Array], design: Array, predictor: Array) -> Array:
        return coupled_information(curvature, design, predictor)

    def row_information(self, curvature: tuple[Array, Array]) -> Array:
        return coupled_row_information(curvature)

    def first_spreads(self, predictors: Array) -> Array:
        return jnp.ones(predictors.shape[1])

    def noise_shape(self, peak: Peak, weights: Array) -> NoiseShape:
        return normal_shape()

    def _log_odds(self, predictors: Array) -> Array:
        """[2, rows], of the hidden number lying below each row's two cuts."""
        mean, log_scale, skew, log_tail = predictors
        bounded, tail = jnp.abs(self.cuts) < _UNBOUNDED, jnp.exp(log_tail)
        # Halving takes the cuts from the logistic distribution's spread to about standard units.
        cuts = jnp.where(bounded, self.cuts, 0) / 2
        bent = jnp.sinh(tail * (jnp.arcsinh(cuts / tail) - skew)) + jnp.sinh(tail * skew)
        ends = (bent - mean) * 2 * jnp.exp(-log_scale)
        return jnp.where(bounded, ends * jnp.sqrt(1 + _PROBIT * ends**2), self.cuts)


@dataclasses.dataclass(frozen=True, eq=False)
class Ordinal(Distribution):
    levels: np.ndarray  # the values that occur, rising
    cuts: np.ndarray  # [levels + 1]

    @classmethod
    def of(cls, marginal: Marginal) -> Self:
        below = np.cumsum([0, *marginal.counts]) / marginal.counts.sum()
        return cls(marginal.values, _end_with(special.logit(below)).clip(-_UNBOUNDED, _UNBOUNDED))

    @property
    def name(self) -> str:
        return "ranks"

    @property
    def classes(self) -> int:
        return 0

    def likelihood(self, values: np.ndarray) -> OrderedProbit:
        """A value that occurs only under an intervention counts as the next level."""
        level = self.levels.searchsorted(values).clip(max=len(self.levels) - 1)
        return OrderedProbit(np.float32(self.cuts[[level, level + 1]]))  # type: ignore[arg-type]

    def log_constant(self, values: np.ndarray) -> np.ndarray:
        return np.zeros(len(values))

    @property
    def grid(self) -> Grid:
        return Grid(cuts=self.cuts[1:-1])

    def draw(
        self, grid: Grid, predictors: np.ndarray, noise: np.ndarray, uniform: np.ndarray
    ) -> np.ndarray:
        """The hidden number is drawn, and has the bending undone to set it among the cuts."""
        skew, tail = predictors[SKEW, 0], np.exp(predictors[TAIL, 0])
        end = _end_with(np.log(uniform) - np.log1p(-uniform))
        bent = predictors[MEAN] + end * np.exp(predictors[LOG_SCALE]) / 2
        hidden = 2 * tail * np.sinh(np.asinh(bent - np.sinh(tail * skew)) / tail + skew)
        return grid.cuts.searchsorted(hidden).astype(predictors.dtype)

    def values(self, places: np.ndarray) -> np.ndarray:
        return self.levels[places.astype(int)]

    @property
    def knots(self) -> np.ndarray:
        return np.arange(len(self.levels), dtype=float)

    def coarsened(self) -> Self:
        """A number with a pile of zeros has a level for each other value. Near ones are merged."""
        if len(self.levels) <= KNOTS:
            return self
        above = self.cuts.searchsorted(np.linspace(self.cuts[1], self.cuts[-2], KNOTS // 2 - 1))
        # With the cuts on both sides of each point, a level that holds many rows stays as it is.
        kept = np.unique([0, *(above - 1), *above, len(self.levels)])
        return type(self)(self.levels[(kept[:-1] + kept[1:] - 1) // 2], self.cuts[kept])

    @property
    def held(self) -> list[int]:
        """The bends of the cuts trade off against the mean and the scale along a curved ridge.

        Draws along a straight one would leave it, and give shares unlike the column's.
        """
        return [SKEW, TAIL]

    def responses(
        self, column: Column, predictors: np.ndarray, weights: np.ndarray, moment: str
    ) -> Responses:
        if moment == "variance":
            return Responses(predictors[[LOG_SCALE]])
        # The hidden number could fall while the mean level rises, if the spread grows too.
        drawn = self.values(self.draw(self.grid, predictors, np.zeros(0), strata()))
        return Responses.of_draws(column.as_numbers(drawn), weights)


def _end_with(log_odds: np.ndarray) -> np.ndarray:
    """The t at which t √(1 + 0.04 t²) has this value."""
    squares = (np.sqrt(1 + 4 * _PROBIT * log_odds**2) - 1) / (2 * _PROBIT)
    return np.sign(log_odds) * np.sqrt(squares)
