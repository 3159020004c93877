"""The local scores in the fixed shapes that the chains need: a shortlist for each child."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from bcd_jax._base.compilation import keep
from bcd_jax.mechanisms.families import contains
from bcd_jax.orders.score_cache import LocalScores

_WORD = 32  # variables in one bit mask
_MOST_SETS = 128  # for each child. A step's time grows with the longest list
_BLOCK, _GROUP = 16, 8  # sets and relatives, which are summed in one kernel
_FAR = 10  # nats. A set so far below a subset is left out, and one that no chain is near loses them


class ParentSets(NamedTuple):
    """Each child's sets, by falling score."""

    needs: Array  # [blocks, sets, words, N]  bit masks of what has to come before the child
    log_scores: Array  # [blocks, sets, N]  -inf for padding
    next_ratios: Array  # [blocks, sets, N]  the score of the next set, over that of this one
    blocks: Array  # [N]  how many are more than padding
    # A variable's relatives are itself, those in its sets, and those whose sets it is in.
    relatives: Array  # [N, groups, relatives]  padded with the variable itself
    groups: Array  # [N]  how many are more than padding


def shortlist(scores: list[LocalScores], places: np.ndarray) -> ParentSets:
    """Each child's most useful sets, for chains that now have these places [chains, rungs, N]."""
    variables = len(scores)
    needs = np.zeros((_MOST_SETS, variables, variables), bool)
    log_scores = np.full((_MOST_SETS, variables), -np.inf, np.float32)
    ratios = np.zeros_like(log_scores)
    for child, local in enumerate(scores):
        sets, logs = _merged(local)
        kept = _by_usefulness(sets, logs, places, child)[-_MOST_SETS:]
        kept = kept[np.argsort(-logs[kept])]
        needs[: len(kept), child] = sets[kept]
        log_scores[: len(kept), child] = logs[kept]
        ratios[: len(kept[1:]), child] = np.exp(np.diff(logs[kept]))
    lists = as_words(needs).swapaxes(1, 2), log_scores, ratios
    in_blocks = [one.reshape(-1, _BLOCK, *one.shape[1:]) for one in lists]
    blocks = -(-np.isfinite(log_scores).sum(axis=0) // _BLOCK)
    numbers = [one.astype(np.int32) for one in (blocks, *_relatives(needs.max(axis=0)))]
    return ParentSets(*jax.device_put(in_blocks + numbers))


def as_words(flags: np.ndarray) -> np.ndarray:
    """Sets [..., N] as bit masks [..., words]."""
    padding = [(0, 0)] * (flags.ndim - 1) + [(0, -flags.shape[-1] % _WORD)]
    return np.packbits(np.pad(flags, padding), axis=-1, bitorder="little").view("<u4")


def _relatives(needed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    related = needed | needed.T | np.eye(len(needed), dtype=bool)
    related = np.pad(related, ((0, 0), (0, -len(related) % _GROUP)))
    first, counts = np.argsort(~related, kind="stable"), related.sum(axis=1)
    padded = np.where(np.take_along_axis(related, first, 1), first, np.arange(len(first))[:, None])
    return padded.reshape(len(first), -1, _GROUP), -(-counts // _GROUP)


def plain_log_sums(sets: ParentSets, too_late: np.ndarray) -> np.ndarray:
    """`log_sums` of all children."""
    needs, log_scores = (np.concatenate(np.asarray(blocks)) for blocks in sets[:2])
    longest = _BLOCK * int(np.max(sets.blocks))
    allowed = ~np.any(needs[:longest, ..., None] & too_late, axis=1)
    return special.logsumexp(np.where(allowed, log_scores[:longest, :, None], -np.inf), axis=0)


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

    nothing = jnp.full(too_late.shape[1:], -jnp.inf)
    return jax.lax.fori_loop(0, sets.blocks[children].max(), add_block, nothing)


def _merged(local: LocalScores) -> tuple[np.ndarray, np.ndarray]:
    """An order cannot tell apart families that need the same set, so their scores are added."""
    is_finite = np.isfinite(local.log_scores)
    needs, log_scores = local.needs[is_finite], local.log_scores[is_finite]
    packed = np.packbits(needs, axis=1)
    _, first, which = np.unique(packed.view(f"V{packed.shape[1]}"), True, True)
    logs = np.full(len(first), -np.inf)
    np.logaddexp.at(logs, which.ravel(), log_scores)
    return needs[first], logs - logs.max()


def _by_usefulness(
    sets: np.ndarray, logs: np.ndarray, places: np.ndarray, child: int
) -> np.ndarray:
    """The indices of those that can matter, the most useful last.

    An order that allows a set allows its subsets too, so a set's share is at most its ratio to the
    best of them. Sets without a subset are always kept, since some order has nothing else.
    """
    is_subset = contains(sets, sets)
    ratio = logs - np.where(is_subset, logs, -np.inf).max(axis=1)
    matters = ratio > -_FAR
    if matters.sum() > _MOST_SETS:
        ratio = np.maximum(ratio - _FAR, _nearby_ratios(sets, logs, places, child))
    ranking = np.lexsort((logs, ratio, is_subset.sum(axis=1) == 1))
    return ranking[matters[ranking]]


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
