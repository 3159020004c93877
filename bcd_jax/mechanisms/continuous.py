"""A finely measured number as an effect: mean + scale × noise, with the noise's shape learnt."""

import dataclasses
import functools
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln

from bcd_jax.mechanisms.grid import KNOTS, NOISE_SHARES, REACH, Grid
from bcd_jax.mechanisms.likelihood import (
    NOISE_KNOTS,
    Distribution,
    NoiseShape,
    Peak,
    Responses,
    Rows,
    coupled_information,
    coupled_row_information,
    matmul,
    weighted,
)
from bcd_jax.mechanisms.marginal import Marginal
from bcd_jax.mechanisms.scales import Logit, Scale
from bcd_jax.mechanisms.terms import LOG_SCALE, MEAN, SKEW, TAIL
from bcd_jax.tables.table import Column

# Gauss-Hermite quadrature, for means over standard normal noise.
_NODES, _NODE_WEIGHTS = np.array(np.polynomial.hermite_e.hermegauss(24), np.float32)
_NODE_WEIGHTS /= _NODE_WEIGHTS.sum()
_FINE_GRID = np.linspace(-8, 8, 3201)
_FINE_NORMAL = np.exp(-(_FINE_GRID**2) / 2)

MISTAKES = 1e-3  # their share of the values: about one in a table of the usual size
_LEAST_SCALE = 1e-3  # below it, float32 would no longer resolve a fit
# The rows that a Dirichlet prior around the normal histogram is worth: a loose, a middling and a
# firm one, which are equally likely.
_STRENGTHS = np.array([[30], [150], [750]], np.float32)
_SURELY_MISTAKEN = 4.0  # scales. A bounded noise ends within about two
_LEAST_SHARE = 1e-4  # of its information that a mistake keeps
_BOXES = (1, 4, 12)  # equal parts of a bounded noise's range: flat, sloping or lumpy


class SinhArcsinh(NamedTuple):
    """Sinh-arcsinh noise (Jones and Pewsey 2009), moved to mean zero.

    With skew κ and tail δ, z = sinh(δ (asinh u − κ)) is standard normal, where u is the scaled
    residual. κ = log δ = 0 is the normal distribution, and both are the same in every row. A few
    values are taken to be mistakes, which follow a Cauchy distribution whatever the parents.
    """

    values: Array  # [rows]  in standard units
    least_scale: Array  # []  rounding hides any noise smaller than this

    @property
    def predictors(self) -> int:
        return 4

    @property
    def has_scale(self) -> bool:
        return True

    def rows(self, predictors: Array) -> Rows:
        scale = self.least_scale + jnp.exp(predictors[LOG_SCALE])
        standard = _standard_rows((self.values - predictors[MEAN]) / scale, predictors[SKEW:, 0])
        regular = standard.log_likelihood - jnp.log(scale)
        either = jnp.logaddexp(regular, self._log_mistaken)
        share = jnp.exp(regular - either)
        slopes = jnp.where(share > 0, standard.slopes * self._chain_rule(predictors) * share, 0)
        return Rows(either, slopes, standard.residuals)

    def curvature(self, predictors: Array, weights: Array) -> tuple[Array, Array]:
        """A likely mistake has no slope. With information, it would hold the fit where it is."""
        return self.expected_curvature(predictors, weights * self.regular_shares(predictors))

    def regular_shares(self, predictors: Array) -> Array:
        """The probability that each row is no mistake."""
        mistaken = jnp.exp(self._log_mistaken - self.rows(predictors).log_likelihood)
        return (1 - mistaken).clip(_LEAST_SHARE)

    def expected_curvature(self, predictors: Array, weights: Array) -> tuple[Array, Array]:
        """The expected information, which is the same in every row but for the scale."""
        skew, tail = predictors[SKEW, 0], jnp.exp(predictors[TAIL, 0])
        u = jnp.sinh(np.arcsinh(_NODES) / tail + skew)
        nodes = (u - matmul(_NODE_WEIGHTS, u)) * tail / jnp.cosh(skew)
        slopes = _standard_rows(nodes, predictors[SKEW:, 0]).slopes
        roots = weighted(self._chain_rule(predictors), jnp.sqrt(weights))
        return roots[:, None], matmul(slopes * _NODE_WEIGHTS, slopes.T)

    def information(self, curvature: tuple[Array, Array], design: Array, predictor: Array) -> Array:
        return coupled_information(curvature, design, predictor)

    def row_information(self, curvature: tuple[Array, Array]) -> Array:
        return coupled_row_information(curvature)

    def first_spreads(self, predictors: Array) -> Array:
        # For normal noise, the standard deviation is about 1.2 times the mean distance.
        return 1.2 * jnp.abs(self.values - predictors[MEAN]).clip(max=5)

    def noise_shape(self, peak: Peak, weights: Array) -> NoiseShape:
        """Lets the noise be lumpy, or end sharply. Draws follow the lumpy form in either case."""
        lumpy = self.lumpy_shape(peak.residuals, weights)
        scale = self.least_scale + jnp.exp(peak.predictors[LOG_SCALE])
        residuals = (self.values - peak.predictors[MEAN]) / scale
        step = 12**0.5 * self.least_scale / scale.mean()
        inside = weights * (jnp.abs(residuals) < _SURELY_MISTAKEN)
        boxed = _log_boxed(residuals, inside, step) - weighted(jnp.log(scale), inside).sum()
        boxed += weighted(self._log_mistaken, weights - inside).sum()
        either = jnp.logaddexp(lumpy.log_bayes_factor, boxed - peak.log_likelihood)
        return lumpy._replace(log_bayes_factor=either)

    def lumpy_shape(self, residuals: Array, weights: Array) -> NoiseShape:
        """Lets the noise be flat or lumpy too, at even prior odds.

        The histogram has a tent on each knot, and its evidence is the Dirichlet-multinomial one.
        """
        counts, normal = matmul(_tents(residuals[0]), weights), _normal_shares()
        prior, strengths = _STRENGTHS * normal, _STRENGTHS[:, 0]
        cells = gammaln(prior + counts) - gammaln(prior) - counts * np.log(normal)
        lumpy = cells.sum(axis=1) - gammaln(strengths + weights.sum()) + gammaln(strengths)
        log_weights = jnp.append(lumpy - np.log(len(strengths)), 0) - np.log(2)
        shares = jnp.vstack([(prior + counts) / (_STRENGTHS + weights.sum()), normal])
        ratios = matmul(jax.nn.softmax(log_weights), shares) / normal
        return NoiseShape(jax.nn.logsumexp(log_weights), ratios)

    @property
    def _log_mistaken(self) -> Array:
        return np.log(MISTAKES / np.pi) - jnp.log1p(self.values**2)

    def _chain_rule(self, predictors: Array) -> Array:
        """The derivatives [4, rows] of the standard noise's four parameters by the predictors."""
        spread = jnp.exp(predictors[LOG_SCALE])
        inverse = 1 / (self.least_scale + spread)
        return jnp.stack([inverse, spread * inverse, *jnp.ones((2, len(spread)))])


