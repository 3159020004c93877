"""The sum over all orders, by dynamic programming over sets (Koivisto and Sood 2004)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from bcd_jax._base.compilation import SMALL_KERNELS, cached_program
from bcd_jax.orders.catalogue import LocalScores

MOST_VARIABLES = 14  # each one more doubles the time and the memory
_FLAT = 20  # what the log scores are divided by, for orders that explore


class Sums(NamedTuple):
    """Logarithms, with a set of variables as the last index."""

    within: Array  # [N, sets]  a child's families that need nothing outside the set
    forward: Array  # [sets]  all orders of the set, when it comes first
    around: Array  # [N, sets]  all the other children, in the orders with the set before the child


def sum_over_orders(exactly: Array) -> Sums:
    """From the log score [N, sets] of each child's families that need exactly that set."""
    variables, count = exactly.shape
    sets, bits = jnp.arange(count), 1 << jnp.arange(variables)[:, None]

    def over_subsets(table: Array) -> Array:
        def include(index: Array, table: Array) -> Array:
            smaller = jnp.where(sets >> index & 1, table[:, sets ^ 1 << index], -jnp.inf)
            return jnp.logaddexp(table, smaller)

        return jax.lax.fori_loop(0, variables, include, table)

    within = over_subsets(exactly)
    # Reversing the last axis takes each set to its complement. So the second half of this sums
    # the orders of a set when it comes last.
    steps = jnp.stack([jnp.take_along_axis(within, sets ^ bits, axis=1), within[:, ::-1]])
    steps = jnp.where(sets & bits, steps, -jnp.inf)

    def lengthen(_: Array, totals: Array) -> Array:
        return jax.nn.logsumexp(totals[:, sets ^ bits] + steps, axis=1).at[:, 0].set(0)

    forward, backward = jax.lax.fori_loop(0, variables, lengthen, jnp.zeros((2, count)))
    split = jnp.where(sets & bits, forward[::-1] + backward[sets ^ bits], -jnp.inf)
    return Sums(within, forward, over_subsets(split)[:, ::-1])


class Exact:
    """An `OrderSampler` that draws from the exact sums."""

    def __init__(self, random: np.random.Generator) -> None:
        self._random = random

    def explore(self, scores: list[LocalScores], count: int) -> tuple[np.ndarray, np.ndarray]:
        """Orders [count, N] from the posterior, and from a much flatter one."""
        cold, hot = (self._draw(_sums(scores, heat), count) for heat in (1, _FLAT))
        return cold, hot

    def finish(self, scores: list[LocalScores], count: int) -> tuple[np.ndarray, list[np.ndarray]]:
        """Orders [count, N], and the probability of each child's families as [1, families]."""
        sums = _sums(scores, 1)
        shares = [
            special.softmax(local.log_scores + around[_sets(local)])[None]
            for local, around in zip(scores, sums.around, strict=True)
        ]
        return self._draw(sums, count), shares

    def _draw(self, sums: Sums, count: int) -> np.ndarray:
        variables = len(sums.within)
        bits = 1 << np.arange(variables)
        left, orders = np.full((count, 1), bits.sum()), np.zeros((count, variables), int)
        for place in reversed(range(variables)):
            as_last = sums.forward[left ^ bits] + sums.within[np.arange(variables), left ^ bits]
            noisy = np.where(left & bits, as_last, -np.inf) + self._random.gumbel(size=orders.shape)
            orders[:, place] = noisy.argmax(axis=1)
            left ^= bits[orders[:, place], None]
        return orders


def _sets(local: LocalScores) -> np.ndarray:
    return local.needs @ (1 << np.arange(local.needs.shape[1]))


def _sums(scores: list[LocalScores], heat: float) -> Sums:
    exactly = np.full((len(scores), 2 ** len(scores)), -np.inf, np.float32)
    for row, local in zip(exactly, scores, strict=True):
        np.logaddexp.at(row, _sets(local), local.log_scores.astype(np.float32))
    exactly /= heat
    return jax.device_get(cached_program(sum_over_orders, SMALL_KERNELS, exactly)(exactly))
