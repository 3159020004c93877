"""The local scores in the fixed shapes that the chains need: a shortlist for each child."""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from bcd_jax.mechanisms.families import contains
from bcd_jax.orders.catalogue import LocalScores

WORD = 32  # variables in one bit mask
_MOST_SETS = 128  # for each child. A step's time grows with it
_FAR = 10  # the handicap, in nats, of a set that no chain is about to use


class ParentSets(NamedTuple):
    needs: Array  # [words, N, sets]  bit masks of what has to come before the child
    log_scores: Array  # [N, sets]  -inf for padding


def shortlist(scores: list[LocalScores], places: np.ndarray) -> ParentSets:
    """Each child's most useful sets, for chains that now have these places [chains, rungs, N]."""
    variables = len(scores)
    needs = np.zeros((variables, _MOST_SETS, -(-variables // WORD) * WORD), bool)
    log_scores = np.full((variables, _MOST_SETS), -np.inf, np.float32)
    for child, local in enumerate(scores):
        sets, logs = _merged(local)
        kept = _by_usefulness(sets, logs, places, child)[-_MOST_SETS:]
        needs[child, : len(kept), :variables] = sets[kept]
        log_scores[child, : len(kept)] = logs[kept]
    words = np.packbits(needs, axis=-1, bitorder="little").view("<u4")
    return ParentSets(*jax.device_put([np.moveaxis(words, -1, 0), log_scores]))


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