class Support(NamedTuple):
    """The values that a column can have: shares stay shares, and counts stay counts."""

    low: float
    high: float
    whole: bool

    @classmethod
    def of(cls, marginal: Marginal, scale: Scale) -> Self:
        low, high = marginal.values[[0, -1]]
        whole = scale.whole if isinstance(scale, Logit) else 1
        is_share = low >= 0 and whole / 2 < high <= whole
        return cls(0 if low >= 0 else -np.inf, whole if is_share else np.inf, marginal.whole)

    def nearest(self, values: np.ndarray) -> np.ndarray:
        return (values.round() if self.whole else values).clip(self.low, self.high)


@dataclasses.dataclass(frozen=True, eq=False)
class Continuous(Distribution):
    scale: Scale
    support: Support
    least_scale: float
    crowded: np.ndarray  # places, as close together as the column's values are

    @classmethod
    def of(cls, marginal: Marginal, scale: Scale, **fields: Any) -> Self:
        some = marginal.grouped(KNOTS // 2 - 2)
        least = _LEAST_SCALE
        if 2 * len(marginal.values) < marginal.counts.sum():
            # Rounding to steps of h adds uniform noise, whose standard deviation is h / √12.
            steps = np.diff(scale.standard(marginal.values))
            step = Marginal.of(steps, marginal.counts[1:] + marginal.counts[:-1]).quantile(0.5)
            least = max(step / 12**0.5, least)
        fields.setdefault("support", Support.of(marginal, scale))
        return cls(scale=scale, least_scale=least, crowded=scale.standard(some.values), **fields)

    @property
    def name(self) -> str:
        return self.scale.name

    @property
    def classes(self) -> int:
        return 0

    @property
    def has_normal_residuals(self) -> bool:
        return True

    def likelihood(self, values: np.ndarray) -> SinhArcsinh:
        standard = self.scale.standard(values).clip(-1e6, 1e6)
        return SinhArcsinh(np.float32(standard), np.float32(self.least_scale))  # type: ignore[arg-type]

    def has_density(self, values: np.ndarray) -> np.ndarray:
        """Which of them do, and not a probability of their own."""
        return np.ones(len(values), bool)

    def log_constant(self, values: np.ndarray) -> np.ndarray:
        return self.scale.log_slope(values) * self.has_density(values)

    @property
    def knots(self) -> np.ndarray:
        places = np.append(np.linspace(-REACH, REACH, KNOTS // 2), self.crowded.clip(-REACH, REACH))
        return np.unique(np.float32(places)).astype(float)

    @property
    def grid(self) -> Grid:
        return Grid(self.least_scale)

    def draw(
        self, grid: Grid, predictors: np.ndarray, noise: np.ndarray, uniform: np.ndarray
    ) -> np.ndarray:
        """Mistakes are not drawn."""
        z = np.interp(uniform, NOISE_SHARES, noise)
        skew, tail = predictors[SKEW, 0], np.exp(predictors[TAIL, 0])
        u, u_at_nodes = (np.sinh(np.asinh(x) / tail + skew) for x in (z, _NODES))
        residuals = (u - np.sum(u_at_nodes * _NODE_WEIGHTS)) * tail / np.cosh(skew)
        scale = grid.least_scale + np.exp(predictors[LOG_SCALE])
        return (predictors[MEAN] + scale * residuals).clip(*grid.bounds)

    def values(self, places: np.ndarray) -> np.ndarray:
        return self.support.nearest(self.scale.original(places.astype(float)))

    def responses(
        self, column: Column, predictors: np.ndarray, weights: np.ndarray, moment: str
    ) -> Responses:
        return Responses(predictors[[LOG_SCALE if moment == "variance" else MEAN]])


def noise_quantiles(ratios: np.ndarray) -> np.ndarray:
    """Of the standard residuals, whose density has these `ratios` to the normal one."""
    density = _FINE_NORMAL * np.interp(_FINE_GRID, NOISE_KNOTS, ratios)
    return np.interp(NOISE_SHARES, (density.cumsum() - density / 2) / density.sum(), _FINE_GRID)


def _standard_rows(residuals: Array, shape: Array) -> Rows:
    """At mean 0 and scale 1. The derivatives are written out, and a test holds them to autodiff."""
    skew, tail = shape[0], jnp.exp(shape[1])
    cosh, sinh = jnp.cosh(skew), jnp.sinh(skew)

    # The mean of u is sinh κ × offset, and dividing by cosh κ / δ keeps its spread near 1.
    angles = np.arcsinh(_NODES) / tail
    offset = matmul(_NODE_WEIGHTS, jnp.cosh(angles))
    offset_slope = matmul(_NODE_WEIGHTS, angles * jnp.sinh(angles))
    stretched = residuals * (cosh / tail)
    u = stretched + sinh * offset

    # w = δ (asinh u − κ) and z = sinh w. The density is that of z, times dz / du.
    root = jnp.sqrt(1 + u * u)
    w = tail * (jnp.sign(u) * jnp.log(jnp.abs(u) + root) - skew)
    rising = jnp.exp(w.clip(-20, 20))
    z, z_slope = (rising - 1 / rising) / 2, (rising + 1 / rising) / 2
    log_density = jnp.log(z_slope * cosh / root) - z * z / 2 - np.log(2 * np.pi) / 2

    by_w = z / z_slope - z * z_slope
    by_u = (by_w * tail - u / root) / root
    slopes = [
        -by_u * (cosh / tail),
        -by_u * stretched - 1,
        by_u * (stretched * (sinh / cosh) + cosh * offset) - by_w * tail + sinh / cosh,
        by_w * w - by_u * (stretched + sinh * offset_slope),
    ]
    return Rows(log_density, jnp.stack(slopes), z[None])


def _log_boxed(residuals: Array, weights: Array, step: Array) -> Array:
    """The log evidence of a histogram from the least residual to the largest, with no tails.

    Uniform noise and evenly spread settings end so sharply that no smooth density comes near them.
    `step` is that of any rounding. Each end is known to 1 / n of the range, which costs log n.
    """
    used, rows = weights > 0, weights.sum().clip(1)
    low, high = jnp.where(used, residuals, 1e9).min(), jnp.where(used, residuals, -1e9).max()
    width = jnp.maximum(high - low, 0) + step
    finest = ((residuals - low + step / 2) / width * _BOXES[-1]).astype(int)
    counts = matmul(jax.nn.one_hot(finest.clip(0, _BOXES[-1] - 1), _BOXES[-1], axis=0), weights)
    logs = []
    for boxes in _BOXES:  # with a flat Dirichlet prior on their shares
        cells = gammaln(1 + counts.reshape(boxes, -1).sum(axis=1)).sum()
        logs.append(cells + gammaln(boxes) - gammaln(boxes + rows) + rows * np.log(boxes))
    either = jax.nn.logsumexp(jnp.stack(logs)) - np.log(len(_BOXES))
    return either - rows * jnp.log(width) - 2 * jnp.log(rows)


def _tents(z: Array) -> Array:
    distance = jnp.abs(z.clip(NOISE_KNOTS[0], NOISE_KNOTS[-1]) - NOISE_KNOTS[:, None])
    return (1 - distance / (NOISE_KNOTS[1] - NOISE_KNOTS[0])).clip(0)


@functools.cache
def _normal_shares() -> np.ndarray:
    tents = [np.interp(_FINE_GRID, NOISE_KNOTS, peak) for peak in np.eye(len(NOISE_KNOTS))]
    return (np.array(tents) @ _FINE_NORMAL / _FINE_NORMAL.sum()).astype(np.float32)
