"""Pairs of categorical variables with Dirichlet priors, and rows from them.

Everything is kept as log-probabilities: at ε = 10 most float32 Dirichlet rows hold an exact zero.
A row takes one uniform number, which is turned into a cell of the joint table.
"""

import math
from numbers import Real

import chex
import flax.struct
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from bcd_jax._base import checks
from bcd_jax._base.compilation import keep
from bcd_jax._base.randomness import SMALLEST, open_uniform

DIRECTIONS = {"forward": 1, "reverse": -1, "none": 0}
ONE_AT_A_TIME = "this takes one pair: use jax.vmap for several"
# Each is accepted with a chance above 0.95. That all fail is rarer than a float32 uniform can say.
_PROPOSALS = 6

# Up to this many cells, comparing with every threshold in vector registers beats a binary search.
_MOST_CELLS_TO_UNROLL = 256


class Pair(flax.struct.PyTreeNode):
    """Two categorical variables as log-probabilities.

    The tables are by role. `direction` says which column plays which: the cause is X2 when it is
    -1, and X1 otherwise. Many pairs may be stacked along the first axes of every field.
    """

    cause: Array  # [K]     P(cause)
    mechanism: Array  # [K, K]  P(effect | cause), a row for each value of the cause
    effect: Array  # [K, K]  what the effect follows now
    coupled: Array  # []      whether it now depends on the cause
    direction: Array  # []      1: X1 → X2, -1: X2 → X1, 0: no edge

    def log_joint(self) -> Array:
        """log P(X1, X2), with a row for each value of X1."""
        by_role = self._by_role()
        return jnp.where(jnp.expand_dims(self.direction, (-2, -1)) < 0, by_role.mT, by_role)

    def log_marginals(self) -> Array:
        """log P(X1) and log P(X2), as [..., 2, K]."""
        summed = jax.nn.logsumexp(self._by_role(), axis=-2)
        # An uncoupled effect's own table has no rounding from the sum.
        effect = jnp.where(jnp.expand_dims(self.coupled, -1), summed, self.effect[..., 0, :])
        by_role = jnp.stack([self.cause, effect], axis=-2)
        return jnp.where(
            jnp.expand_dims(self.direction, (-2, -1)) < 0, jnp.flip(by_role, -2), by_role
        )

    def _by_role(self) -> Array:
        *stacked, categories = self.cause.shape
        chex.assert_shape(self.effect, (*stacked, categories, categories))
        chex.assert_shape([self.coupled, self.direction], tuple(stacked))
        return self.cause[..., None] + self.effect


def log_flat_dirichlet(key: Array, shape: tuple[int, ...]) -> Array:
    """Dirichlet(1) along the first axis, as normalised exponentials: far cheaper than gammas."""
    weights = -jnp.log(open_uniform(key, shape))
    return jnp.log(weights / weights.sum(axis=0))


def log_gamma(key: Array, concentration: Array, shape: tuple[int, ...]) -> Array:
    """Logarithms of Gamma(α) numbers: Marsaglia and Tsang's Gamma(α + 1), times U^(1/α).

    All proposals are drawn at once. `jax.random.loggamma` loops until one is accepted, which
    would be a third of a sweep's compilation.
    """
    size = math.prod(shape)  # a CPU vectorises only along the last axis
    uniform = open_uniform(key, (2 * _PROPOSALS + 1, size))
    normal = 2**0.5 * jax.lax.erf_inv(2 * uniform[:_PROPOSALS] - 1)
    scale = concentration + 2 / 3
    step = normal / jnp.sqrt(9 * scale)
    log_cube = 3 * jnp.log1p(jnp.maximum(step, SMALLEST - 1))
    log_chance = normal**2 / 2 + scale * (log_cube - jnp.expm1(log_cube))
    accepted = (step > -1) & (jnp.log(uniform[_PROPOSALS:-1]) < log_chance)
    chosen = jnp.zeros(size, jnp.float32)
    for proposal in range(_PROPOSALS):
        chosen = jnp.where(accepted[proposal], log_cube[proposal], chosen)
    return keep(jnp.log(scale) + chosen + jnp.log(uniform[-1]) / concentration).reshape(shape)


