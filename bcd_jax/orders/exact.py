"""The sum over all orders, by dynamic programming over sets (Koivisto and Sood 2004).

A set of variables is a bit mask, and the last index of an array of logarithms. The arrays are so
small that NumPy is done before a compiler would be.
"""

import numpy as np
from scipy import special

from bcd_jax.orders.score_cache import LocalScores

MOST_VARIABLES = 14  # each one more doubles the time and the memory
_IMPOSSIBLE = -1e300  # stands in for -inf, which cannot be taken from itself


class Exact:
    """An `OrderSampler` that draws from the exact sums."""

    def __init__(self, random: np.random.Generator) -> None:
        self._random = random

    def explore(self, scores: list[LocalScores], count: int) -> np.ndarray:
        return self._draw(_over_subsets(_needing_exactly(scores)), count)

    def finish(self, scores: list[LocalScores], count: int) -> tuple[np.ndarray, list[np.ndarray]]:
        """Orders [count, N], and the probability of each child's families as [1, families]."""
        within = _over_subsets(_needing_exactly(scores))
        shares = [
            special.softmax(local.log_scores + around[_sets(local)])[None]
            for local, around in zip(scores, _around(within), strict=True)
        ]
        return self._draw(within, count), shares

    def _draw(self, within: np.ndarray, count: int) -> np.ndarray:
        variables, forward = len(within), _over_orders(within)
        bits = 1 << np.arange(variables)
        left, orders = np.full((count, 1), bits.sum()), np.zeros((count, variables), int)
        for place in reversed(range(variables)):
            as_last = forward[left ^ bits] + within[np.arange(variables), left ^ bits]
            noisy = np.where(left & bits, as_last, -np.inf) + self._random.gumbel(size=orders.shape)
            orders[:, place] = noisy.argmax(axis=1)
            left ^= bits[orders[:, place], None]
        return orders


def _sets(local: LocalScores) -> np.ndarray:
    return local.needs @ (1 << np.arange(local.needs.shape[1]))


def _needing_exactly(scores: list[LocalScores]) -> np.ndarray:
    """[N, sets]: the scores of each child's families that need just that set."""
    exactly = np.full((len(scores), 2 ** len(scores)), _IMPOSSIBLE)
    for row, local in zip(exactly, scores, strict=True):
        np.logaddexp.at(row, _sets(local), local.log_scores)
    return exactly


def _over_subsets(table: np.ndarray) -> np.ndarray:
    """[N, sets]. Of `_needing_exactly`, it gives the families that need nothing outside the set."""
    table = table.copy()
    for variable in range(len(table)):
        without, with_it = table.reshape(-1, 2, 1 << variable).swapaxes(0, 1)
        # This is logaddexp, which NumPy would not run on vectors.
        gap = np.abs(with_it - without).clip(max=50)
        with_it[:] = np.maximum(with_it, without) + np.log(1 + np.exp(-gap))
    return table


def _over_orders(last_steps: np.ndarray) -> np.ndarray:
    """[sets]: all orders of a set, from each member's score [N, sets] when it is the last added.

    With the families within each set, these are the orders in which the set comes first.
    """
    variables, count = last_steps.shape
    bits, sizes = 1 << np.arange(variables)[:, None], np.bitwise_count(np.arange(count))
    totals = np.zeros(count)
    for size in range(1, variables + 1):
        sets = np.flatnonzero(sizes == size)
        ways = np.where(sets & bits, totals[sets ^ bits] + last_steps[:, sets], -np.inf)
        best = ways.max(axis=0)
        totals[sets] = best + np.log(np.exp((ways - best).clip(-50)).sum(axis=0))
    return totals


def _around(within: np.ndarray) -> np.ndarray:
    """[N, sets]: all the other children, in the orders with the set before the child."""
    sets, bits = np.arange(within.shape[1]), 1 << np.arange(len(within))[:, None]
    # Reversing the last axis takes each set to its complement.
    first, last = _over_orders(within), _over_orders(within[:, ::-1])
    split = np.where(sets & bits, first[::-1] + last[sets ^ bits], _IMPOSSIBLE)
    return _over_subsets(split)[:, ::-1]
