"""The variational distribution: an order and two edge matrices, with straight-through slopes."""

from typing import Any

import chex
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


def soft_sort(values: Array, temperature: Array | float = 1.0, hard: bool = True) -> Array:
    """SoftSort (Prillo and Eisenschlos 2020): a matrix [place, variable], smallest value first.

    With `hard` it is the exact permutation, and only its gradient is that of the relaxation.

    >>> soft_sort(jnp.array([0.3, -1.0, 2.0])).argmax(axis=1).tolist()
    [1, 0, 2]
    """
    chex.assert_rank(values, 1)
    index = jnp.arange(len(values))
    earlier = (values[:, None] < values) | ((values[:, None] == values) & (index[:, None] < index))
    exact = (earlier.sum(axis=0) == index[:, None]).astype(values.dtype)
    ordered = jnp.sum(exact * values, axis=1, keepdims=True)
    soft = jax.nn.softmax(-jnp.abs(ordered - values) / temperature)
    return straight_through(exact, soft) if hard else soft


def gumbel_top_k(
    key: Array, scores: Array, temperature: Array | float = 1.0, hard: bool = True
) -> Array:
    """A random order [place, variable], through `soft_sort`.

    Each place goes to one of the variables that are left, with chances in proportion to exp(score).
    """
    return soft_sort(
        -scores - jax.random.gumbel(key, scores.shape, scores.dtype), temperature, hard
    )


def gumbel_order(positions: Array, gumbel: Array, before: Any, temperature: Array | float) -> Array:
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


def by_swapped_places(order: Array, swaps: Array) -> Array:
    """[place, variable]: each swap's cost [N − 1], for its two variables in their new places."""
    earlier, later = swaps[:, None] * order[1:], swaps[:, None] * order[:-1]
    return jnp.zeros_like(order).at[:-1].add(earlier).at[1:].add(later)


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
    order = gumbel_order(positions, noise.gumbel, known.before, temperature)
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
