"""The variational distribution: an order and two edge matrices, with straight-through slopes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.learners.variational.problem import Noise

MARGIN = 2.0  # c: how far apart the projection keeps the positions of a known pair
_PROJECTION_STEPS = 120


def straight_through(hard: Array, soft: Array) -> Array:
    return hard + (soft - jax.lax.stop_gradient(soft))


def soft_sort(keys: Array, temperature: Array | float) -> Array:
    """A permutation matrix [place, variable], smallest key first, with SoftSort's gradient."""
    index = jnp.arange(len(keys))
    earlier = (keys[:, None] < keys) | ((keys[:, None] == keys) & (index[:, None] < index))
    hard = (earlier.sum(axis=0) == index[:, None]).astype(keys.dtype)
    ordered = jnp.sum(hard * keys, axis=1, keepdims=True)
    return straight_through(hard, jax.nn.softmax(-jnp.abs(ordered - keys) / temperature))


def permutation(positions: Array, gumbel: Array, before: Any, temperature: Array | float) -> Array:
    """An order [place, variable], drawn by Gumbel top-k.

    A smaller position ψ is earlier, so the noise is subtracted.
    """
    keys = positions - gumbel
    # The projection makes a known order likely. Waiting for one's predecessors makes it certain.
    waited = jnp.where(before, keys[:, None] + 1e-3 * before.sum(axis=0), -jnp.inf).max(axis=0)
    waited = jnp.maximum(waited, keys + 1e-3 * before.sum(axis=0))
    return soft_sort(waited, temperature)


def precedence(order: Array) -> Array:
    """[N, N], 1 where the row comes before the column."""
    later = jnp.triu(jnp.ones_like(order), 1)
    return jnp.einsum("pi,pq,qj->ij", order, later, order, precision="highest")


def neighbours_swapped(order: Array) -> Array:
    """Two orders: with the places 0 and 1, 2 and 3, ... swapped, and with 1 and 2, 3 and 4, ..."""
    places = np.arange(len(order))
    partners = np.stack([places ^ 1, ((places - 1) ^ 1) + 1])
    return order[partners.clip(0, len(order) - 1)]


def swapped_shares(order: Array) -> Array:
    """[N − 1]: how much of each other's place two neighbours hold. It is 0, with a gradient."""
    hard = jax.lax.stop_gradient(order)
    return jnp.sum(order[:-1] * hard[1:] + order[1:] * hard[:-1], axis=1)


def edges(logits: Array, logistic: Array, known: Constraints, temperature: Array | float) -> Array:
    """The mean and variance matrices U [2, N, N], by Gumbel-softmax over two classes."""
    noisy = logits + logistic
    drawn = straight_through(noisy > 0, jax.nn.sigmoid(noisy / temperature))
    drawn = jnp.where(known.required[:2], 1, drawn * known.allowed)
    unmet = known.required[2] & (drawn.max(axis=0) == 0)
    return jnp.where(unmet & jnp.stack([known.allowed[0], ~known.allowed[0]]), 1, drawn)


def sample(
    positions: Array, logits: Array, noise: Noise, known: Constraints, temperature: Array | float
) -> Array:
    """The adjacency matrices [2, N, N] for one draw of the noise."""
    order = permutation(positions, noise.gumbel, known.before, temperature)
    return precedence(order) * edges(logits, noise.logistic, known, temperature)


def divergence(logits: Array, prior_logit: Array | float, allowed: ArrayLike) -> Array:
    """KL of independent edges from their prior."""
    on, off = (
        jax.nn.sigmoid(sign * logits)
        * (jax.nn.log_sigmoid(sign * logits) - jax.nn.log_sigmoid(sign * prior_logit))
        for sign in (1, -1)
    )
    return jnp.sum((on + off) * allowed)


def project(positions: Array, before: Array) -> Array:
    """The nearest positions with ψ_i + MARGIN ≤ ψ_j wherever i is before j.

    Accelerated ascent on the dual, which has a multiplier for each pair.
    """
    degrees = before.sum(axis=0) + before.sum(axis=1)
    rates = before / (degrees[:, None] + degrees).clip(1)

    def moved(multipliers: Array) -> Array:
        return positions + multipliers.sum(axis=0) - multipliers.sum(axis=1)

    def ascend(step: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        now, last = carry
        ahead = now + step / (step + 3) * (now - last)
        current = moved(ahead)
        return (ahead + rates * (current[:, None] + MARGIN - current)).clip(0), now

    zeros = jnp.zeros(before.shape, positions.dtype)
    return moved(jax.lax.fori_loop(0, _PROJECTION_STEPS, ascend, (zeros, zeros))[0])
