"""What each kind of column has to provide as an effect."""

import functools
from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax.mechanisms.basis import Cause
from bcd_jax.mechanisms.grid import EitherArray, Grid, knots_of
from bcd_jax.tables.table import Column

matmul = functools.partial(jnp.matmul, precision="highest")

# The points at which a histogram of standard residuals is held, a fifth of a unit apart.
NOISE_KNOTS = np.linspace(-4, 4, 41, dtype=np.float32)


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


class Responses(NamedTuple):
    """There is one, or one for each level if they have no order."""

    values: np.ndarray  # [responses, rows]  in the column's standard deviations, or a log-scale
    levels: Sequence[int | None] = (None,)  # the code of the one that each is about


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

    The methods that have a body here are those of a number.
    """

    @property
    def classes(self) -> int:
        """The number of its log-odds, or 0 if it has a mean and a scale."""

    def likelihood(self, values: np.ndarray) -> Likelihood: ...

    def log_constant(self, values: np.ndarray) -> np.ndarray:
        """What each value's log density has beyond the likelihood, whatever the parents."""

    @property
    def grid(self) -> Grid: ...

    @staticmethod
    def draw(
        grid: Grid, predictors: EitherArray, noise: EitherArray, uniform: EitherArray
    ) -> EitherArray:
        """The place in each row, from its predictors [predictors, rows] and a uniform number.

        `noise` has the quantiles of the standard residuals, at `NOISE_SHARES`.
        """

    def values(self, places: np.ndarray) -> np.ndarray:
        """As a table holds them."""

    def with_knots(self, cause: Cause) -> tuple[Self, np.ndarray]:
        """Nearly itself, and at most `KNOTS` places between which any other can be interpolated."""
        return self, knots_of(cause)

    @property
    def held(self) -> list[int]:
        """The constant terms that keep their best values when an effect is simulated."""
        return []

    @property
    def pooled(self) -> list[int]:
        """The codes of the levels that it models together."""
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
