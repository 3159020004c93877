"""How a variable scatters around its mean: one likelihood for fine columns, one for coarse ones.

Both take `predictors` [4, rows]: the mean, the log-scale, and the skew and tail of the noise, of
which the last two are the same in every row.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from bcd_jax.mechanisms.basis import LOG_SCALE, MEAN

matmul = functools.partial(jnp.matmul, precision="highest")

_NODES, _NODE_WEIGHTS = np.array(np.polynomial.hermite_e.hermegauss(24), np.float32)
_NODE_WEIGHTS /= _NODE_WEIGHTS.sum()

# A histogram of the residuals, with a tent on each knot and a Dirichlet prior around the normal.
_KNOTS = np.linspace(-4, 4, 41, dtype=np.float32)
_STRENGTHS = np.array([[30], [150], [750]], np.float32)
_MISTAKES = 1e-3  # their share of a fine column
_PROBIT = 0.04  # σ(t √(1 + 0.04 t²)) is close to a normal distribution function
_UNBOUNDED = 1e3  # stands for the open end of the lowest and the highest level


class Fit(NamedTuple):
    log_likelihood: Array  # [rows]
    scores: Array  # [4, rows]  its derivatives by the predictors
    residuals: Array  # [rows]  standard normal if the model is right


class Curvature(NamedTuple):
    """A row's information on predictors a and b is coupling[a, b] × roots[a] · roots[b]."""

    roots: Array  # [4, parts, rows]
    coupling: Array  # [4, 4]


class Fine(NamedTuple):
    """Sinh-arcsinh noise (Jones and Pewsey 2009), moved to mean zero.

    With skew κ and tail δ, sinh(δ (asinh u − κ)) is standard normal, where u is the scaled
    residual. κ = log δ = 0 is the normal distribution. A few values are taken to be mistakes,
    which follow a Cauchy distribution whatever the parents.
    """

    values: Array  # [rows]
    least_scale: Array  # []  rounding hides any noise smaller than this

    def fit(self, predictors: Array) -> Fit:
        scale = self.least_scale + jnp.exp(predictors[LOG_SCALE])
        standard = _standard_fit((self.values - predictors[MEAN]) / scale, predictors[2:, 0])
        regular = standard.log_likelihood - jnp.log(scale)
        either = jnp.logaddexp(regular, np.log(_MISTAKES / np.pi) - jnp.log1p(self.values**2))
        share = jnp.exp(regular - either)
        scores = jnp.where(share > 0, standard.scores * self._slopes(predictors) * share, 0)
        return Fit(either, scores, standard.residuals)

    def curvature(self, predictors: Array) -> Curvature:
        """The expected Fisher information."""
        skew, tail = predictors[2, 0], jnp.exp(predictors[3, 0])
        u = jnp.sinh(np.arcsinh(_NODES) / tail + skew)
        nodes = (u - matmul(_NODE_WEIGHTS, u)) * tail / jnp.cosh(skew)
        scores = _standard_fit(nodes, predictors[2:, 0]).scores
        return Curvature(
            self._slopes(predictors)[:, None], matmul(scores * _NODE_WEIGHTS, scores.T)
        )

    def first_log_scale(self, mean: Array, used: Array) -> Array:
        sizes = 1.2 * jnp.abs(self.values - mean).clip(max=5)
        return jnp.log(matmul(sizes, used) / used.sum() + 1e-6)

    def shape_bonus(self, residuals: Array, used: Array) -> Array:
        """The log Bayes factor for letting the noise be flat or lumpy too, at even prior odds."""
        counts = matmul(_tents(residuals), used)
        prior, gamma = _STRENGTHS * _normal_shares(), jax.scipy.special.gammaln
        cells = gamma(prior + counts) - gamma(prior) - counts * np.log(_normal_shares())
        total = gamma(_STRENGTHS[:, 0] + used.sum()) - gamma(_STRENGTHS[:, 0])
        lumpy = jax.nn.logsumexp(cells.sum(axis=1) - total) - np.log(len(_STRENGTHS))
        return jnp.logaddexp(0, lumpy) - np.log(2)

    def _slopes(self, predictors: Array) -> Array:
        spread = jnp.exp(predictors[LOG_SCALE])
        inverse = 1 / (self.least_scale + spread)
        return jnp.stack([inverse, spread * inverse, *jnp.ones((2, len(spread)))])