def sample_pair(
    key: Array, categories: int = 5, epsilon: ArrayLike = 1.0, direction: str = "forward"
) -> Pair:
    """Draw P(cause) from Dirichlet(1) and each row of P(effect | cause) from Dirichlet(1/(εK)).

    At ε = 1 both marginals have the same law. Above it, the effect has the lower entropy.

    Args:
        key: A JAX random key.
        categories: K, the number of values of each variable.
        epsilon: ε. It may be traced, and is then not checked.
        direction: `"forward"` for X1 → X2, `"reverse"` for its mirror image, or `"none"` for
            independent variables with the marginals of the forward pair.

    >>> sample_pair(jax.random.key(0), categories=3).log_joint().shape
    (3, 3)
    """
    categories = checks.categories(categories)
    sign = DIRECTIONS[checks.one_of("direction", direction, DIRECTIONS)]
    if isinstance(epsilon, Real):
        checks.epsilon(epsilon)
    cause_key, mechanism_key = jax.random.split(key)
    cause = log_flat_dirichlet(cause_key, (categories,))
    concentration = 1 / (jnp.asarray(epsilon, jnp.float32) * categories)
    shape = (categories, categories)
    mechanism = jax.nn.log_softmax(log_gamma(mechanism_key, concentration, shape))
    if sign == 0:
        mechanism = jnp.broadcast_to(jax.nn.logsumexp(cause[:, None] + mechanism, axis=0), shape)
    return Pair(cause, mechanism, mechanism, jnp.bool_(sign != 0), jnp.int32(sign))


def sample_cells(key: Array, log_joint: Array, shape: tuple[int, ...]) -> Array:
    """Independent rows, each coded as `x1 * K + x2`."""
    cumulative = jnp.cumsum(jnp.exp(log_joint).ravel())
    thresholds = keep(cumulative[:-1] / cumulative[-1])
    uniform = open_uniform(key, shape)
    if cumulative.size > _MOST_CELLS_TO_UNROLL:
        return jnp.searchsorted(thresholds, uniform, side="right").astype(jnp.int32)
    cells = jnp.zeros(shape, jnp.int32)
    for cell, threshold in enumerate(thresholds, start=1):
        cells = jax.lax.select(uniform >= threshold, jnp.full_like(cells, cell), cells)
    return cells


def sample_rows(key: Array, pair: Pair, rows: int) -> Array:
    """Independent rows from the pair's current distribution: int32, `rows` × (X1, X2)."""
    chex.assert_rank(pair.cause, 1, custom_message=ONE_AT_A_TIME)
    return jnp.stack(
        jnp.divmod(sample_cells(key, pair.log_joint(), (rows,)), pair.cause.size), axis=-1
    )


def sample_counts(key: Array, log_joints: Array, rows: int) -> Array:
    """How often each cell occurs in `rows` rows of each table. Both are [K, K, tables]."""
    categories, _, tables = log_joints.shape
    joints = jnp.exp(log_joints)
    up_to = jnp.tri(categories, dtype=joints.dtype)
    within = jnp.einsum("jk,ikt->ijt", up_to, joints, precision="highest")
    before = jnp.matmul(
        jnp.tri(categories, k=-1, dtype=joints.dtype), within[:, -1], precision="highest"
    )
    cumulative = keep(before[:, None] + within).reshape(-1, tables)
    uniform = open_uniform(key, (rows, tables)) * cumulative[-1]

    def add_row(below: Array, row: Array) -> tuple[Array, None]:
        return below + (row <= cumulative), None

    below, _ = jax.lax.scan(add_row, jnp.zeros_like(cumulative), uniform, unroll=16)
    below = keep(below)
    return jnp.diff(below, axis=0, prepend=0).reshape(log_joints.shape)
