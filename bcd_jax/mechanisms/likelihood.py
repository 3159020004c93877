"""What each kind of column has to provide as an effect."""

import functools
from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax.mechanisms.grid import Grid
from bcd_jax.mechanisms.terms import MEAN
from bcd_jax.tables.table import Column

matmul = functools.partial(jnp.matmul, precision="highest")

# The points at which a histogram of standard residuals is held, a fifth of a unit apart.
NOISE_KNOTS = np.linspace(-4, 4, 41, dtype=np.float32)
_KNOT_STEP = NOISE_KNOTS[1] - NOISE_KNOTS[0]
_GOLDEN = (5**0.5 - 1) / 2
_STRATA = 64


class Rows(NamedTuple):
    """What each row says at some predictors."""

    log_likelihood: Array  # [rows]
    slopes: Array  # [predictors, rows]  its derivatives
    residuals: Array  # [residuals, rows]  unrelated to every parent, if the model is right


class Peak(NamedTuple):
    """A finished fit."""

    predictors: Array  # [predictors, rows]  of a number, only its mean and its log-scale
    log_likelihood: Array  # []
    residuals: Array  # [residuals, rows]


class NoiseShape(NamedTuple):
    """How far a histogram of the residuals departs from the normal distribution."""

    log_bayes_factor: Array  # []  for allowing that
    ratios: Array  # [knots]  of the histogram's density to the normal one

    def log_ratios(self, residuals: Array) -> Array:
        """What it adds to the log density of each row."""
        place = ((residuals[0] - NOISE_KNOTS[0]) / _KNOT_STEP).clip(0, len(NOISE_KNOTS) - 1.001)
        below, above = self.ratios[place.astype(int)], self.ratios[place.astype(int) + 1]
        return jnp.log(below + (above - below) * (place % 1))


class Responses(NamedTuple):
    """There is one, or one for each level if they have no order."""

    values: np.ndarray  # [responses, rows]  in the column's standard deviations, or a log-scale
    levels: Sequence[int | None] = (None,)  # the code of the one that each is about

    @classmethod
    def of_draws(cls, drawn: np.ndarray, weights: np.ndarray) -> Self:
        """The mean of numbers [strata, rows]."""
        drawn = drawn / max(np.abs(drawn).max(), np.finfo(float).tiny)  # so no square overflows
        variance = ((drawn - drawn.mean(axis=0) @ weights) ** 2).mean(axis=0) @ weights
        return cls(drawn.mean(axis=0)[None] / max(np.sqrt(variance), 1e-9))


def strata() -> np.ndarray:
    """Uniform numbers [strata, 1], over whose draws a mean is taken."""
    return (np.arange(_STRATA)[:, None] + 0.5) / _STRATA


def evenly_spread(count: int) -> np.ndarray:
    """Multiples of the golden ratio, which fill the unit interval in step with no design."""
    return np.float32((np.arange(count) + 0.5) * _GOLDEN % 1).clip(1e-6, 1 - 1e-6)


def normal_shape() -> NoiseShape:
    return NoiseShape(jnp.zeros(()), jnp.ones(len(NOISE_KNOTS)))


class Likelihood(Protocol):
    """An effect's observed values, as a pytree of arrays with the functions that a fit needs."""

    @property
    def predictors(self) -> int:
        """How many it takes."""

    @property
    def has_scale(self) -> bool:
        """Whether they are a mean, a log-scale, a skew and a tail."""

    def rows(self, predictors: Array) -> Rows:
        """At predictors [predictors, rows]."""

    def curvature(self, predictors: Array, weights: Array) -> tuple[Array, Array]:
        """The Fisher information, or a positive stand-in, in the form that `information` takes."""

    def information(self, curvature: tuple[Array, Array], design: Array, predictor: Array) -> Array:
        """[terms, terms], for terms with these values [terms, rows] and these predictors."""

    def row_information(self, curvature: tuple[Array, Array]) -> Array:
        """[predictors, rows]: what each row tells about each predictor, were the others known."""

    def first_spreads(self, predictors: Array) -> Array:
        """[rows], whose mean is where the scale starts once the mean has had one step."""

    def noise_shape(self, peak: Peak, weights: Array) -> NoiseShape: ...


class Distribution(Protocol):
    """A column as an effect: all that is fixed before any family is fitted.

    A number has one for each scale on which it can be modelled.
    """

    @property
    def name(self) -> str:
        """Of what its kinds of edge refer to."""

    @property
    def mean_predictors(self) -> tuple[int, ...]:
        """Those that a mean parent moves."""
        return (MEAN,)

    @property
    def has_normal_residuals(self) -> bool:
        """Those of levels and of small counts are too coarse for their higher moments to tell."""
        return False

    @property
    def classes(self) -> int:
        """The number of its log-odds, or 0 if it has a mean and a scale."""

    def likelihood(self, values: np.ndarray) -> Likelihood: ...

    def log_constant(self, values: np.ndarray) -> np.ndarray:
        """What each value's log density has beyond the likelihood, whatever the parents."""

    @property
    def grid(self) -> Grid: ...

    def draw(
        self, grid: Grid, predictors: np.ndarray, noise: np.ndarray, uniform: np.ndarray
    ) -> np.ndarray:
        """The place in each row, from its predictors [predictors, rows] and a uniform number.

        `noise` has the quantiles of the standard residuals, at `NOISE_SHARES`.
        """

    def values(self, places: np.ndarray) -> np.ndarray:
        """As a table holds them."""

    @property
    def knots(self) -> np.ndarray:
        """Rising places, between which any other can be interpolated."""

    def coarsened(self) -> Self:
        """Nearly itself, with at most `KNOTS` knots."""
        return self

    @property
    def held(self) -> list[int]:
        """The constant terms that keep their best values when the others are drawn."""
        return []

    def responses(
        self, column: Column, predictors: np.ndarray, weights: np.ndarray, moment: str
    ) -> Responses:
        """The "mean" or the "variance" in rows with these predictors, and weights of sum 1."""


def coupled_information(curvature: tuple[Array, Array], design: Array, predictor: Array) -> Array:
    """Where a row's information on predictors a and b is coupling[a, b] × roots[a] · roots[b].

    The curvature is the roots [predictors, parts, rows] and the coupling. In that form the whole
    matrix is one product.
    """
    roots, coupling = curvature
    # A choice among the predictors fuses with the product, where a gather would be stored first.
    own = roots[0]
    for index in range(1, len(roots)):
        own = jnp.where(predictor[:, None, None] == index, roots[index], own)
    weighted = (design[:, None] * own).reshape(len(design), -1)
    return matmul(weighted, weighted.T) * coupling[predictor[:, None], predictor]


def coupled_row_information(curvature: tuple[Array, Array]) -> Array:
    roots, coupling = curvature
    return jnp.sum(roots**2, axis=1) * jnp.diag(coupling)[:, None]


def weighted(values: Array, weights: Array) -> Array:
    """Rows without weight count as 0 even where the model gives them no finite value."""
    return jnp.where(weights > 0, values * weights, 0)