class Coarse(NamedTuple):
    """Ordered levels: each is an interval of a hidden variable with nearly normal noise.

    The cuts start where they fit the column's own frequencies, and skew and tail bend them.
    """

    cuts: Array  # [2, rows]  below and above each row's level

    def fit(self, predictors: Array) -> Fit:
        def log_likelihood(predictors: Array) -> tuple[Array, Array]:
            low, high = self._ends(predictors)
            rest = jnp.log(-jnp.expm1(low - high))
            rows = jax.nn.log_sigmoid(high) + jax.nn.log_sigmoid(-low) + rest
            return rows.sum(), rows

        scores, rows = jax.grad(log_likelihood, has_aux=True)(predictors)
        middle = jax.nn.sigmoid(self._ends(predictors)).mean(axis=0)
        return Fit(rows, scores, jax.scipy.special.ndtri(middle.clip(1e-6, 1 - 1e-6)))

    def curvature(self, predictors: Array) -> Curvature:
        """The Gauss-Newton matrix: the log-likelihood is concave in the ends of the interval."""
        ends, linear = jax.linearize(self._ends, predictors)
        low, high = jax.vmap(linear, out_axes=1)(jnp.eye(4)[..., None] * jnp.ones_like(predictors))
        half_widths = jnp.stack([*ends, ends[1] - ends[0]]).clip(-60, 60) / 2
        roots = low / jnp.cosh(half_widths[0]), high / jnp.cosh(half_widths[1])
        parts = jnp.stack([*roots, (high - low) / jnp.sinh(half_widths[2])], axis=1) / 2
        return Curvature(parts, jnp.ones((4, 4)))

    def first_log_scale(self, mean: Array, used: Array) -> Array:
        return jnp.zeros(())

    def shape_bonus(self, residuals: Array, used: Array) -> Array:
        return jnp.zeros(())

    def _ends(self, predictors: Array) -> Array:
        mean, log_scale, skew, log_tail = predictors
        bounded, tail = jnp.abs(self.cuts) < _UNBOUNDED, jnp.exp(log_tail)
        cuts = jnp.where(bounded, self.cuts, 0) / 2
        bent = jnp.sinh(tail * (jnp.arcsinh(cuts / tail) - skew)) + jnp.sinh(tail * skew)
        ends = (bent - mean) * 2 * jnp.exp(-log_scale)
        return jnp.where(bounded, ends * jnp.sqrt(1 + _PROBIT * ends**2), self.cuts)


def describe(column: np.ndarray, used: np.ndarray) -> Fine | Coarse:
    """A standardised column is coarse if one value fills a tenth of the rows, and 5 or more."""
    levels, level, counts = np.unique(column[used], return_inverse=True, return_counts=True)
    if counts.max() < max(used.sum() / 10, 5):
        rounding = np.median(np.diff(levels)) / 12**0.5 if len(levels) < used.sum() / 2 else 0
        values = np.where(used, column, 0).clip(-1e6, 1e6)
        return Fine(np.float32(values), np.float32(max(rounding, 1e-3)))  # type: ignore[arg-type]
    shares = np.cumsum([0, *counts]) / counts.sum()
    logits = special.logit(shares)
    edges = np.sign(logits) * np.sqrt((np.sqrt(1 + 4 * _PROBIT * logits**2) - 1) / (2 * _PROBIT))
    edges = edges.clip(-_UNBOUNDED, _UNBOUNDED)
    cuts = np.tile(np.array([[-1], [1]], np.float32), len(column))
    cuts[:, used] = edges[level], edges[level + 1]
    return Coarse(cuts)  # type: ignore[arg-type]


def _standard_fit(residuals: Array, shape: Array) -> Fit:
    """At mean 0 and scale 1."""
    skew, tail = shape[0], jnp.exp(shape[1])
    cosh, sinh = jnp.cosh(skew), jnp.sinh(skew)
    angles = np.arcsinh(_NODES) / tail
    offset = matmul(_NODE_WEIGHTS, jnp.cosh(angles))
    offset_slope = matmul(_NODE_WEIGHTS, angles * jnp.sinh(angles))
    stretched = residuals * (cosh / tail)
    u = stretched + sinh * offset
    root = jnp.sqrt(1 + u * u)
    w = tail * (jnp.sign(u) * jnp.log(jnp.abs(u) + root) - skew)
    rising = jnp.exp(w.clip(-20, 20))
    z, z_slope = (rising - 1 / rising) / 2, (rising + 1 / rising) / 2
    by_w = z / z_slope - z * z_slope
    by_u = (by_w * tail - u / root) / root
    scores = [
        -by_u * (cosh / tail),
        -by_u * stretched - 1,
        by_u * (stretched * (sinh / cosh) + cosh * offset) - by_w * tail + sinh / cosh,
        by_w * w - by_u * (stretched + sinh * offset_slope),
    ]
    density = jnp.log(z_slope * cosh / root) - z * z / 2 - np.log(2 * np.pi) / 2
    return Fit(density, jnp.stack(scores), z)


def _tents(z: Array) -> Array:
    distance = jnp.abs(z.clip(_KNOTS[0], _KNOTS[-1]) - _KNOTS[:, None])
    return (1 - distance / (_KNOTS[1] - _KNOTS[0])).clip(0)


@functools.cache
def _normal_shares() -> np.ndarray:
    grid = np.linspace(-8, 8, 3201)
    density = np.exp(-(grid**2) / 2)
    shares = [np.interp(grid, _KNOTS, tent) @ density for tent in np.eye(len(_KNOTS))]
    return (np.array(shares) / density.sum()).astype(np.float32)
