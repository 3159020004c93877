"""Rows from a pair: one uniform number a row, turned into a cell of the joint table."""

import jax
import jax.numpy as jnp
from jax import Array

from bcd_jax.simulate.pairs import Pair
from bcd_jax.simulate.randomness import open_uniform

# Up to this many cells, comparing with every threshold in vector registers beats a binary search.
_MOST_CELLS_TO_UNROLL = 256


def sample_cells(key: Array, pair: Pair, shape: tuple[int, ...]) -> Array:
    """Independent rows, each coded as `x1 * K + x2`."""
    cumulative = jnp.cumsum(jnp.exp(pair.log_joint()).ravel())
    thresholds = jax.lax.optimization_barrier(cumulative[:-1] / cumulative[-1])
    uniform = open_uniform(key, shape)
    if cumulative.size > _MOST_CELLS_TO_UNROLL:
        return jnp.searchsorted(thresholds, uniform, side="right").astype(jnp.int32)
    cells = jnp.zeros(shape, jnp.int32)
    for cell, threshold in enumerate(thresholds, start=1):
        cells = jax.lax.select(uniform >= threshold, jnp.full_like(cells, cell), cells)
    return cells


def sample_rows(key: Array, pair: Pair, rows: int) -> Array:
    """Independent rows from the pair's current distribution: int32, `rows` × (X1, X2)."""
    return jnp.stack(jnp.divmod(sample_cells(key, pair, (rows,)), pair.cause.size), axis=-1)
