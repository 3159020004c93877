"""Shapes of noise, skewed or not and with light or heavy tails, of which a batch takes the best.

Each log density is a weighted sum of the same few functions of the noise. So one pass over the rows
gives the likelihood of every shape.
"""

import functools
import itertools
from typing import TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import optimize, special

from bcd_jax._base.compilation import keep
from bcd_jax.learners.variational.networks import einsum

EitherArray = TypeVar("EitherArray", np.ndarray, Array)

# The shapes follow Tukey's lambda distribution, with one of these exponents for each tail. At 0 a
# tail is exponential, at 0.135 nearly normal, and at 1 it ends as sharply as a uniform one.
_EXPONENTS = (-0.3, -0.15, 0, 0.135, 0.3, 0.55, 1)
_FARTHEST = 12  # standard deviations, within which the densities are normalised


def best_log_density(noise: Array, shares: Array) -> Array:
    """The mean log density of standardised noise [..., rows], under the shape that suits it."""
    weights, log_constants = _shapes()
    functions = keep(_functions(keep(noise.clip(-_FARTHEST, _FARTHEST))))
    means = jnp.stack([jnp.sum(shares * one, axis=-1) for one in functions], axis=-1)
    return jnp.max(einsum("...f,sf->...s", means, weights) - log_constants, axis=-1)


def _functions(noise: EitherArray) -> list[EitherArray]:
    square = noise * noise
    near, far = 1 / noise.__array_namespace__().sqrt(0.5 + square), 1 / (4 + square)
    return [noise, square, near, noise * near, square * near, square * far, noise * far]


@functools.cache
def _shapes() -> tuple[np.ndarray, np.ndarray]:
    """The weights [shapes, functions], and the logarithms of the normalising constants."""
    grid, step = np.linspace(-_FARTHEST, _FARTHEST, 481, retstep=True)
    functions, ranks = np.stack(_functions(grid)), (np.arange(1000) + 0.5) / 1000

    def log_constant(weights: np.ndarray) -> float:
        return np.logaddexp.reduce(weights @ functions) + np.log(step)

    def likeliest(values: np.ndarray) -> np.ndarray:
        means = np.mean(_functions((values - values.mean()) / values.std()), axis=1)
        return optimize.minimize(
            lambda weights: log_constant(weights) - weights @ means,
            np.zeros(len(means)),
            jac=lambda weights: functions @ special.softmax(weights @ functions) - means,
        ).x

    weights = [
        likeliest(special.boxcox(ranks, left) - special.boxcox(1 - ranks, right))
        for left, right in itertools.product(_EXPONENTS, repeat=2)
    ]
    log_constants = [log_constant(one) for one in weights]
    return np.array(weights, np.float32), np.array(log_constants, np.float32)
