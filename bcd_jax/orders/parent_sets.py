"""The local scores in the fixed shapes that the chains need: a shortlist for each child."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax._base.compilation import keep
from bcd_jax.mechanisms.families import contains
from bcd_jax.orders.catalogue import LocalScores

WORD = 32  # variables in one bit mask
_MOST_SETS = 128  # for each child. A step's time grows with the longest list
_BLOCK = 16  # sets that are summed in one kernel
_FAR = 10  # the handicap, in nats, of a set that no chain is about to use


class ParentSets(NamedTuple):
    """Each child's sets, by falling score."""

    needs: Array  # [blocks, sets, words, N]  bit masks of what has to come before the child
    log_scores: Array  # [blocks, sets, N]  -inf for padding
    next_ratios: Array  # [blocks, sets, N]  the score of the next set, over that of this one
    blocks: Array  # []  how many are more than padding


def shortlist(scores: list[LocalScores], places: np.ndarray) -> ParentSets:
    """Each child's most useful sets, for chains that now have these places [chains, rungs, N]."""
    variables = len(scores)
    needs = np.zeros((_MOST_SETS, variables, -(-variables // WORD) * WORD), bool)
    log_scores, ratios = np.zeros((2, _MOST_SETS, variables), np.float32)
    log_scores[:], longest = -np.inf, 0
    for child, local in enumerate(scores):
        sets, logs = _merged(local)
        kept = _by_usefulness(sets, logs, places, child)[-_MOST_SETS:]
        kept = kept[np.argsort(-logs[kept])][: np.isfinite(logs[kept]).sum()]
        needs[: len(kept), child, :variables] = sets[kept]
        log_scores[: len(kept), child] = logs[kept]
        ratios[: len(kept[1:]), child] = np.exp(np.diff(logs[kept]))
        longest = max(longest, len(kept))
    words = np.packbits(needs, axis=-1, bitorder="little").view("<u4").swapaxes(1, 2)
    in_blocks = [x.reshape(-1, _BLOCK, *x.shape[1:]) for x in (words, log_scores, ratios)]
    return ParentSets(*jax.device_put([*in_blocks, np.int32(-(-longest // _BLOCK))]))


def log_sums(sets: ParentSets, children: Array, too_late: Array) -> Array:
    """Of the scores of each child's sets that need nothing in `too_late` [words, children, orders].

    Scores span thousands of nats, so a sum is taken relative to its best set. Going up from the
    worst, Horner's rule does that without an exponential for each set.
    """

    def add_block(block: Array, so_far: Array) -> Array:
        needs, log_scores, ratios = keep([x[block][..., children, None] for x in sets[:3]])
        running = total = jnp.zeros_like(so_far)
        best = jnp.full_like(so_far, -jnp.inf)
        for index in reversed(range(len(needs))):
            clashes = functools.reduce(jnp.bitwise_or, map(jnp.bitwise_and, needs[index], too_late))
            running = running * ratios[index] + (clashes == 0)
            total = jnp.where(clashes == 0, running, total)
            best = jnp.where(clashes == 0, log_scores[index], best)
        # This is logaddexp, which a CPU would not run on vectors.
        top = jnp.maximum(so_far, best).clip(jnp.finfo(so_far.dtype).min)
        return top + jnp.log(jnp.exp(so_far - top) + total * jnp.exp(best - top))

    return jax.lax.fori_loop(0, sets.blocks, add_block, jnp.full(too_late.shape[1:], -jnp.inf))


def _merged(local: LocalScores) -> tuple[np.ndarray, np.ndarray]:
    """An order cannot tell apart families that need the same set, so their scores are added."""
    packed = np.packbits(local.needs, axis=1)
    _, first, which = np.unique(packed.view(f"V{packed.shape[1]}"), True, True)
    logs = np.full(len(first), -np.inf)
    np.logaddexp.at(logs, which.ravel(), local.log_scores)
    return local.needs[first], logs


def _by_usefulness(
    sets: np.ndarray, logs: np.ndarray, places: np.ndarray, child: int
) -> np.ndarray:
    """Their indices, the most useful last.

    An order that allows a set allows its subsets too, so a set's share is at most its ratio to the
    best of them. Sets without a subset are always kept, since some order has nothing else.
    """
    is_subset = contains(sets, sets)
    ratio = logs - np.where(is_subset, logs, -np.inf).max(axis=1)
    if len(sets) > _MOST_SETS:
        ratio = np.maximum(ratio - _FAR, _nearby_ratios(sets, logs, places, child))
    return np.lexsort((logs, ratio, is_subset.sum(axis=1) == 1))


def _nearby_ratios(
    sets: np.ndarray, log_scores: np.ndarray, places: np.ndarray, child: int
) -> np.ndarray:
    """Each set's largest log ratio to the best one, in any rung or one move from a cold rung."""
    variables = sets.shape[1]
    earlier = places < places[..., child, None]
    other_moved = earlier[:, :1] ^ np.eye(variables, dtype=bool)
    child_moved = places[:, :1] <= np.arange(variables)[:, None]
    earlier = np.concatenate([earlier, other_moved, child_moved], axis=1).reshape(-1, variables)
    fits = contains(earlier, sets)
    fitting = np.where(fits[fits.any(axis=1)], np.float32(log_scores), -np.inf)
    return np.max(fitting - fitting.max(axis=1, keepdims=True), axis=0)
