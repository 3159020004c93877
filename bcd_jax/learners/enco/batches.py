"""Batches of a table's rows, as the networks take them."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax._base.compilation import keep
from bcd_jax._base.randomness import open_uniform
from bcd_jax.learners.enco.networks import Examples
from bcd_jax.learners.enco.problem import Problem


def passes(key: Array, items: int, size: int, steps: int) -> Array:
    """Batches of indices [steps, size] from shuffled passes, each without its incomplete batch.

    A sort for each pass would take a third of a small network's time. So all passes walk through
    one shuffle, each with its own start and a stride that shares no factor with `items`.
    """
    per_pass, (order_key, start_key, stride_key) = items // size, jax.random.split(key, 3)
    shape, candidates = (-(-steps // per_pass), 1), np.arange(1, min(items + 1, 2**31 // items))
    strides = jax.random.choice(stride_key, candidates[np.gcd(candidates, items) == 1], shape)
    places = jax.random.randint(start_key, shape, 0, items) + strides * jnp.arange(per_pass * size)
    return jax.random.permutation(order_key, items)[places % items].reshape(-1, size)[:steps]


def draw_batches(key: Array, rows: int, size: int, steps: int) -> tuple[Array, Array]:
    """Each step's rows, and a key for their masks."""
    rows_key, masks_key = jax.random.split(key)
    return passes(rows_key, rows, min(size, rows), steps), jax.random.split(masks_key, steps)


def one_hot(rows: Array, categories: int) -> Array:
    """[N, K, rows] from codes [rows, N]."""
    # Otherwise the rows are gathered again for each network.
    return keep(jax.nn.one_hot(rows.T, categories, dtype=jnp.float32, axis=1))


def draw_parents(key: Array, chances: Array, rows: int) -> Array:
    """A graph for each row, as [child, parent, rows], from the chances [parent, child]."""
    return open_uniform(key, (*chances.shape, rows)) < chances.T[..., None]


def masked_examples(values: Array, key: Array, chances: Array) -> Examples:
    """One-hot rows [N, K, rows], each under a graph of its own."""
    parents = draw_parents(key, chances, values.shape[-1])
    return Examples(jnp.where(parents[:, :, None], values, 0), values)


def fitted_examples(data: Problem, rows: Array, key: Array, chances: Array) -> Examples:
    """The same for these of the networks' rows, where a target does not follow its parents."""
    inputs, values = masked_examples(
        one_hot(data.fitted[rows], data.has_level.shape[1]), key, chances
    )
    follows_parents = data.fitted_targets[rows] != jnp.arange(len(chances))[:, None, None]
    return Examples(inputs, values * follows_parents)
