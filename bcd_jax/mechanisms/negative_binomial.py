"""A count of events as an effect: Poisson around a rate, which has noise of its own.

Counting adds noise that depends on the rate, and on no scale is it additive. Any other model needs
variance edges for it, and fits small counts so poorly that the reverse edge wins: cases would seem
to cause the size of a population.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from bcd_jax.mechanisms.continuous import Continuous
from bcd_jax.mechanisms.grid import Grid
from bcd_jax.mechanisms.likelihood import (
    NoiseShape,
    Peak,
    Rows,
    coupled_information,
    coupled_row_information,
    normal_shape,
    weighted,
)
from bcd_jax.mechanisms.terms import LOG_SCALE, MEAN

_LOG_RATES = -20, 25  # between which a float32 holds every term
_LOG_NOISES = -7, 3  # of the rate's standard deviation over its mean


class GammaPoisson(NamedTuple):
    """A count y whose rate has the mean μ and a gamma distribution of shape r.

        log p = constant(y) − D − log(1 + y / r) / 2 + δ(y + r) − δ(r)
        D = y log(y / μ) − (y + r) log((y + r) / (μ + r))

    with δ the error of Stirling's formula (Loader 2000). No large terms cancel in this form.
    """

    counts: Array  # [rows]
    standard: Array  # [rows]  their logarithms, in standard units
    constants: Array  # [rows]
    centre: Array  # []  of those units
    unit: Array  # []

    @property
    def predictors(self) -> int:
        return 4  # of which the skew and the tail are idle

    @property
    def has_scale(self) -> bool:
        return True

    def rows(self, predictors: Array) -> Rows:
        """The residuals are those of the deviance, less their bias (Pierce and Schafer 1986)."""
        y = self.counts

        def log_likelihood(predictors: Array) -> tuple[Array, tuple[Array, Array]]:
            mean, shape = self._mean_and_shape(predictors)
            deviance = y * _log_ratio(jnp.maximum(y, 1), mean, jnp.maximum(y, 1) - mean)
            deviance -= (y + shape) * _log_ratio(y + shape, mean + shape, y - mean)
            rest = _stirling_error(y + shape) - _stirling_error(shape) - jnp.log1p(y / shape) / 2
            rows = self.constants - deviance + rest
            return rows.sum(), (rows, deviance)

        slopes, (rows, deviance) = jax.grad(log_likelihood, has_aux=True)(predictors)
        mean, shape = self._mean_and_shape(predictors)
        skewness = (1 + 2 * mean / shape) / jnp.sqrt(mean * (1 + mean / shape))
        residuals = jnp.sign(y - mean) * jnp.sqrt(2 * deviance.clip(0)) + skewness.clip(max=3) / 6
        return Rows(rows, slopes, residuals[None])

    def curvature(self, predictors: Array, weights: Array) -> tuple[Array, Array]:
        """That of the log-scale is as for normal noise, of whose variance it sets only a share."""
        mean, shape = self._mean_and_shape(predictors)
        share, idle = mean / (mean + shape), jnp.zeros_like(mean)
        roots = jnp.stack([self.unit * jnp.sqrt(shape * share), 2**0.5 * share, idle, idle])
        return weighted(roots, jnp.sqrt(weights))[:, None], jnp.eye(4)

    def information(self, curvature: tuple[Array, Array], design: Array, predictor: Array) -> Array:
        return coupled_information(curvature, design, predictor)

    def row_information(self, curvature: tuple[Array, Array]) -> Array:
        return coupled_row_information(curvature)

    def first_spreads(self, predictors: Array) -> Array:
        return jnp.abs(self.standard - predictors[MEAN]).clip(max=5)

    def noise_shape(self, peak: Peak, weights: Array) -> NoiseShape:
        return normal_shape()

    def _mean_and_shape(self, predictors: Array) -> tuple[Array, Array]:
        log_noise = (jnp.log(self.unit) + predictors[LOG_SCALE]).clip(*_LOG_NOISES)
        log_rate = (self.centre + self.unit * predictors[MEAN]).clip(*_LOG_RATES)
        return jnp.exp(log_rate), jnp.exp(-2 * log_noise)


@dataclasses.dataclass(frozen=True, eq=False)
class NegativeBinomial(Continuous):
    """Its `scale` is the logarithm. A variance edge moves the noise beyond that of counting."""

    @property
    def name(self) -> str:
        return "log rate"

    @property
    def has_normal_residuals(self) -> bool:
        return False

    def likelihood(self, values: np.ndarray) -> GammaPoisson:  # type: ignore[override]
        counts = values.clip(0)
        constants = special.xlogy(counts, counts) - counts - special.gammaln(counts + 1)
        constants -= self.log_constant(counts)
        fields = counts, self.scale.standard(counts), constants, *self._units
        return GammaPoisson._make(map(np.float32, fields))

    def draw(
        self, grid: Grid, predictors: np.ndarray, noise: np.ndarray, uniform: np.ndarray
    ) -> np.ndarray:
        from scipy import stats

        centre, unit = self._units
        mean = np.exp((centre + unit * predictors[MEAN]).clip(*_LOG_RATES))
        shape = np.exp(-2 * (np.log(unit) + predictors[LOG_SCALE]).clip(*_LOG_NOISES))
        return self.scale.standard(stats.nbinom.ppf(uniform, shape, shape / (shape + mean)))

    @property
    def _units(self) -> tuple[float, float]:
        centre, above = self.scale.units.original(np.array([0.0, 1.0]))
        return centre, above - centre


def _log_ratio(above: Array, below: Array, difference: Array) -> Array:
    """log(above / below), as exact near 1 as their `difference` is."""
    is_near = difference > -below / 2
    near = jnp.log1p(jnp.where(is_near, difference, 0) / below)
    return jnp.where(is_near, near, jnp.log(above / below))


def _stirling_error(z: Array) -> Array:
    """Ramanujan's approximation, which is within 0.001 from z = 0.5 on."""
    return jnp.log1p((1 / 2 + (1 / 8 + 1 / 240 / z) / z) / z) / 6
