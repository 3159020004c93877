"""A number with a floor or a ceiling as an effect: a value there means "at most" or "at least"."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import log_ndtr, ndtri

from bcd_jax.mechanisms.continuous import MISTAKES, Continuous, SinhArcsinh
from bcd_jax.mechanisms.grid import Grid
from bcd_jax.mechanisms.likelihood import NoiseShape, Peak, Rows, evenly_spread

_FAR = 12  # standard deviations, within which a float32 holds the normal tail


class Tobit(NamedTuple):
    """Tobin's model with sinh-arcsinh noise. A row at a bound has the probability of all beyond."""

    values: Array  # [rows]  in standard units
    least_scale: Array  # []
    side: Array  # [rows]  -1 at the floor, 1 at the ceiling and 0 between them
    depth: Array  # [rows]  from 0 to 1: how far into the hidden tail a row's residual is put

    @property
    def predictors(self) -> int:
        return 4

    @property
    def has_scale(self) -> bool:
        return True

    def rows(self, predictors: Array) -> Rows:
        """The residuals at a bound are spread over the tail, so that all of them look normal."""

        def log_beyond(shift: Array) -> Array:
            return jnp.logaddexp(self._log_tail(predictors + shift[:, None]), np.log(MISTAKES))

        beyond, slopes = jax.vmap(lambda one: jax.jvp(log_beyond, (jnp.zeros(4),), (one,)))(
            jnp.eye(4)
        )
        hidden = -self.side * ndtri((jnp.exp(beyond[0]) * self.depth).clip(1e-6, 1 - 1e-6))
        bounded, between = Rows(beyond[0], slopes, hidden[None]), self._free.rows(predictors)
        return jax.tree.map(lambda a, b: jnp.where(self.side == 0, b, a), bounded, between)

    def curvature(self, predictors: Array, weights: Array) -> tuple[Array, Array]:
        """A row at a bound says the less, the more surely it lies beyond."""
        share = jnp.where(self.side == 0, 1, jnp.sqrt(1.01 - jnp.exp(self._log_tail(predictors))))
        share *= jnp.where(self.side == 0, self._free.regular_shares(predictors), 1)
        return self._free.expected_curvature(predictors, weights * share)

    def information(self, curvature: tuple[Array, Array], design: Array, predictor: Array) -> Array:
        return self._free.information(curvature, design, predictor)

    def row_information(self, curvature: tuple[Array, Array]) -> Array:
        return self._free.row_information(curvature)

    def first_spreads(self, predictors: Array) -> Array:
        return self._free.first_spreads(predictors)

    def noise_shape(self, peak: Peak, weights: Array) -> NoiseShape:
        return self._free.lumpy_shape(peak.residuals, weights)

    @property
    def _free(self) -> SinhArcsinh:
        return SinhArcsinh(self.values, self.least_scale)

    def _log_tail(self, predictors: Array) -> Array:
        z = self._free.rows(predictors).residuals[0]
        return log_ndtr(-self.side * z.clip(-_FAR, _FAR))


@dataclasses.dataclass(frozen=True, eq=False)
class Censored(Continuous):
    """The fields that it inherits are of the value that would have been seen without bounds."""

    bounds: np.ndarray  # [2]  the floor and the ceiling, or infinite

    def likelihood(self, values: np.ndarray) -> Tobit:  # type: ignore[override]
        return Tobit(*super().likelihood(values), self._side(values), evenly_spread(len(values)))  # type: ignore[arg-type]

    def has_density(self, values: np.ndarray) -> np.ndarray:
        return self._side(values) == 0

    @property
    def grid(self) -> Grid:
        standard = self.scale.standard(np.nan_to_num(self.bounds, posinf=0, neginf=0))
        return Grid(self.least_scale, np.where(np.isinf(self.bounds), self.bounds, standard))

    def values(self, places: np.ndarray) -> np.ndarray:
        """A bound comes back exactly, whatever standard units have rounded away."""
        floor, ceiling = self.grid.bounds.astype(np.float32)
        at_bounds = [np.float32(places) <= floor, np.float32(places) >= ceiling]
        return np.select(at_bounds, self.bounds.tolist(), super().values(places))

    def _side(self, values: np.ndarray) -> np.ndarray:
        return (values >= self.bounds[1]).astype(np.float32) - (values <= self.bounds[0])
