"""Rows from a pair: one uniform number a row, turned into a cell of the joint table."""

import jax
import jax.numpy as jnp
from jax import Array

from bcd_jax._base.compilation import keep
from bcd_jax.simulate.pairs import Pair
from bcd_jax.simulate.randomness import open_uniform

# Up to this many cells, comparing with every threshold in vector registers beats a binary search.
_MOST_CELLS_TO_UNROLL = 256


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
