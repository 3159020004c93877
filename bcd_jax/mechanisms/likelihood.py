"""What each kind of column has to provide as an effect."""

import functools
from typing import NamedTuple, Protocol, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array

# For formulas that imputation runs in NumPy, and the simulation of effects in JAX.
EitherArray = TypeVar("EitherArray", np.ndarray, Array)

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
    """A column as an effect: all that is fixed before any family is fitted."""

    @property
    def classes(self) -> int:
        """The number of its log-odds, or 0 if it has a mean and a scale."""

    def likelihood(self, values: np.ndarray) -> Likelihood: ...

    def log_constant(self, values: np.ndarray) -> np.ndarray:
        """What each value's log density has beyond the likelihood, whatever the parents."""

    def sample(
        self, random: np.random.Generator, predictors: np.ndarray, ratios: np.ndarray
    ) -> np.ndarray:
        """A value for each row of predictors [predictors, rows], with the noise's `ratios`."""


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
